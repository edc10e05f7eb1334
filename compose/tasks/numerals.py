"""Reading a column of numbers, whose points and commas may be decimal marks or may separate thousands."""

import re
from collections.abc import Sequence
from typing import Literal

import pandas as pd

from compose.errors import ComposeError
from compose.tasks.readers.table import Table

DecimalMark = Literal[".", ","]

_ENOUGH = 0.25
"""A mark is known to be the decimal one if more than this share of a column shows it."""
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}([{other} '\xa0\u2009\u202f])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?"
        rf"|(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?)"
    )
    for mark, other in (".,", ",.")
}


def value_of(cell: str, mark: DecimalMark) -> float | None:
    """Read a number with this decimal mark, or return None if the cell is none."""
    if not (found := _NUMBER[mark].fullmatch(cell := _plain(cell))):
        return None
    return float((cell.replace(found[1], "") if found[1] else cell).replace(",", "."))


def decimal_mark(tables: Sequence[Table], column: pd.Series, file: str) -> DecimalMark:
    """Find the one way to read a column, whose index gives each cell's table and row, or name a cell with two.

    A few cells do not settle it for the others, since they may be slips.
    """
    cells = column.map(_plain)
    stored = cells.isin(frozenset().union(*(table.numerals for table in tables)))
    either = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}") & ~stored
    points, commas = (cells.map(lambda cell, mark=mark: value_of(cell, mark) is not None) for mark in ".,")
    only_point, only_comma = points & ~commas | stored, commas & ~points

    def place(among: pd.Series) -> str:
        table, row = among.idxmax()
        return f'"{column[table, row][:80]}" ({tables[table].origin.at(row)})'

    fix = f'Say which is the decimal mark, with `decimal: "."` or `decimal: ","` in {file}'
    # Every program writes 12.345 now and then among numbers with more or fewer places.
    is_usual = only_point.sum() > max(either.sum(), _ENOUGH * len(cells)) and not cells.str.contains(",").any()
    if either.any() and not is_usual:
        slips = "".join(f" Check {place(only)} too." for only in (only_comma, only_point) if only.any())
        raise ComposeError(f"the mark in {place(either)} may be a decimal one or separate thousands. {fix}.{slips}")
    if only_point.any() and only_comma.any():
        raise ComposeError(f"{place(only_comma)} has a decimal comma, and {place(only_point)} has not. {fix}.")
    if 0 < only_comma.sum() <= _ENOUGH * len(cells):
        raise ComposeError(f"{place(only_comma)} is one of few numbers with a comma, and may be a slip. {fix}.")
    return "," if only_comma.any() else "."


def _plain(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")
