"""The settings under which one model can meet one task several times in a run: `Condition` and its `Pooling`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from compose.errors import ComposeError
from compose.storage import fingerprint

Chars = tuple[int, int]
"""A range of characters in a text."""

Spans = tuple[tuple[Chars, ...], ...]
"""A text's one span, or its pair. A span has several ranges where it is all the turns of a role."""

_NAME = re.compile(
    r"(?:default\+)?(?:fold-(?P<fold>\d+)\+)?(?:revision-(?P<revision>.+?)\+)?(?P<chat>chat\+)?"
    r"(?:masking-(?P<masking>\w+)\+)?(?:stack-(?P<stack>\w+)\+)?(?:site-(?P<site>[\w.]+)\+)?"
    r"(?:pooling-(?P<pooling>.+?)\+)?(?P<random>random-weights(?:-(?P<draw>\d+))?\+)?"
)
_SITE = re.compile(r"\w+(?:\.\w+)*")


def with_marks(text: str, spans: Sequence[Sequence[Chars]]) -> str:
    """Put brackets that texts hardly ever have around a text's span, and another kind around a pair's second."""
    marks = [
        (at, is_opening, brackets[not is_opening])
        for span, brackets in zip(spans, ("\u2045\u2046", "\u2039\u203a"), strict=False)
        for chars in span
        for at, is_opening in zip(chars, (True, False), strict=True)
    ]
    for at, _, mark in sorted(marks, reverse=True):
        text = text[:at] + mark + text[at:]
    return text


@dataclass(frozen=True)
class Pooling:
    """Which states are read: those of the `last` token, the `first`, the `mean` over all, or the mean over a `word`."""

    method: Literal["last", "first", "mean", "word"] = "last"
    column: str = ""
    """The column of the task that holds the word."""
    ranges: tuple[Chars, ...] = ()
    """Where the word lies in each text, once it has been looked for."""
    spans: tuple[Spans, ...] = ()
    """Where the task's `span` lies in each text. The method then chooses among its tokens."""
    site: str = ""
    """The submodule of each block whose output is read, in place of the block's."""

    def __post_init__(self) -> None:
        if self.site and not _SITE.fullmatch(self.site):
            raise ComposeError(f'a site names a submodule of a block, as mlp does, and not "{self.site}".')

    @classmethod
    def of(cls, given: "Pooling | str | Sequence[Chars]") -> "Pooling":
        """Parse a pooling as its `str` writes it, or make one from a range for each text."""
        if isinstance(given, Pooling):
            return given
        if not isinstance(given, str):
            return cls("word", ranges=tuple(given))
        head, colon, column = given.partition(":")
        site, _, name = head.rpartition("/")
        match name, colon, column:
            case ("last" | "first" | "mean") as method, "", "":
                return cls(method, site=site)
            case "word", _, column if column:
                return cls("word", column, site=site)
        raise ComposeError(f'pooling is last, first, mean or word:COLUMN, not "{given}".')

    def select(self, texts: Sequence[int]) -> "Pooling":
        """Narrow the pooling to some of its texts, given by their positions."""
        ranges = tuple(self.ranges[text] for text in texts) if self.ranges else ()
        return replace(self, ranges=ranges, spans=tuple(self.spans[text] for text in texts) if self.spans else ())

    @property
    def identity(self) -> str:
        """The name that a cache records for this pooling. It changes whenever other states are read."""
        if self.spans:
            rule = ["no bare space"] if self.method == "first" else []
            return f"{self} of a {'pair' if len(self.spans[0]) > 1 else 'span'}:{fingerprint([*self.spans, *rule])}"
        return self._at_site(f"words:{fingerprint(self.ranges)}") if self.method == "word" else str(self)

    def __str__(self) -> str:
        return self._at_site(f"word:{self.column}" if self.method == "word" else self.method)

    def _at_site(self, name: str) -> str:
        return f"{self.site}/{name}" if self.site else name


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
        pooling = replace(pooling, site=found["site"] or "")
        fold, draw = int(found["fold"] or 1), int(found["draw"] or 1) if found["random"] else 0
        return cls(fold, found["revision"], bool(found["chat"]), pooling, draw, found["masking"], found["stack"])

    def __str__(self) -> str:
        tokens = replace(self.pooling, site="")
        parts = [
            f"fold-{self.fold}" if self.fold != 1 else "",
            f"revision-{self.revision}" if self.revision else "",
            "chat" if self.chat else "",
            f"masking-{self.masking}" if self.masking else "",
            f"stack-{self.stack}" if self.stack else "",
            f"site-{self.pooling.site}" if self.pooling.site else "",
            f"pooling-{tokens}".replace(":", "-") if tokens != Pooling() else "",
            f"random-weights-{self.random_weights:d}".removesuffix("-1") if self.random_weights else "",
        ]
        return "+".join(filter(None, parts)) or "default"
