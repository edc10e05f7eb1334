"""A source's tables checked against the task file, and joined into one table of items."""

import difflib
from pathlib import Path

import numpy as np
import pandas as pd

from compose.errors import ComposeError
from compose.tasks.labels import class_of
from compose.tasks.readers.table import Origin, Table, column_key, find_column, folded
from compose.tasks.spec import TaskSpec


def labelled_rows(spec: TaskSpec, file: Path, tables: dict[str, Table]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The items (`item`, `split`, `label`, `group`, `unit`, slices), and row for row their cells."""
    items, cells = [], []
    for split, table in tables.items():
        rows = _as_the_task_names_them(spec, file, table.origin, _with_sets(spec, table))
        names = f"{split}/" + (rows.index + 1).astype(str)
        units = f"{split}/" + (rows.index // len(spec.sets.members) + 1).astype(str) if spec.sets else names
        about = {
            "item": names,
            "split": split,
            "label": _labels(spec, file, table.origin, rows),
            "group": _groups(spec, rows, units),
            "unit": units,
        }
        slices = {f"slice:{name}": rows[name].str.strip().to_numpy() for name in spec.slices}
        items.append(pd.DataFrame(about | slices))
        cells.append(rows)
    joined = pd.concat(cells, ignore_index=True).fillna("")
    whole = pd.concat(items, ignore_index=True).assign(**_subsets(spec, file, joined))
    # "Dog" and "dog" on two sides of a split would leak as much as "dog" on both, and would halve a slice.
    for column in [*(["group"] if spec.group else []), *(f"slice:{name}" for name in spec.slices)]:
        first: dict[str, str] = {}
        whole[column] = whole[column].map({own: first.setdefault(folded(own), own) for own in whole[column].unique()})
    return whole, joined


def _with_sets(spec: TaskSpec, table: Table) -> pd.DataFrame:
    """The rows, indexed by their place in the source, with the columns that `sets` adds."""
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
    group = spec.group and find_column(table.origin, rows, spec.group)
    if group and (broken := rows[group].groupby(rows.index // size).nunique() > 1).any():
        raise ComposeError(
            f'{table.origin.at(broken.argmax() * size)}: the set that starts here differs in "{group}". '
            "Keep the rows of a set next to each other."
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


def _as_the_task_names_them(spec: TaskSpec, file: Path, origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with every column that the task uses under the task's spelling, and checked to be filled."""
    found: dict[str, str] = {}
    for key, names in spec.columns.items():
        for name in sorted(names):
            if (column := find_column(origin, rows, name)) is None:
                raise _no_column(file, origin, list(rows), key, name)
            # An empty cell in a column that only sorts the items means "in no slice".
            if key not in ("slices", "subsets") and (empty := rows[column].str.strip() == "").any():
                raise ComposeError(f'{origin.at(empty.idxmax())}: "{column}" is empty. Fill it in, or remove the row.')
            found[name] = column
    renamed = rows.rename(columns={column: name for name, column in found.items() if column not in found})
    return renamed.assign(**{name: rows[column] for name, column in found.items() if name not in renamed})


def _no_column(file: Path, origin: Origin, columns: list[str], key: str, name: str) -> ComposeError:
    close = difflib.get_close_matches(column_key(name), list(map(column_key, columns)), n=1)
    listed = ", ".join(column[:40] for column in columns[:30]) + (", ..." if len(columns) > 30 else "")
    fix = f"Correct `{key}` in {file.name}" + (f": did you mean {close[0]}?" if close else ".")
    return ComposeError(f'{origin} has no column "{name}". It has: {listed}. {fix}')


def _groups(spec: TaskSpec, rows: pd.DataFrame, units: pd.Index) -> np.ndarray:
    if spec.group:
        return rows[spec.group].str.strip().to_numpy()
    if spec.sets:
        return units.to_numpy()
    # Copies of a row are one group, so that a probe is never tested on a text that it was trained on.
    copies = rows.groupby(sorted(spec.shown_columns), sort=False).ngroup().to_numpy()
    return units.to_numpy()[np.unique(copies, return_index=True)[1][copies]]


def _subsets(spec: TaskSpec, file: Path, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each subset, its description in the rows that belong to it, and nothing in the others."""
    columns = {}
    for name, wanted in spec.subsets.items():
        inside = np.ones(len(rows), dtype=bool)
        for column, values in wanted.items():
            matches = {cell: class_of(cell, values) for cell in rows[column].unique()}
            if absent := [value for number, value in enumerate(values) if number not in matches.values()]:
                raise ComposeError(f'no row has "{absent[0]}" under "{column}". Correct `subsets` in {file.name}.')
            inside &= rows[column].map(matches).notna().to_numpy()
        columns[f"slice:{name}"] = np.where(inside, ", ".join(" or ".join(values) for values in wanted.values()), "")
    return columns


def _labels(spec: TaskSpec, file: Path, origin: Origin, rows: pd.DataFrame) -> np.ndarray:
    """Class numbers. A task without a label column gets its own once the splits are known."""
    if spec.label is None:
        return np.zeros(len(rows), dtype=np.int64)
    classes, cells = list(spec.prompts[0].choices), rows[spec.label]
    numbers = {}
    for cell in cells.unique():
        numbers[cell] = class_of(cell, classes)
        if numbers[cell] is None:
            several = sum(folded(name) == folded(cell) for name in classes) > 1
            raise ComposeError(
                f'{origin.at((cells == cell).idxmax())}: the label "{" ".join(cell.split())[:80]}" is '
                f"{'more than one' if several else 'none'} of {', '.join(classes)}. "
                f"Correct it, or add it to `choices` in {file.name}."
            )
    return cells.map(numbers).to_numpy(dtype=np.int64)
