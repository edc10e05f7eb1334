"""Going on with a study's other models and tasks when one fails."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from compose import trace
from compose.errors import ComposeError, first_line, no_room, notice, stop_if_asked
from compose.models.families import ModelChoice


class Failures:
    """The models and tasks that have failed so far."""

    def __init__(self) -> None:
        self._failed: list[str] = []
        self._said: set[str] = set()

    @contextmanager
    def of(self, model: ModelChoice, task: str | None = None, forgiven: bool = False) -> Iterator[None]:
        """Say why the block failed, and go on, so that the rest of the study is not lost to it.

        A control that the user did not ask for is `forgiven`: its failure only leaves the evidence incomplete.
        """
        try:
            yield
        except Exception as error:
            stop_if_asked()
            if no_room(error):  # everything else would only load, compute and fail in the same way
                raise
            trace.gives_up()
            message = _explained(error)
            if forgiven:
                notice(f"{model} gets no untrained control on {task}, so its evidence is incomplete: {message}")
                return
            line = f"error: {message if message.startswith(str(model)) else f'{model}: {message}'}"
            if line not in self._said:
                print(line, file=sys.stderr)
            self._said.add(line)
            self._failed.append(f"{model} failed on {task}" if task else f"{model} failed")

    def raise_any(self) -> None:
        if self._failed:
            raise ComposeError(
                f"{', '.join(dict.fromkeys(self._failed))}, as said above. Correct that and run the same command again."
            )


def _explained(error: Exception) -> str:
    from compose.models.devices import is_out_of_memory

    if is_out_of_memory(error):
        return "the device ran out of memory. Use --dtype bfloat16, or --device_map auto to spread the model."
    if isinstance(error, ComposeError | OSError):
        return str(error)
    traceback.print_exception(error)
    return first_line(error)
