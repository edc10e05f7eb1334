"""What the columns of a table seem to hold, from their names and their cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from compose.errors import ComposeError
from compose.tasks.labels import classes_among
from compose.tasks.readers.table import Table, column_key, find_column, folded
from compose.tasks.sources import find_split_column

MOST_CLASSES = 26
_MOST_SLICES = 12
_LABELS = ("label", "gold_label", "gold", "class", "target", "answer", "y")
_GROUPS = ("group", "group_id", "pair", "pair_id")
_SPLITS = ("split", "fold", "partition", "set", "subset")
_NOT_TEXT = {"id", "idx", "index", "uid", "url", "source", "note", "notes", "comment", "comments", "parse"}
_NOT_TEXT |= {"explanation", "rationale", "reason", "justification"}  # these would give the answer away


@dataclass(frozen=True)
class Columns:
    """A table's columns have roles, which the user gives or which are guessed from names and cells."""

    table: Table
    given_label: str | None = None
    given_group: str | None = None
    may_lack_header: bool = False

    def __post_init__(self) -> None:
        if self.cells.empty:
            raise ComposeError(f"{self.table.origin} has no rows. Add a header and some rows below it.")

    @property
    def cells(self) -> pd.DataFrame:
        """Return all the rows."""
        return self.table.cells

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
        """Return the column that says which rows are for training."""
        return find_split_column(self.cells.drop(columns=self.label if self.given_label else []))

    @cached_property
    def free(self) -> list[str]:
        """Return the columns that are neither the label, the group nor the split."""
        taken = (self.label, self.group, self.split)
        return [name for name in self.cells if name not in taken and column_key(name).split("_")[-1] not in _SPLITS]

    def named(self, *keys: str) -> str | None:
        """Find the column that has the first of these names, in any spelling."""
        return next((name for key in keys for name in self.cells if column_key(name) == key), None)

    def sample(self, name: str) -> pd.Series:
        """Return the cells of a column in about a thousand evenly spread rows."""
        return self.cells[name].iloc[:: max(1, len(self.cells) // 1000)]

    def classes(self, name: str) -> list[str]:
        """Return the classes that a column would have as the label."""
        return classes_among(self.cells[name].unique())

    def is_category(self, name: str, most: int = _MOST_SLICES) -> bool:
        """Say whether a column has a few values, which recur."""
        return self.cells[name].nunique() <= 4 * most and 2 <= len(self.classes(name)) <= min(most, len(self.cells) / 2)

    def recurs(self, name: str, fewest: int) -> bool:
        """Say whether a column could group the rows: it is always filled, with at least so many values, and repeats."""
        return bool(fewest <= self.cells[name].nunique() < len(self.cells) and self.cells[name].ne("").all())

    def may_name_splits(self, name: str) -> bool:
        """Say whether any of a column's values is like the name of a split, as `Training` and `PublicTest` are."""
        return bool(self.cells[name].str.contains(r"(?i)^train|test$|^(?:dev|val|validation)$").any())

    def is_quantity(self, name: str) -> bool:
        """Say whether a column holds measurements: many different numbers, or some with fractions."""
        cells = self.sample(name)
        numbers = pd.to_numeric(cells[cells != ""].str.replace(",", "."), errors="coerce")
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
        lettered = [name for name in names if self.sample(name).map(_has_letters).mean() > 0.9]
        return [name for name in lettered if column_key(name).split("_")[-1] not in _NOT_TEXT]

    def running(self, names: Iterable[str]) -> list[str]:
        """Choose the columns of running text, without those that only repeat a part of another."""
        varied = [name for name in self.worded(names) if not self.is_category(name)]
        texts = [name for name in varied if self.sample(name).str.strip().str.contains(" ").mean() > 0.5]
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


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))
