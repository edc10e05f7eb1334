"""A source's tables checked against the task file, and joined into one table of items."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compose.errors import ComposeError
from compose.tasks.labels import NO_LABEL, class_of, label_key
from compose.tasks.readers.table import Origin, Table, find_column, folded
from compose.tasks.spec import TaskSpec


def labelled_rows(spec: TaskSpec, file: Path, tables: dict[str, Table]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the items (`item`, `split`, `label`, `group`, `unit` and slices), and row for row their cells."""
    items, cells = [], []
    for split, table in tables.items():
        rows = _as_the_task_names_them(spec, file, table.origin, _with_sets(spec, file, table))
        names = f"{split}/" + (rows.index + 1).astype(str)
        units = f"{split}/" + (rows.index // len(spec.sets.members) + 1).astype(str) if spec.sets else names
        about = {
            "item": names,
            "split": split,
            "label": spec.task_kind.read_labels(spec, file, replace(table, cells=rows)),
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
        whole[column] = whole[column].map({v: first.setdefault(folded(v), v) for v in whole[column].unique()})
    return whole, joined


def _with_sets(spec: TaskSpec, file: Path, table: Table) -> pd.DataFrame:
    """Return the rows, indexed by their place in the source, with the columns that `sets` adds."""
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
    if sets.ask is not None:
        others = {
            f"{member}_{column}": rows[column].to_numpy()[place::size]
            for place, member in enumerate(sets.members)
            for column in rows
        }
        named = named[named[sets.column] == sets.ask].assign(**others)
    group = spec.group and find_column(table.origin, named, spec.group, f"`group` in {file.name}")
    if group in rows and (broken := rows[group].groupby(rows.index // size).nunique() > 1).any():
        raise ComposeError(
            f'{table.origin.at(broken.argmax() * size)}: the set that starts here differs in "{group}". '
            "Keep the rows of a set next to each other."
        )
    return named


def _as_the_task_names_them(spec: TaskSpec, file: Path, origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Check that every column that the task uses is filled, and rename it to the task's spelling."""
    found: dict[str, str] = {}
    for key, names in spec.columns.items():
        for name in sorted(names):
            column = find_column(origin, rows, name, f"`{key}` in {file.name}")
            if key == "label":
                _check_labelled(spec, origin, rows[column])
            # An empty cell in a column that only sorts the items means "in no slice".
            if key not in ("slices", "subsets") and (empty := rows[column].str.strip() == "").any():
                raise ComposeError(f'{origin.at(empty.idxmax())}: "{column}" is empty. Fill it in, or remove the row.')
            found[name] = column
    renamed = rows.rename(columns={column: name for name, column in found.items() if column not in found})
    return renamed.assign(**{name: rows[column] for name, column in found.items() if name not in renamed})


def _check_labelled(spec: TaskSpec, origin: Origin, cells: pd.Series) -> None:
    """Refuse a split whose labels were withheld, as those of a benchmark's test split often are."""
    withheld = {""} if class_of(NO_LABEL, spec.task_kind.classes(spec)) is not None else {"", NO_LABEL}
    if set(map(label_key, cells.unique())) <= withheld:
        example = "Choose others under `source`, as in `splits: {train: train, test: validation}`."
        fix = example if spec.source.hub else "Fill them in, or leave these rows out of `source`."
        raise ComposeError(f'{origin} is unlabelled: "{cells.name}" is {NO_LABEL} or empty in every row. {fix}')


def _groups(spec: TaskSpec, rows: pd.DataFrame, units: pd.Index) -> np.ndarray:
    if spec.group:
        return rows[spec.group].str.strip().to_numpy()
    if spec.sets:
        return units.to_numpy()
    # Copies of a row are one group, so that a probe is never tested on a text that it was trained on.
    copies = rows.groupby(sorted(spec.shown_columns), sort=False).ngroup().to_numpy()
    return units.to_numpy()[np.unique(copies, return_index=True)[1][copies]]


def _subsets(spec: TaskSpec, file: Path, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Make a slice column for each subset: its description in the rows that belong to it, and empty elsewhere."""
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
