"""How a command's process starts and ends. A program that imports Compose gets none of this."""

import gc
import io
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from compose.cli.signals import stop_on_signals
from compose.errors import ComposeError, Stopped, no_room

_log = logging.getLogger("compose")


def run_command(main: Callable[[list[str]], None]) -> None:
    """Call `main` with the command line's arguments."""
    # torch and transformers make a million lasting objects, which the collector would walk again and again
    # while they are imported, and once more at exit.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character of the user's text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main(sys.argv[1:])
    finally:
        gc.freeze()


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn a user's error, a full disk, Ctrl-C or SIGTERM into one line and a non-zero exit."""
    handler = logging.StreamHandler()
    _log.addHandler(handler)
    _log.propagate = False
    try:
        with stop_on_signals():
            yield
    except Stopped as stop:
        print("\nStopped. Finished work is kept: run the same command to go on.", file=sys.stderr)
        raise SystemExit(128 + stop.signal) from None
    except Exception as error:
        known = no_room(error) or error
        if not isinstance(known, ComposeError | OSError):
            raise
        print(f"error: {known}", file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        _log.removeHandler(handler)
        _log.propagate = True
