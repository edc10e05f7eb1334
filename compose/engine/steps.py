"""Spans of tokens, and what a way of batching them must offer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from compose.engine.hooked import HookedModel
from compose.engine.prefix_tree import Ints, Tokens, firsts, ints, unrolled
from compose.errors import ComposeError

Progress = Callable[[float], object]
"""Told how many more of the inputs are done."""


@dataclass(frozen=True)
class Span:
    """A sequence, of which the positions from `start` on are read."""

    tokens: Tokens
    start: int
    unread: int = 0
    """The tokens at the end that are not read. A model looks ahead at them, or another span of the text reads them."""
    rest: Tokens = field(default=(), compare=False, kw_only=True)
    """The text's later tokens, which a causal model does not need. A hook may, to tell where the text ends."""
    times: int = field(default=1, kw_only=True)
    """How often the positions are read, which is once for each candidate that they predict."""

    @property
    def stop(self) -> int:
        """The position after the last one that is read."""
        return len(self.tokens) - self.unread

    @property
    def read(self) -> Tokens:
        """The tokens that are read."""
        return self.tokens[self.start : self.stop]

    def __len__(self) -> int:
        return (self.stop - self.start) * self.times


class Reads:
    """All that some spans read, numbered span by span and position by position. `span` and `position` are [reads]."""

    def __init__(self, spans: Sequence[Span]) -> None:
        starts, stops = ints([span.start for span in spans]), ints([span.stop for span in spans])
        self._counts = (stops - starts) * ints([span.times for span in spans])
        self._first = firsts(self._counts)
        self.span, offset = unrolled(self._counts)
        self.position = starts[self.span] + offset % (stops - starts)[self.span]

    def in_rows(self, rows: Sequence[Sequence[int]], width: int) -> tuple[Ints, Ints]:
        """Find the reads of the spans that each row of a batch serves, and their places in the flattened batch."""
        spans = ints([number for row in rows for number in row])
        member, offset = unrolled(self._counts[spans])
        reads, row = self._first[spans][member] + offset, np.arange(len(rows)).repeat(list(map(len, rows)))
        return reads, row[member] * width + self.position[reads]


@dataclass(frozen=True)
class Step:
    """One forward pass, and the `Reads` that it serves."""

    inputs: dict[str, Any]
    reads: Ints
    at: Ints
    """Where each of `reads` lies in the flattened inputs."""
    whole: bool = False
    """Whether every block must run, whichever layers are read."""


class Batching(Protocol):
    """A way of laying sequences out in forward passes."""

    size: int
    """Tokens in one forward pass."""

    @property
    def network(self) -> HookedModel:
        """The model that runs the passes."""

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        """Yield passes that serve every read once. Each must be run before the next is asked for."""


def unwatched(_: float) -> None:
    """Take progress that nobody is shown."""


def refuse_nan(values: Tensor) -> None:
    """Stop with a clear error if the model's output holds NaN."""
    if values.isnan().any():
        raise ComposeError("the model's output is NaN. Use dtype float32 or bfloat16, or check its weights.")
