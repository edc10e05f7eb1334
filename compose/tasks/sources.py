"""A task's rows, from files, the hub or a generator. Every cell comes back as text."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compose.errors import ComposeError
from compose.tasks import scan
from compose.tasks.readers.files import read_file
from compose.tasks.readers.table import Origin, Table, find_column, folded
from compose.tasks.spec import Source

WHOLE = "rows"
"""The name of a source's only table, when it has no splits."""

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing"),
}


def read_source(source: Source, folder: Path, fold: int, wanted: Collection[str]) -> dict[str, Table]:
    """Read a table for each split, or a single one under `WHOLE`. Paths are relative to `folder`."""
    if source.generator:
        rows = {"scan": scan.rows, "scan-swapped": scan.swapped_rows}[source.generator]()
        return {WHOLE: Table(Origin("the SCAN grammar"), pd.DataFrame(rows))}
    if source.hub:
        from compose.tasks.readers.hub import read_hub  # `datasets` takes seconds to import

        return read_hub(source, source.hub, fold)
    if column := source.split_column:
        table = read_file(_path(folder, str(source.files)), {*wanted, column}, source.sheet, source.encoding)
        return _by_split(table, column)
    files: dict[Any, str] = {WHOLE: source.files} if isinstance(source.files, str) else source.files or {}
    return {split: read_file(_path(folder, f), wanted, source.sheet, source.encoding) for split, f in files.items()}


def find_split_column(cells: pd.DataFrame) -> str | None:
    """Find a column that seems to say which rows are for training and which are not."""
    for column in cells:
        if cells[column].nunique() < 20:
            named = {_split_of(cell) for cell in cells[column].unique() if cell.strip()}
            if "train" in named and len(named) > 1 and (None not in named or "test" in named):
                return column
    return None


def _split_of(cell: str) -> str | None:
    return next((split for split, names in _SPLIT_NAMES.items() if folded(cell) in names), None)


def _by_split(table: Table, name: str) -> dict[str, Table]:
    origin, cells = table.origin, table.cells
    if cells.empty:
        return {WHOLE: table}
    column = find_column(origin, cells, name, "`split_column`")
    splits = cells[column].map({cell: _split_of(cell) for cell in cells[column].unique()})
    if (unknown := splits.isna()).any():
        raise ComposeError(
            f'{origin.at(unknown.argmax())}: "{column}" is "{cells[column][unknown].iloc[0][:80]}". '
            "Write train, validation or test."
        )
    numbers = np.arange(1, len(cells) + 1) if origin.numbers is None else np.array(origin.numbers)
    return {
        split: Table(replace(origin, numbers=numbers[inside].tolist()), cells[inside].reset_index(drop=True))
        for split in _SPLIT_NAMES
        if (inside := (splits == split).to_numpy()).any()
    }


def _path(folder: Path, file: str) -> Path:
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise ComposeError(f"{path} does not exist. Paths under `files` are relative to the task file.")
    plain = Path(os.path.normpath(path))  # easier to read in a message, but another file if `..` follows a link
    return plain if plain.is_file() and plain.samefile(path) else path
