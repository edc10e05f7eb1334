"""Going on with a study's other models when one fails."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from compose.errors import ComposeError, first_line, no_room, stop_if_asked
from compose.models.families import ModelChoice


class Failures:
    def __init__(self) -> None:
        self._failed: list[str] = []
        self.task: str | None = None
        """The task in hand, which may be at fault as much as the model."""

    @contextmanager
    def of(self, model: ModelChoice) -> Iterator[None]:
        """Say why the block failed, and go on: the other models' hours are not lost to this one."""
        self.task = None
        try:
            yield
        except Exception as error:
            stop_if_asked()
            if no_room(error):  # every other model would only load, compute and fail in the same way
                raise
            message = _explained(error)
            print(f"error: {message if message.startswith(str(model)) else f'{model}: {message}'}", file=sys.stderr)
            self._failed.append(f"{model} failed on {self.task}" if self.task else f"{model} failed")

    def raise_any(self) -> None:
        if self._failed:
            raise ComposeError(
                f"{', '.join(self._failed)}, as said above. Correct that and run the same command again."
            )


def _explained(error: Exception) -> str:
    import torch

    if isinstance(error, torch.OutOfMemoryError):
        return "the device ran out of memory. Use --dtype bfloat16, or --device_map auto to spread the model."
    if isinstance(error, ComposeError | OSError):
        return str(error)
    traceback.print_exception(error)
    return first_line(error)
