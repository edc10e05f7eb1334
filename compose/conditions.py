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
    r"(?:pooling-(?P<pooling>.+?)\+)?(?P<random>random-weights\+)?"
)


@dataclass(frozen=True)
class Pooling:
    """Which tokens of a text are read: the `last`, the `mean` over all of them, or the mean over a `word`."""

    method: Literal["last", "mean", "word"] = "last"
    column: str = ""
    """The column of the task that holds the word."""
    ranges: tuple[Chars, ...] = ()
    """Where the word lies in each text, once it has been looked for."""

    @classmethod
    def of(cls, given: "Pooling | str | Sequence[Chars]") -> "Pooling":
        """The pooling that a user wrote as `last`, `mean` or `word:COLUMN`, or gave as a range for each text."""
        if isinstance(given, Pooling):
            return given
        if not isinstance(given, str):
            return cls("word", ranges=tuple(given))
        match given.partition(":"):
            case ("last" | "mean") as method, "", "":
                return cls(method)
            case "word", _, column if column:
                return cls("word", column)
        raise ComposeError(f'pooling is last, mean or word:COLUMN, not "{given}".')

    def select(self, texts: Sequence[int]) -> "Pooling":
        """The same pooling for some of its texts, given by their positions."""
        return replace(self, ranges=tuple(self.ranges[text] for text in texts)) if self.ranges else self

    @property
    def identity(self) -> str:
        """What a cache records. It changes whenever other tokens are read."""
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
    random_weights: bool = False

    @classmethod
    def parse(cls, name: str) -> "Condition":
        """The condition that a folder or a table names."""
        if (found := _NAME.fullmatch(f"{name}+")) is None:
            raise ComposeError(f'"{name}" is no condition that this Compose knows. Upgrade Compose.')
        pooling = Pooling.of(found["pooling"].replace("-", ":", 1)) if found["pooling"] else Pooling()
        return cls(int(found["fold"] or 1), found["revision"], bool(found["chat"]), pooling, bool(found["random"]))

    def __str__(self) -> str:
        parts = [
            f"fold-{self.fold}" if self.fold != 1 else "",
            f"revision-{self.revision}" if self.revision else "",
            "chat" if self.chat else "",
            f"pooling-{self.pooling}".replace(":", "-") if self.pooling != Pooling() else "",
            "random-weights" if self.random_weights else "",
        ]
        return "+".join(filter(None, parts)) or "default"
