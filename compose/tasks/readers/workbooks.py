"""The sheets of an xlsx file, read as grids."""

import datetime
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from compose.errors import ComposeError
from compose.tasks.readers.grids import TOP, NumberedRow, fit, header_place, tables
from compose.tasks.readers.table import Layout, Numeral, Table, Trimmed, numerals_among


def read_workbook(path: Path, sheet: str | None, layout: Layout, size: int | None) -> Iterator[Table]:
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
        rows = _unmerged(sheets[sheet], merged, layout)
    numerals = frozenset(numerals_among(cell for _, cells in rows for cell in cells))
    return (replace(one, numerals=numerals) for one in tables(name, rows, layout, size, can_shift=False))


def _only_sheet(path: Path, sheets: dict[str, Any], wanted: Collection[str]) -> str:
    shown = (name for name, sheet in sheets.items() if sheet.sheet_state == "visible")
    tops = {name: [cells for _, cells in islice(_sheet_rows(sheets[name]), TOP)] for name in shown}
    fits = {name: (fit(top, wanted)[0], fit(top, wanted)[1] > 0) for name, top in tops.items()}
    best = [name for name, rating in fits.items() if rating == max(fits.values())]
    if len(best) > 1:
        raise ComposeError(
            f"{path} has several sheets that may hold the rows: {', '.join(best)}. "
            "Name one as `sheet` under `source`, or with --sheet."
        )
    return best[0]


def _sheet_rows(sheet: Any) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # some programs store wrong ones, which would cut the table short
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        if any(shown := [_shown(cell) for cell in cells]):
            yield number, shown


def _unmerged(sheet: Any, merged: Iterable[Any], layout: Layout) -> Iterable[NumberedRow]:
    """Give a merged cell below the header its value in every place that it covers."""
    rows = dict(_sheet_rows(sheet))
    if top := list(islice(rows, TOP)):
        header = 0 if layout.columns else top[header_place([rows[number] for number in top], layout.wanted)]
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
    if isinstance(value, float):
        return Numeral(value)
    text = str(value).replace("_x000D_", "").replace("\r\n", "\n")
    return Trimmed(text.strip()) if text[:1].isspace() else text.strip()
