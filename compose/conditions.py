"""The settings under which one model can meet one task several times in a run: `Condition` and its `Pooling`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from compose.errors import ComposeError
from compose.storage import fingerprint

Chars = tuple[int, int]
"""A range of characters in a text."""

_NAME = re.compile(
    r"(?:default\+)?(?:fold-(?P<fold>\d+)\+)?(?:revision-(?P<revision>.+?)\+)?(?P<chat>chat\+)?"
    r"(?:masking-(?P<masking>\w+)\+)?(?:stack-(?P<stack>\w+)\+)?"
    r"(?:pooling-(?P<pooling>.+?)\+)?(?P<random>random-weights(?:-(?P<draw>\d+))?\+)?"
)


@dataclass(frozen=True)
class Pooling:
    """Which tokens of a text are read: the `last`, the `first`, the `mean` over all, or the mean over a `word`."""

    method: Literal["last", "first", "mean", "word"] = "last"
    column: str = ""
    """The column of the task that holds the word."""
    ranges: tuple[Chars, ...] = ()
    """Where the word lies in each text, once it has been looked for."""

    @classmethod
    def of(cls, given: "Pooling | str | Sequence[Chars]") -> "Pooling":
        """Parse a pooling written as `last`, `first`, `mean` or `word:COLUMN`, or given as a range for each text."""
        if isinstance(given, Pooling):
            return given
        if not isinstance(given, str):
            return cls("word", ranges=tuple(given))
        match given.partition(":"):
            case ("last" | "first" | "mean") as method, "", "":
                return cls(method)
            case "word", _, column if column:
                return cls("word", column)
        raise ComposeError(f'pooling is last, first, mean or word:COLUMN, not "{given}".')

    def select(self, texts: Sequence[int]) -> "Pooling":
        """Narrow the pooling to some of its texts, given by their positions."""
        return replace(self, ranges=tuple(self.ranges[text] for text in texts)) if self.ranges else self

    @property
    def identity(self) -> str:
        """The name that a cache records for this pooling. It changes whenever other tokens are read."""
        return f"words:{fingerprint(self.ranges)}" if self.method == "word" else self.method

    def __str__(self) -> str:
        return f"word:{self.column}" if self.method == "word" else self.method


@dataclass(frozen=True)
class Condition:
    """How a model met a task. Its `str` names a folder of the run, and fills the tables' `condition` column."""

    fold: int = 1
    revision: str | None = None
    chat: bool = False
    pooling: Pooling = Pooling()
    random_weights: int = 0
    """Which draw of random weights stands in for the trained ones, counted from 1. It is 0 for the trained ones."""
    masking: str | None = None
    """A masked encoder's way of masking, unless it is the default."""
    stack: str | None = None
    """The stack of an encoder-decoder that is probed, unless it is the default."""

    @classmethod
    def parse(cls, name: str) -> "Condition":
        """Parse the name of a condition, as a folder or a table gives it."""
        if (found := _NAME.fullmatch(f"{name}+")) is None:
            raise ComposeError(f'"{name}" is no condition that this Compose knows. Upgrade Compose.')
        pooling = Pooling.of(found["pooling"].replace("-", ":", 1)) if found["pooling"] else Pooling()
        fold, draw = int(found["fold"] or 1), int(found["draw"] or 1) if found["random"] else 0
        return cls(fold, found["revision"], bool(found["chat"]), pooling, draw, found["masking"], found["stack"])

    def __str__(self) -> str:
        parts = [
            f"fold-{self.fold}" if self.fold != 1 else "",
            f"revision-{self.revision}" if self.revision else "",
            "chat" if self.chat else "",
            f"masking-{self.masking}" if self.masking else "",
            f"stack-{self.stack}" if self.stack else "",
            f"pooling-{self.pooling}".replace(":", "-") if self.pooling != Pooling() else "",
            f"random-weights-{self.random_weights:d}".removesuffix("-1") if self.random_weights else "",
        ]
        return "+".join(filter(None, parts)) or "default"
