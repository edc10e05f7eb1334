"""Tables that people keep in spreadsheets, and separated text in particular. Rows keep the spreadsheet's numbers."""

import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from compose.errors import ComposeError, Note
from compose.tasks.readers import table
from compose.tasks.readers.table import Layout, Origin, Table, Trimmed, check_row
from compose.tasks.spelling import column_key

NumberedRow = tuple[int, list[str]]

TOP = 50
"""The header is among so many first rows that are not blank."""
_BLOCK_ROWS = 4096
"""So many rows are held as lists, which take ten times the memory of a table."""


def read_delimited(path: Path, lines: Callable[[], Iterator[str]], layout: Layout, size: int | None) -> Iterator[Table]:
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
        delimiter = max(",;\t|", key=lambda mark: fit(_top(text, mark), layout.wanted))
    quoting = csv.QUOTE_MINIMAL if delimiter != "\t" or _is_quoted(body()) else csv.QUOTE_NONE
    try:
        yield from tables(str(path), _records(body(), delimiter, quoting), layout, size, can_shift=True)
    except csv.Error as error:
        raise ComposeError(
            f"{path}, {error}: a quotation mark does not close at the end of its cell. "
            'Put the cell in quotation marks and double those inside it ("a ""b"" c").'
        ) from None


def _records(lines: Iterable[str], delimiter: str, quoting: Any) -> Iterator[NumberedRow]:
    """Spaces around a cell are dropped, unless its quotation marks take them in."""
    written: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            written.append(line)
            yield line

    def trimmed(spaced: list[str], cell: str) -> str:
        bare = cell.strip()
        if bare and bare != cell and '"' + cell.replace('"', '""') + '"' in "".join(written):
            return cell
        # The reader has already skipped any spaces before the cell.
        return Trimmed(bare) if bare and (cell[0].isspace() or bare in spaced) else bare

    reader = csv.reader(remembered(), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            spaced = [part.strip() for part in "".join(written).split(delimiter) if part.startswith(" ")]
            yield number, [trimmed(spaced, cell) for cell in cells]
            written.clear()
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
        rows.extend(islice(filter(any, reader), TOP))
    return rows


def _reach(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, start=1) if cell), default=0)


def _named(cells: list[str], wanted: Collection[str]) -> int:
    return len({column_key(cell) for cell in cells if len(cell) < 200} & set(map(column_key, wanted)))


def header_place(top: list[list[str]], wanted: Collection[str]) -> int:
    """Find the row that names most of the wanted columns; failing that, the first that is as wide as the table."""
    usual = Counter(map(_reach, top)).most_common(1)[0][0]
    is_wide = [_reach(cells) >= usual and sum(map(bool, cells)) > 1 for cells in top]
    return max(range(len(top)), key=lambda place: (_named(top[place], wanted), is_wide[place]))


def fit(top: list[list[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """Rate how much rows look like the table: the wanted columns, the rows as wide as the header, and that width."""
    if not top:
        return 0, 0, 0
    place = header_place(top, wanted)
    width = len(top[place])
    return _named(top[place], wanted), sum(1 < width == len(cells) for cells in top[place:]), width


def tables(
    name: str, rows: Iterable[NumberedRow], layout: Layout, size: int | None, can_shift: bool
) -> Iterator[Table]:
    """Find a grid's header, and make tables of the rows below it. In text, a stray separator `can_shift` the cells."""
    rest, wanted = (row for row in rows if any(map(str.strip, row[1]))), layout.wanted
    top = list(islice(rest, TOP))
    if not top:
        yield Table(Origin(name), pd.DataFrame())
        return
    if layout.columns:
        place, header, namer = -1, list(layout.columns), "`columns`"
        if _named(top[0][1], header) == len(header):
            place = 0  # the header was there after all
            header = top[0][1]
    else:
        place = header_place([cells for _, cells in top], wanted)
        header, namer = top[place][1], f"the header in row {top[place][0]}"
    header = [title.strip() for title in header[: _reach(header)]]
    if twice := [title for title, count in Counter(header).items() if count > 1 and _named([title], wanted)]:
        raise ComposeError(f'{name}, row {top[max(place, 0)][0]}: two columns are named "{twice[0]}". Rename one.')
    width, body, blocks, numbers = len(header), list[list[str]](), list[pd.DataFrame](), array("q")
    left_out = {"stand above the header": [number for number, _ in top[: max(place, 0)]]}
    trimmed = set[str]()
    for number, cells in chain(top[place + 1 :], rest):
        if layout.skips_headers and width > 1 and _is_header(cells, header):
            left_out.setdefault("repeat the header", []).append(number)
        elif cells[0] == "```" and width > 1 and not any(cells[1:]):
            left_out.setdefault("close a Markdown fence", []).append(number)
        elif can_shift and any(cells[width:]) and (not wanted or _named(header, wanted)):
            layout.on_invalid(
                f"{name}, row {number} has {_reach(cells)} cells, but {namer} names {width}",
                "Put text that holds the separator in quotation marks, or name the further column",
            )
        elif not any(cells[:width]):
            left_out.setdefault("hold only a note beside the table", []).append(number)
        else:
            if len(numbers) == size:
                yield _table(Origin(name, "row", numbers), header, blocks, body, {}, trimmed)
                body, blocks, numbers, trimmed = [], [], array("q"), set()
            numbers.append(number)
            trimmed.update(cell for cell in cells if isinstance(cell, Trimmed))
            check_row(Origin(name, "row", numbers), len(numbers) - 1, cells)
            if len(body) == _BLOCK_ROWS:
                blocks.append(pd.DataFrame(body, columns=header, dtype=str))
                body = []
            body.append(cells[:width] + [""] * (width - len(cells)))
    yield _table(Origin(name, "row", numbers), header, blocks, body, left_out, trimmed)


def _is_header(cells: list[str], header: list[str]) -> bool:
    """Files that were joined repeat their header, perhaps after a byte-order mark."""
    marked = cells[0].startswith("\ufeff")
    return (marked or cells[0].strip() == header[0]) and list(map(str.strip, cells[1 : len(header)])) == header[1:]


def _table(
    origin: Origin,
    header: list[str],
    blocks: list[pd.DataFrame],
    body: list[list[str]],
    left_out: dict[str, list[int]],
    trimmed: set[str],
) -> Table:
    frame = pd.concat([*blocks, pd.DataFrame(body, columns=header, dtype=str)], ignore_index=True)
    notes = tuple(
        Note("rows_left_out", f"Rows that {why} are left out: {len(rows):,} ({origin}, row {rows[0]}).")
        for why, rows in left_out.items()
        if rows
    )
    return Table(
        origin,
        frame.loc[:, (frame.columns != "") & ~frame.columns.duplicated()],
        notes=notes,
        trimmed=frozenset(trimmed),
    )
