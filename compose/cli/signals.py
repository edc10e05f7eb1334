"""Ctrl-C and SIGTERM as one exception, which reaches the command from wherever the work is."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from compose.errors import Stopped, stop_if_asked

_RETRY_SECONDS = 0.05


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Raise `Stopped` on SIGINT and SIGTERM. Inside its loops, Lightning passes SIGTERM on to this handler."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    report_unraisable = sys.unraisablehook

    def handle(number: int, _: object) -> None:
        Stopped.received.append(number)
        raise Stopped(number)

    def unraisable(failure: Any) -> None:
        # Python drops an exception that is raised inside a finaliser, so the signal is sent once more.
        if isinstance(failure.exc_value, Stopped):
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [failure.exc_value.signal]).start()
        else:
            report_unraisable(failure)

    # A signal that is ignored stays so: a shell does that to Ctrl-C for its background jobs.
    numbers = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in numbers}
    sys.unraisablehook = unraisable
    try:
        yield
    except KeyboardInterrupt:
        raise Stopped(signal.SIGINT) from None
    except (Exception, SystemExit):
        stop_if_asked()
        raise
    finally:
        sys.unraisablehook = report_unraisable
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
        Stopped.received.clear()
