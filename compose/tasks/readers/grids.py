"""Tables that people keep in spreadsheets: CSV, TSV and xlsx. Rows keep the spreadsheet's numbers."""

import csv
import datetime
import io
import re
import warnings
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from compose.errors import ComposeError
from compose.tasks.readers import table
from compose.tasks.readers.table import OnInvalid, Origin, Table, check_row, column_key

NumberedRow = tuple[int, list[str]]

_TOP = 50
"""The header is among so many first rows that are not blank."""
_BLOCK_ROWS = 4096
"""So many rows are held as lists, which take ten times the memory of a table."""


@dataclass(frozen=True)
class Layout:
    """A layout says how to find the columns of a grid, and what to do with a row that does not fit them."""

    wanted: Collection[str]
    columns: Sequence[str]
    """The names of all the columns, where the grid has no header."""
    on_invalid: OnInvalid


def read_delimited(path: Path, text: str, layout: Layout) -> Table:
    """Read separated text, with the delimiter under which its first rows look most like a table."""
    return next(delimited_batches(path, lambda: io.StringIO(text), layout))


def delimited_batches(
    path: Path, lines: Callable[[], Iterator[str]], layout: Layout, size: int | None = None
) -> Iterator[Table]:
    """Read separated text in tables of `size` rows, or in one. Each call of `lines` starts at the file's first."""

    def body() -> Iterator[str]:
        # `sep=;` is a hint for Excel, which does not count it as a row.
        return (line for place, line in enumerate(lines()) if place or not re.fullmatch(r"sep=.\n", line))

    csv.field_size_limit(table.MAX_BYTES)  # `check_row` holds the real limit
    text = "".join(islice(chain.from_iterable(body()), table.MAX_ROW_LENGTH))
    if layout.columns:
        widths = {mark: [_reach(cells) for cells in _top(text, mark)] for mark in "\t,;|"}
        delimiter = max(widths, key=lambda mark: (widths[mark].count(len(layout.columns)), sum(widths[mark])))
    else:
        delimiter = max(",;\t|", key=lambda mark: _fit(_top(text, mark), layout.wanted))
    quoting = csv.QUOTE_MINIMAL if delimiter != "\t" or _is_quoted(body()) else csv.QUOTE_NONE
    try:
        yield from _tables(str(path), _records(body(), delimiter, quoting), layout, can_shift=True, size=size)
    except csv.Error as error:
        raise ComposeError(
            f"{path}, {error}: a quotation mark does not close at the end of its cell. "
            'Put the cell in quotation marks and double those inside it ("a ""b"" c").'
        ) from None


def read_workbook(path: Path, sheet: str | None, layout: Layout) -> Table:
    """Read the named sheet of an xlsx file, or else the one that has the wanted columns."""
    from openpyxl import load_workbook

    # It warns of styles and extensions that it skips.
    with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {worksheet.title: worksheet for worksheet in book.worksheets}
        sheet = sheet or _only_sheet(path, sheets, layout.wanted)
        if sheet not in sheets:
            raise ComposeError(f'{path} has no sheet "{sheet}". It has: {", ".join(sheets)}. Correct `sheet`.')
        name = f'{path}, sheet "{sheet}"' if len(sheets) > 1 else str(path)
        merged = load_workbook(path)[sheet].merged_cells.ranges  # a read-only sheet does not list them
        return next(_tables(name, _unmerged(sheets[sheet], merged, layout), layout, can_shift=False))


def _records(lines: Iterable[str], delimiter: str, quoting: Any) -> Iterator[NumberedRow]:
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    number = 0
    try:
        for cells in reader:
            number += 1
            yield number, [cell.strip() for cell in cells]
    except csv.Error:
        raise csv.Error(f"row {number + 1}") from None


def _is_quoted(lines: Iterable[str]) -> bool:
    """Say whether tab-separated text quotes its cells. Scripts often do not, and then a quotation mark is text."""
    widths, swallows = Counter[int](), []
    try:
        for _, cells in _records(lines, "\t", csv.QUOTE_MINIMAL):
            widths[len(cells)] += 1
            # A stray mark that a later one closes swallows the lines between them, each of which is a whole row.
            if any("\t" in cell and "\n" in cell for cell in cells):
                swallows.append(cells)
    except csv.Error:
        return False
    width = widths.most_common(1)[0][0] if swallows else 0
    for cells in swallows:
        inside = "\t".join(cells).split("\n")
        if sum(line.count("\t") + 1 == width and not line.startswith("\t") for line in inside) > 1:
            return False
    return True


def _top(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows.extend(islice(filter(any, reader), _TOP))
    return rows


def _only_sheet(path: Path, sheets: dict[str, Any], wanted: Collection[str]) -> str:
    shown = (name for name, sheet in sheets.items() if sheet.sheet_state == "visible")
    tops = {name: [cells for _, cells in islice(_sheet_rows(sheets[name]), _TOP)] for name in shown}
    fits = {name: (_fit(top, wanted)[0], _fit(top, wanted)[1] > 0) for name, top in tops.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise ComposeError(
            f"{path} has several sheets that may hold the rows: {', '.join(best)}. "
            "Name one as `sheet` under `source`, or with --sheet."
        )
    return best[0]


def _sheet_rows(sheet: Any) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # some programs store wrong ones, which would cut the table short
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        if any(shown := [_shown(cell).strip() for cell in cells]):
            yield number, shown


def _unmerged(sheet: Any, merged: Iterable[Any], layout: Layout) -> Iterable[NumberedRow]:
    """Give a merged cell below the header its value in every place that it covers."""
    rows = dict(_sheet_rows(sheet))
    if top := list(islice(rows, _TOP)):
        header = 0 if layout.columns else top[_header([rows[number] for number in top], layout.wanted)]
        for left, first, right, last in (area.bounds for area in merged):
            if first > header and (value := rows.get(first, [])[left - 1 : left]):
                for cells in filter(None, map(rows.get, range(first, last + 1))):
                    cells += [""] * (right - len(cells))
                    cells[left - 1 : right] = value * (right - left + 1)
    return rows.items()


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # a formula's error, such as #REF!, is no value
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")


def _reach(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, start=1) if cell), default=0)


def _named(cells: list[str], wanted: Collection[str]) -> int:
    return len({column_key(cell) for cell in cells if len(cell) < 200} & set(map(column_key, wanted)))


def _header(top: list[list[str]], wanted: Collection[str]) -> int:
    """Find the row that names most of the wanted columns; failing that, the first that is as wide as the table."""
    usual = Counter(map(_reach, top)).most_common(1)[0][0]
    is_wide = [_reach(cells) >= usual and sum(map(bool, cells)) > 1 for cells in top]
    return max(range(len(top)), key=lambda place: (_named(top[place], wanted), is_wide[place]))


def _fit(top: list[list[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """Rate how much rows look like the table: the wanted columns, the rows as wide as the header, and that width."""
    if not top:
        return 0, 0, 0
    place = _header(top, wanted)
    width = len(top[place])
    return _named(top[place], wanted), sum(1 < width == len(cells) for cells in top[place:]), width


def _tables(
    name: str, rows: Iterable[NumberedRow], layout: Layout, can_shift: bool, size: int | None = None
) -> Iterator[Table]:
    rest, wanted = (row for row in rows if any(row[1])), layout.wanted
    top = list(islice(rest, _TOP))
    if not top:
        yield Table(Origin(name), pd.DataFrame())
        return
    if layout.columns:
        place, header, namer = -1, list(layout.columns), "`columns`"
        if _named(top[0][1], header) == len(header):
            place = 0  # the header was there after all
            header = top[0][1][: _reach(top[0][1])]
    else:
        place = _header([cells for _, cells in top], wanted)
        header, namer = top[place][1][: _reach(top[place][1])], f"the header in row {top[place][0]}"
    if twice := [title for title, count in Counter(header).items() if count > 1 and _named([title], wanted)]:
        raise ComposeError(f'{name}, row {top[max(place, 0)][0]}: two columns are named "{twice[0]}". Rename one.')
    width, body, blocks = len(header), list[list[str]](), list[pd.DataFrame]()
    numbers = array("q")
    origin = Origin(name, "row", numbers)
    for number, cells in chain(top[place + 1 :], rest):
        if cells[:width] == header or (cells[0][:1] == "\ufeff" and cells[1:width] == header[1:]):
            continue  # files that were joined repeat their header
        if len(numbers) == size:
            yield _table(origin, header, blocks, body)
            body, blocks, numbers = [], [], array("q")
            origin = Origin(name, "row", numbers)
        numbers.append(number)
        check_row(origin, len(numbers) - 1, cells)
        if can_shift and any(cells[width:]) and (not wanted or _named(header, wanted)):
            layout.on_invalid(
                f"{name}, row {number} has {_reach(cells)} cells, but {namer} names {width}",
                "Put text that holds the separator in quotation marks, or name the further column",
            )
            numbers.pop()
        elif any(cells[:width]):
            if len(body) == _BLOCK_ROWS:
                blocks.append(pd.DataFrame(body, columns=header, dtype=str))
                body = []
            body.append(cells[:width] + [""] * (width - len(cells)))
        else:  # a note beside the table
            numbers.pop()
    yield _table(origin, header, blocks, body)


def _table(origin: Origin, header: list[str], blocks: list[pd.DataFrame], body: list[list[str]]) -> Table:
    frame = pd.concat([*blocks, pd.DataFrame(body, columns=header, dtype=str)], ignore_index=True)
    return Table(origin, frame.loc[:, (frame.columns != "") & ~frame.columns.duplicated()])
