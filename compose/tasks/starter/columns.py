"""What the columns of a table seem to hold, from their names and their cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from compose.errors import ComposeError
from compose.tasks.labels import classes_among
from compose.tasks.numerals import value_of
from compose.tasks.readers.table import UNREAD, Table, find_column
from compose.tasks.sources import find_split_column, split_of
from compose.tasks.spelling import column_key, folded
from compose.tasks.starter.draft import title, variable
from compose.tasks.templates import reference

QUESTIONS = ("question", "question_stem", "stem", "query", "q", "problem")
PASSAGES = ("context", "passage", "article", "paragraph", "premise", "story")
ANSWERS = ("answer", "answers", "accepted", "accepted_answers", "gold_answers", "correct_answer", "correct", "a")
ALIASES = ("aliases", "answer_aliases", "alternatives")
LISTS = ("choices", "options", "endings", "candidates", "target_scores")
NESTED = (*QUESTIONS, *PASSAGES, *ANSWERS, *ALIASES, *LISTS)
"""Only the lists and objects with these names are looked into."""

MOST_CLASSES = 26
_MOST_SLICES = 12
_LABELS = ("label", "gold_label", "gold", "class", "target", "answer", "y")
_GROUPS = ("group", "group_id", "pair", "pair_id")
_SPLITS = ("split", "partition", "fold", "set", "subset")
_NOT_TEXT = {"id", "idx", "index", "uid", "url", "note", "notes", "parse", "meta", "metadata", "other", "tags"}
_NOT_TEXT |= {"explanation", "rationale", "justification"}  # these would give the answer away
_MAY_TELL = {"answer", "answers", "solution", "reason", "support", "evidence"}
_MAY_ASK = {"question", "asks_for", "aspect", "target"}


@dataclass(frozen=True)
class Columns:
    """A table's columns have roles, which the user gives or which are guessed from names and cells."""

    table: Table
    given_label: str | None = None
    given_group: str | None = None

    def __post_init__(self) -> None:
        if self.cells.empty:
            raise ComposeError(f"{self.table.origin} has no rows. Add a header and some rows below it.")

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Return all the rows, without the columns that are always empty."""
        return self.table.cells.loc[:, self.table.cells.ne("").any()]

    @cached_property
    def label(self) -> str | None:
        """Return the column that was given as the label, or that is named like one."""
        if self.given_label:
            return find_column(self.table.origin, self.cells, self.given_label, "--label")
        return self.named(*_LABELS)

    @cached_property
    def group(self) -> str | None:
        """Return the column that was given as the group, or that is named like one."""
        if self.given_group:
            return find_column(self.table.origin, self.cells, self.given_group, "--group")
        return self.named(*_GROUPS)

    @cached_property
    def split(self) -> str | None:
        """Return the column that seems to say which rows are for training."""
        return find_split_column(self.cells.drop(columns=self.label or []))

    @property
    def unknown_splits(self) -> list[str]:
        """Return the values of the `split` column that name no split."""
        return [cell for cell in self.cells[self.split].unique() if not split_of(str(self.split), cell)]

    @cached_property
    def free(self) -> list[str]:
        """Return the columns that are neither the label, the group nor the split."""
        taken, names = (self.label, self.group, self.split), self.cells.columns[self.cells.ne(UNREAD).all()]
        return [name for name in names if name not in taken and column_key(name).split("_")[-1] not in _SPLITS]

    @property
    def unread(self) -> list[str]:
        """Return the lists and objects that were not looked into, and that the model may need."""
        return [
            n for n in self.cells if self.cells[n].eq(UNREAD).any() and column_key(n).split("_")[-1] not in _NOT_TEXT
        ]

    def named(self, *keys: str) -> str | None:
        """Find the column that has the first of these names, in any spelling."""
        return next((name for key in keys for name in self.cells if column_key(name) == key), None)

    def sample(self, name: str) -> pd.Series:
        """Return the cells of a column in about a thousand evenly spread rows."""
        return self.cells[name].iloc[:: max(1, len(self.cells) // 1000)]

    def filled(self, name: str) -> pd.Series:
        """Return a column's first thousand cells that are not empty."""
        return self.cells[name][self.cells[name] != ""].head(1000)

    def lines(self, names: Iterable[str]) -> str:
        """Write a template that shows each column on a line. One that many rows lack is shown where it is filled."""
        shown = {name: f"{title(name)}: {variable(name)}\n" for name in names}
        is_partial = {name: len(shown) > 1 and self.cells[name].eq("").mean() > 0.1 for name in shown}
        return "".join(
            f"{{% if {reference(n)} %}}{line}{{% endif %}}" if is_partial[n] else line for n, line in shown.items()
        )

    def classes(self, name: str) -> list[str]:
        """Return the classes that a column would have as the label."""
        return classes_among(self.cells[name].unique())

    def is_category(self, name: str, most: int = _MOST_SLICES) -> bool:
        """Say whether a column has a few values, which recur."""
        return self.cells[name].nunique() <= 4 * most and 2 <= len(self.classes(name)) <= min(most, len(self.cells) / 2)

    def is_place(self, name: str) -> bool:
        """Say whether a column could hold the position or the letter of an option."""
        return bool(self.filled(name).str.fullmatch(r"\(?(-?\d\d?(\.0)?|[A-Ja-j])\)?").all())

    def may_hold_lists(self, name: str) -> bool:
        """Say whether many of a column's cells look like several texts."""
        return bool(self.filled(name).str.contains(r"[;|\n]|^\[.*\]$").mean() > 0.2)

    def is_quantity(self, name: str) -> bool:
        """Say whether a column holds measurements: many different numbers, or some with fractions."""
        numbers = self.filled(name).map(lambda cell: value_of(cell, ",") or value_of(cell, ".")).astype(float)
        is_varied = numbers.nunique() > MOST_CLASSES or (numbers.nunique() > 2 and (numbers % 1 > 0).any())
        return bool(numbers.notna().all() and is_varied and not is_identifier(name))

    def is_inside(self, name: str, others: Iterable[str]) -> bool:
        """Say whether a column's text nearly always stands within one of the other columns of its row."""
        parts = [folded(cell).rstrip(".") for cell in self.sample(name)]
        wholes = zip(*(self.sample(other).map(folded) for other in others), strict=True)
        inside = [any(part in text for text in texts) for part, texts in zip(parts, wholes, strict=False) if part]
        return bool(inside) and sum(inside) >= 0.8 * len(inside)

    def has_gap(self, name: str) -> bool:
        """Say whether a text has a blank for the candidate, which then does not simply continue it."""
        return bool(self.sample(name).str.contains(r"(?i)(?:^|\s)_+(?:\W|$)|[\[<](?:mask|blank)[\]>]").mean() > 0.5)

    def worded(self, names: Iterable[str]) -> list[str]:
        """Choose the columns of words that a model may be shown."""
        lettered = [name for name in names if self.filled(name).map(_has_letters).mean() > 0.9]
        return [name for name in lettered if column_key(name).split("_")[-1] not in _NOT_TEXT]

    def showable(self, names: Iterable[str]) -> list[str]:
        """Leave out the columns that may give the answer away."""
        return [name for name in names if column_key(name).split("_")[-1] not in _MAY_TELL]

    def needed(self, names: list[str], shown: list[str]) -> list[str]:
        """Choose the columns that the model may need, though it is not shown them: texts, and what a row asks about."""
        texts = self.running(name for name in names if not self.is_inside(name, shown))
        return [*dict.fromkeys([*texts, *(name for name in self.worded(names) if column_key(name) in _MAY_ASK)])]

    def running(self, names: Iterable[str]) -> list[str]:
        """Choose the columns of running text, without those that only repeat a part of another."""
        varied = [name for name in self.worded(names) if not self.is_category(name) or column_key(name) in PASSAGES]
        texts = [name for name in varied if self.filled(name).map(_is_running).mean() > 0.5]
        return [name for name in texts if not any(self._is_part(name, other) for other in texts)]

    def length(self, name: str) -> float:
        """Return the mean number of characters in a column's cells."""
        return float(self.sample(name).str.len().mean())

    def _is_part(self, name: str, other: str) -> bool:
        # `statement1` is a part of `statement`. A span of a passage, in contrast, may be what is asked about.
        return name != other and column_key(name).startswith(column_key(other)) and self.is_inside(name, [other])


def is_identifier(name: str) -> bool:
    """Say whether a column is named like one that only numbers the rows."""
    return column_key(name).split("_")[-1] in ("id", "idx", "index", "uid", "no", "nr") or name.endswith(
        ("ID", "Id", "Num")
    )


def _is_running(cell: str) -> bool:
    """Some scripts have no spaces, and take three bytes a character."""
    return " " in cell.strip() or len(cell.encode()) > 24


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))
