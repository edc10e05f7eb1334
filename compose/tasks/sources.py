"""A task's rows, from files, downloads, the hub or a generator. Every cell comes back as text."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from compose import trace
from compose.errors import ComposeError
from compose.tasks import scan
from compose.tasks.labels import class_of, label_key
from compose.tasks.readers.decoding import read_text
from compose.tasks.readers.downloads import downloaded
from compose.tasks.readers.files import RowFile
from compose.tasks.readers.records import read_entries
from compose.tasks.readers.table import Layout, OnInvalid, Origin, Table, find_column, refuse_row
from compose.tasks.spec import TaskSpec
from compose.tasks.spelling import column_key, folded

WHOLE = "rows"
"""The name of a source's only table, when it has no splits."""

_SPLIT_NAMES = {
    "train": ("train", "training", "trn", "tr"),
    "validation": ("validation", "valid", "val", "va", "dev"),
    "test": ("test", "testing", "tst", "te"),
}
_SPLIT_FLAGS = {"is_test": ("train", "test"), "is_train": ("test", "train")}
"""Columns that say false or true, and the split that each of the two stands for."""
_SPLIT_COLUMNS = ("split", "partition")
_NO_SPLITS = "false"


def read_source(spec: TaskSpec, folder: Path, fold: int, on_invalid: OnInvalid = refuse_row) -> dict[str, Table]:
    """Read a table for each split, or a single one under `WHOLE`. Paths are relative to `folder`."""
    source = spec.source
    if source.generator:
        rows = {"scan": scan.rows, "scan-swapped": scan.swapped_rows}[source.generator]()
        return {WHOLE: Table(Origin("the SCAN grammar"), pd.DataFrame(rows))}
    wanted = spec.source_columns | {source.split_column or _NO_SPLITS} - {_NO_SPLITS}
    # A marking function of the user's is handed the whole row.
    layout = Layout(wanted, source.columns, on_invalid, reads_all=not spec.marking.isidentifier())
    if source.hub:
        from compose.tasks.readers.hub import read_hub  # `datasets` takes seconds to import

        return read_hub(source, source.hub, fold, layout)

    def read(name: str, path: Path) -> Table:
        table = RowFile(path, source.sheet, source.encoding).whole(layout)
        return _with_file_column(table, source.file_column, name) if source.file_column else table

    if isinstance(source.files, dict):
        return {split: read(name, _path(folder, name)) for split, name in source.files.items()}
    names = [source.files] if isinstance(source.files, str) else source.files or []
    paths = downloaded(source) if source.url else {name: _path(folder, name) for name in names}
    metadata = paths.pop(source.metadata) if source.metadata else None
    tables = [read(name, path) for name, path in paths.items()]
    if metadata:
        entries = read_entries(metadata, read_text(metadata, source.encoding))
        tables = [_with_entry(table, _stem(name), entries, metadata) for name, table in zip(paths, tables, strict=True)]
    if empty := [table for table in tables if table.cells.empty]:
        return {WHOLE: empty[0]}  # which the task then refuses by name
    table = Table.joined(tables)
    column = _split_column(spec, table)
    return _by_split(table, column, source.splits or {}, on_invalid) if column else {WHOLE: table}


def _split_column(spec: TaskSpec, table: Table) -> str | None:
    """A table keeps the splits that it names, unless the task file has other plans for its rows or for that column."""
    if name := spec.source.split_column:
        return None if name == _NO_SPLITS else find_column(table.origin, table.cells, name, "`split_column`")
    if not spec.trains_probe or spec.hold_out or spec.cross_validate:
        return None
    used = set(map(column_key, spec.source_columns))
    return find_split_column(table.cells[[name for name in table.cells if column_key(name) not in used]])


def find_split_column(cells: pd.DataFrame) -> str | None:
    """Find a column that seems, by its name or its values, to say which rows are for training."""
    for column in cells:
        if 1 < len(values := [cell for cell in cells[column].unique() if cell.strip()]) < 20:
            named = {split_of(column, cell) for cell in values}
            is_clear = "train" in named and (None not in named or "test" in named)
            if is_clear or column_key(column).split("_")[-1] in _SPLIT_COLUMNS:
                return column
            if "train" in named and len(values) <= 4 and all(len(value.split()) == 1 for value in values):
                return column
    return None


def split_of(column: str, cell: str) -> str | None:
    """Name the split that a cell of this column stands for, if its word is a usual one."""
    flags = _SPLIT_FLAGS.get(column_key(column))
    if flags and (value := class_of(cell, ["false", "true"])) is not None:
        return flags[value]
    return next((split for split, names in _SPLIT_NAMES.items() if folded(cell) in names), None)


def _with_file_column(table: Table, column: str, name: str) -> Table:
    if column_key(column) in map(column_key, table.cells):
        raise ComposeError(f'{table.origin} already has a column "{column}". Choose another name for `file_column`.')
    return replace(table, cells=table.cells.assign(**{column: _stem(name)}))


def _with_entry(table: Table, key: str, entries: dict[str, dict[str, str]], metadata: Path) -> Table:
    """Give every row of a file the cells of that file's entry in the metadata."""
    if key not in entries:
        raise ComposeError(f'{metadata} has no entry "{key}" for {table.origin}. Add one, or leave that file out.')
    if shared := set(map(column_key, entries[key])) & set(map(column_key, table.cells)):
        raise ComposeError(f'both {table.origin} and {metadata} have "{min(shared)}". Rename one.')
    return replace(table, cells=table.cells.join(pd.DataFrame(entries[key], table.cells.index, dtype=str)))


def _stem(name: str) -> str:
    return re.sub(r"(?i)\.\w+(\.gz)?$", "", name)


def _by_split(table: Table, column: str, names: Mapping[Any, str], on_invalid: OnInvalid) -> dict[str, Table]:
    origin, cells = table.origin, table.cells
    given = {label_key(name): split for split, name in names.items()}
    values = cells[column].unique()
    if absent := set(given) - set(map(label_key, values)):
        raise ComposeError(f'no row of {origin} has "{min(absent)}" under "{column}". Correct `splits`.')
    splits = cells[column].map({cell: given.get(label_key(cell)) or split_of(column, cell) for cell in values})
    for index, cell in cells[column][splits.isna()].items():
        on_invalid(
            f'{origin.at(index)}: "{column}" is "{cell[:80]}"',
            "Write train, validation or test, or under `source` say which it is, as in `splits: {test: NAME}`, "
            "or ignore the column with `split_column: false`",
        )
    if splits.isna().all():
        raise ComposeError(
            f'"{column}" names no split in any row of {origin}. Correct `split_column`, or add `splits`.'
        )
    return {
        split: replace(table, origin=origin.select(cells.index[inside]), cells=cells[inside].reset_index(drop=True))
        for split in _SPLIT_NAMES
        if (inside := (splits == split).to_numpy()).any()
    }


def _path(folder: Path, file: str) -> Path:
    trace.reads(path := folder / Path(file).expanduser())
    if not path.is_file():
        raise ComposeError(f"{path} does not exist. Paths under `files` are relative to the task file.")
    plain = Path(os.path.normpath(path))  # easier to read in a message, but another file if `..` follows a link
    return plain if plain.is_file() and plain.samefile(path) else path
