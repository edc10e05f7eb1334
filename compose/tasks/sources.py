"""A task's rows, from files, downloads, the hub or a generator. Every cell comes back as text."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from compose.errors import ComposeError
from compose.tasks import scan
from compose.tasks.entries import Source
from compose.tasks.labels import class_of
from compose.tasks.readers.decoding import read_text
from compose.tasks.readers.downloads import downloaded
from compose.tasks.readers.files import read_file
from compose.tasks.readers.records import read_entries
from compose.tasks.readers.table import OnInvalid, Origin, Table, column_key, find_column, folded, refuse_row

WHOLE = "rows"
"""The name of a source's only table, when it has no splits."""

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing"),
}
_SPLIT_FLAGS = {"is_test": ("train", "test"), "is_train": ("test", "train")}
"""Columns that say false or true, and the split that each of the two stands for."""


def read_source(
    source: Source, folder: Path, fold: int, wanted: Collection[str], on_invalid: OnInvalid = refuse_row
) -> dict[str, Table]:
    """Read a table for each split, or a single one under `WHOLE`. Paths are relative to `folder`."""
    if source.generator:
        rows = {"scan": scan.rows, "scan-swapped": scan.swapped_rows}[source.generator]()
        return {WHOLE: Table(Origin("the SCAN grammar"), pd.DataFrame(rows))}
    if source.hub:
        from compose.tasks.readers.hub import read_hub  # `datasets` takes seconds to import

        return read_hub(source, source.hub, fold)
    wanted = {*wanted, source.split_column} if source.split_column else wanted

    def read(name: str, path: Path) -> Table:
        table = read_file(path, wanted, source.sheet, source.encoding, source.columns, on_invalid)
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
    return _by_split(table, source.split_column, on_invalid) if source.split_column else {WHOLE: table}


def find_split_column(cells: pd.DataFrame) -> str | None:
    """Find a column that seems to say which rows are for training and which are not."""
    for column in cells:
        if cells[column].nunique() < 20:
            named = {_split_of(column, cell) for cell in cells[column].unique() if cell.strip()}
            if "train" in named and len(named) > 1 and (None not in named or "test" in named):
                return column
    return None


def _split_of(column: str, cell: str) -> str | None:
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


def _by_split(table: Table, name: str, on_invalid: OnInvalid) -> dict[str, Table]:
    origin, cells = table.origin, table.cells
    column = find_column(origin, cells, name, "`split_column`")
    splits = cells[column].map({cell: _split_of(column, cell) for cell in cells[column].unique()})
    for index, cell in cells[column][splits.isna()].items():
        on_invalid(f'{origin.at(index)}: "{column}" is "{cell[:80]}"', "Write train, validation or test")
    if splits.isna().all():
        raise ComposeError(f'"{column}" names no split in any row of {origin}. Correct `split_column`.')
    return {
        split: Table(origin.select(cells.index[inside]), cells[inside].reset_index(drop=True))
        for split in _SPLIT_NAMES
        if (inside := (splits == split).to_numpy()).any()
    }


def _path(folder: Path, file: str) -> Path:
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise ComposeError(f"{path} does not exist. Paths under `files` are relative to the task file.")
    plain = Path(os.path.normpath(path))  # easier to read in a message, but another file if `..` follows a link
    return plain if plain.is_file() and plain.samefile(path) else path
