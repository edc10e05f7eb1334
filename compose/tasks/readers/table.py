"""A table of text, which knows where each of its rows came from."""

import difflib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from compose.errors import ComposeError, Note
from compose.tasks.spelling import column_key, folded

MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_ROW_LENGTH = 1_000_000

UNREAD = "[...]"
"""This stands for a list or an object that the task does not use."""


class Trimmed(str):
    """A cell without the white space that it was saved after."""


class Numeral(str):
    """A number that its format stores as one, in the spelling that it was saved with."""


@dataclass(frozen=True)
class Origin:
    """An origin names the file or data set that a table was read from, and numbers its rows as the user does."""

    name: str
    unit: str = "record"
    """What is counted: a spreadsheet's `row`, a file's `line`, or the table's own records."""
    numbers: Sequence[int] | None = None

    def __str__(self) -> str:
        return self.name

    def at(self, index: int) -> str:
        """Name the place of the table's row `index`, as the user would look it up."""
        return f"{self.name}, {self.unit} {index + 1 if self.numbers is None else self.numbers[index]}"

    def select(self, indices: Iterable[int]) -> "Origin":
        """Return the origin of a table that is made of the rows at `indices`."""
        return replace(self, numbers=[i + 1 if self.numbers is None else self.numbers[i] for i in indices])


@dataclass(frozen=True)
class JoinedOrigin(Origin):
    """A joined origin names the places of rows that came from several files."""

    places: Sequence[tuple[Origin, int]] = ()

    def at(self, index: int) -> str:
        origin, row = self.places[index]
        return origin.at(row)

    def select(self, indices: Iterable[int]) -> Origin:
        return replace(self, places=[self.places[index] for index in indices])


class InvalidRows(ComposeError):
    """Some rows of a table cannot be items. The message names the first, and `skip_invalid` leaves them all out."""

    def __init__(self, origin: Origin, problems: pd.Series, fix: str) -> None:
        """`problems` says what is wrong with each of the rows, under its index in the table."""
        count = "it" if len(problems) == 1 else f"all {len(problems):,} such rows"
        first = f"{origin.at(problems.index[0])}: {problems.iloc[0]}"
        super().__init__(f"{first}. {fix}, or leave {count} out with `skip_invalid: true`.")
        self.problems, self.refusal = problems, f"{first}. {fix}, or remove the row."


OnInvalid = Callable[[str, str], None]
"""A reader calls this with the problem and the fix of a row that it cannot read. If it returns, the row is left out."""


def refuse_row(problem: str, fix: str) -> None:
    """Stop at a row that cannot be read."""
    raise ComposeError(f"{problem}. {fix}.")


@dataclass(frozen=True)
class Layout:
    """A layout says how to find a file's columns, and what to do with a row that does not fit them."""

    wanted: Collection[str] = ()
    """These columns tell a header from a title and a sheet from others, and say which lists and objects are used."""
    columns: Sequence[str] = ()
    """The names of all the columns, where a grid has no header."""
    on_invalid: OnInvalid = refuse_row
    reads_all: bool = False
    """Whether the lists and objects that are not wanted become columns too."""
    skips_headers: bool = True
    """Whether a row that equals the header is left out."""
    finds_chats: bool = False
    """Whether every conversation is read, wanted or not."""


@dataclass(frozen=True)
class Table:
    """A table holds rows in which every cell is text."""

    origin: Origin
    cells: pd.DataFrame
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each column of class numbers whose source names them, under its `column_key`: the name of each number."""
    notes: tuple[Note, ...] = ()
    """What reading has found out about the rows."""
    has_lists: bool = False
    """Whether the format has lists of its own, so that a text in brackets is a text."""
    numerals: frozenset[str] = frozenset()
    """The cells that the format stores as numbers with a decimal point."""
    trimmed: frozenset[str] = frozenset()
    """The cells that were saved with white space before them, which reading has dropped."""
    revision: str | None = None
    """The commit of a hub data set."""

    @classmethod
    def of(cls, origin: Origin, records: Iterable[dict[str, Any]], layout: Layout = Layout(reads_all=True)) -> "Table":
        """Make a table from records of any type. A list `x` gives columns `x_1`, `x_2`; a mapping, `x_key`.

        A mapping from texts to scores that is wanted as a whole is a list, with columns `x_1_text` and `x_1_score`.
        A conversation that is wanted as a whole is one cell of JSON.
        """
        wanted, key_of = set(map(column_key, layout.wanted)), cache(column_key)
        is_read = cache(lambda name: layout.reads_all or any(f"_{key_of(name)}_" in f"_{key}_" for key in wanted))

        def used(name: str, value: Any) -> Any:
            if isinstance(value, dict) and key_of(name) in wanted and all(map(_is_score, value.values())):
                return [{"text": text, "score": score} for text, score in value.items() if score is not None]
            if (
                isinstance(value, list)
                and (layout.finds_chats or key_of(name) in wanted)
                and any(map(_is_message, value))
            ):
                return json.dumps(value, ensure_ascii=False, default=str)
            return value if not isinstance(value, dict | list) or is_read(name) else UNREAD

        rows, numerals = list[dict[str, str]](), set[str]()
        for record in records:
            row = {}
            for name, value in record.items():
                if type(value) is str:  # as most cells are, and they need none of the work below
                    row[name] = value
                else:
                    row |= (cells := dict(_cells(name, used(name, value))))
                    numerals.update(numerals_among(cells.values()))
            check_row(origin, len(rows), row.values())
            rows.append(row)
        return cls(origin, pd.DataFrame(rows, dtype=str).fillna(""), has_lists=True, numerals=frozenset(numerals))

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Put tables below one another. A column keeps the spelling of the first table that has it."""
        if len(tables) == 1:
            return tables[0]
        frames, spellings = [], dict[str, str]()
        for cells in (table.cells for table in tables):
            earlier = {name: spellings.get(column_key(name), name) for name in cells}
            frames.append(cells.rename(columns={name: first for name, first in earlier.items() if first not in cells}))
            spellings = {column_key(name): name for name in cells} | spellings
        places = [(table.origin, row) for table in tables for row in range(len(table.cells))]
        origin = JoinedOrigin(f"{tables[0].origin} (joined with {len(tables) - 1} more)", places=places)
        check_row(origin, len(places) - 1)
        return cls(
            origin,
            pd.concat(frames, ignore_index=True).fillna(""),
            notes=tuple(note for table in tables for note in table.notes),
            has_lists=all(table.has_lists for table in tables),
            numerals=frozenset().union(*(table.numerals for table in tables)),
            trimmed=frozenset().union(*(table.trimmed for table in tables)),
        )


def numerals_among(cells: Iterable[str]) -> Iterator[str]:
    """Pick the cells whose format shows that their point is a decimal one."""
    return (str(cell) for cell in cells if isinstance(cell, Numeral) and "." in cell)


def check_size(path: Path, size: int) -> None:
    """Refuse a file whose content is too large."""
    if size > MAX_BYTES:
        raise ComposeError(
            f"{path} is too large, as it is or unpacked: the limit is {MAX_BYTES / 1e6:,.0f} MB. "
            "Save a sample of its rows, or only the columns that the task needs."
        )


def check_row(origin: Origin, index: int, cells: Iterable[str] = ()) -> None:
    """Refuse the row at `index` if it makes the table too large, or is too long itself."""
    if index >= MAX_ROWS:
        raise ComposeError(f"{origin} has more than the limit of {MAX_ROWS:,} rows. Save a sample of them.")
    if sum(map(len, cells)) > MAX_ROW_LENGTH:
        raise ComposeError(f"{origin.at(index)} is longer than the limit of {MAX_ROW_LENGTH:,} characters. Shorten it.")


def find_column(origin: Origin | str, cells: pd.DataFrame, name: str, setting: str) -> str:
    """Find the column that `name` stands for. The error for a missing one says to correct `setting`."""
    if name in cells:
        return name
    found = [column for column in cells if column_key(column) == column_key(name)]
    if len(found) > 1:
        raise ComposeError(f'{origin} has the columns "{found[0]}" and "{found[1]}" for "{name}". Rename one.')
    if not found:
        close = difflib.get_close_matches(column_key(name), list(map(column_key, cells)), n=1)
        listed = ", ".join(column[:40] for column in cells.columns[:30]) + (", ..." if cells.shape[1] > 30 else "")
        fix = f"Correct {setting}" + (f": did you mean {close[0]}?" if close else ".")
        if not close and lacks_header(cells):
            fix = "Its first row seems to be an item, and no header. Name the columns with `columns` under `source`."
        raise ComposeError(f'{origin} has no column "{name}". It has: {listed}. {fix}')
    return found[0]


def lacks_header(cells: pd.DataFrame) -> bool:
    """Say whether what was read as the header looks like one more row: a class, a number or a text like those below."""
    for name, column in cells.head(1000).items():
        is_class = column.nunique() <= 26 and (column.map(folded) == folded(name)).sum() > 1
        are_numbers = pd.to_numeric(pd.Series([name, *column]), errors="coerce").notna().all()
        words = column.str.split().map(len)
        if len(column) and (is_class or are_numbers or max(3, words.min()) <= len(name.split()) <= words.max()):
            return True
    return False


def _cells(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value, start=1):
            yield from _cells(f"{name}_{key}", part)
    elif isinstance(value, bool):
        yield name, str(value).lower()
    elif value is None or value != value:  # NaN is how pandas saves an empty cell
        yield name, ""
    elif isinstance(value, datetime):
        yield name, str(value).removesuffix(" 00:00:00")
    else:
        yield name, value if isinstance(value, str) else Numeral(value)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def _is_score(value: Any) -> bool:
    return value is None or isinstance(value, Numeral | int | float)
