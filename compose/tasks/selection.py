"""The rows of a source that a task takes, with the columns that its file adds: `sets`, `derived` and `where`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compose.errors import ComposeError, Note
from compose.tasks.entries import Conditions
from compose.tasks.labels import class_of
from compose.tasks.readers.table import Origin, Table, find_column
from compose.tasks.spec import TaskSpec
from compose.tasks.spelling import column_key
from compose.tasks.templates import columns_of, fill


def selected(spec: TaskSpec, file: Path, tables: dict[str, Table]) -> dict[str, Table]:
    """Return the rows that meet `where`, each still indexed by its place in the source."""
    frames = {split: _with_columns(spec, file, table) for split, table in tables.items()}
    notes: tuple[Note, ...] = ()
    if spec.where:
        tested = [
            _columns(tables[split].origin, rows, spec.where, f"`where` in {file.name}")
            for split, rows in frames.items()
        ]
        kept = meeting(pd.concat(tested, keys=frames), spec.where, f"`where` in {file.name}")
        if not kept.any():
            raise ComposeError(f"no row meets all the conditions together. Correct `where` in {file.name}.")
        frames = {split: rows[kept.loc[split]] for split, rows in frames.items()}
        if lost := [split for split, rows in frames.items() if rows.empty]:
            raise ComposeError(f"no {lost[0]} row meets `where` in {file.name}. Correct it, or leave that split out.")
        if not kept.all():
            text = f"Rows that are left out, as they do not meet `where`: {(~kept).sum():,} of {len(kept):,}."
            notes = (Note("rows_left_out", text),)
    return {split: replace(one, cells=frames[split], notes=one.notes + notes) for split, one in tables.items()}


def meeting(rows: pd.DataFrame, conditions: Conditions, setting: str) -> pd.Series:
    """Say which rows meet every condition. A value that no row has is taken for a slip in `setting`."""
    inside = pd.Series(True, rows.index)
    for column, values in conditions.items():
        cells = rows[column].unique()
        matches = {cell: class_of(cell, values) for cell in cells}
        if absent := [value for number, value in enumerate(values) if number not in matches.values()]:
            some = ", ".join(cell[:40] for cell in cells[:12]) + (", ..." if len(cells) > 12 else "")
            raise ComposeError(f'no row has "{absent[0]}" under "{column}". Correct {setting}. The rows have: {some}.')
        inside &= rows[column].map(matches).notna().to_numpy()
    return inside


def _with_columns(spec: TaskSpec, file: Path, table: Table) -> pd.DataFrame:
    origin, rows = table.origin, _with_sets(spec, table)
    for name, template in spec.derived.items():
        if column_key(name) in map(column_key, rows):
            raise ComposeError(f'{origin} already has a column "{name}". Rename it under `derived` in {file.name}.')
        used = _columns(origin, rows, columns_of(template), f"`derived` in {file.name}")
        cells, names, filled = [], list(used), dict[tuple[str, ...], str]()
        for index, values in zip(used.index, map(tuple, used.to_numpy()), strict=True):
            try:
                filled[values] = filled.get(values) or fill(template, dict(zip(names, values, strict=True))).strip()
                cells.append(filled[values])
            except ComposeError as error:
                raise ComposeError(f"{origin.at(index)}: {error}") from None
        rows = rows.assign(**{name: cells})
    _check_sets(spec, file, table, rows)
    return rows


def _columns(origin: Origin, rows: pd.DataFrame, names: Iterable[str], setting: str) -> pd.DataFrame:
    return pd.DataFrame({name: rows[find_column(origin, rows, name, setting)] for name in names}, rows.index)


def _with_sets(spec: TaskSpec, table: Table) -> pd.DataFrame:
    rows, sets = table.cells, spec.sets
    if rows.empty:
        raise ComposeError(f"{table.origin} has no rows. Add some, or leave it out of `source`.")
    if sets is None:
        return rows
    size = len(sets.members)
    if len(rows) % size:
        raise ComposeError(
            f"{table.origin} has {len(rows)} rows, which do not make whole sets of {size}. Complete the last set."
        )
    named = rows.assign(**{sets.column: np.resize(sets.members, len(rows))})
    if sets.ask is None:
        return named
    others = {
        f"{member}_{column}": rows[column].to_numpy()[place::size]
        for place, member in enumerate(sets.members)
        for column in rows
    }
    return named[named[sets.column] == sets.ask].assign(**others)


def _check_sets(spec: TaskSpec, file: Path, table: Table, rows: pd.DataFrame) -> None:
    """Refuse a set whose rows differ in their group, since then the rows are not in the order of the sets."""
    if spec.sets is None:
        return
    size = len(spec.sets.members)
    for name in spec.group_columns:
        column = find_column(table.origin, rows, name, f"`group` in {file.name}")
        cells = (table.cells if column in table.cells else rows)[column]
        if column != spec.sets.column and (broken := cells.groupby(cells.index // size).nunique() > 1).any():
            raise ComposeError(
                f'{table.origin.at(broken.idxmax() * size)}: the set that starts here differs in "{column}". '
                "Keep the rows of a set next to each other."
            )
