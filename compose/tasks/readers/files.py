"""A file of rows, in any of the formats that Compose reads. Every cell comes back as text."""

import json
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from compose.errors import ComposeError, first_line
from compose.tasks.readers import grids, table
from compose.tasks.readers.decoding import read_text
from compose.tasks.readers.table import OnInvalid, Origin, Table, check_row, refuse_row

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx")
GRID_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
"""These formats name their columns in a header, which a file may lack."""


def read_file(
    path: Path,
    wanted: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] = (),
    on_invalid: OnInvalid = refuse_row,
) -> Table:
    """Read the table in a file.

    The `wanted` columns tell its header from a title, and its sheet from others. `columns` stand in for a header.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ComposeError(f"{path} is not a kind of file that Compose reads. Save it as {', '.join(SUFFIXES)}.")
    if columns and suffix not in GRID_SUFFIXES:
        raise ComposeError(f"{path} names its columns itself. Remove `columns` under `source`.")
    _check_size(path, path.stat().st_size)
    layout = grids.Layout(wanted, columns, on_invalid)
    if suffix in (".csv", ".tsv", ".txt"):
        return grids.read_delimited(path, read_text(path, encoding), layout)
    if suffix == ".jsonl":
        numbers: list[int] = []
        origin = Origin(str(path), "line", numbers)
        return Table.of(origin, _json_lines(path, read_text(path, encoding), numbers, on_invalid))
    try:
        if suffix == ".parquet":
            return _parquet(path)
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()), " when unpacked")
        return grids.read_workbook(path, sheet, layout)
    except ComposeError:
        raise
    except Exception as error:  # each format's reader fails in its own way
        raise ComposeError(f"{path} cannot be read ({first_line(error)}). Save it again, or as CSV.") from error


def _check_size(path: Path, size: int, how: str = "") -> None:
    if size > table.MAX_BYTES:
        raise ComposeError(
            f"{path} has {size / 1e6:,.0f} MB{how}, and the limit is {table.MAX_BYTES / 1e6:,.0f} MB. "
            "Save a sample of its rows, or only the columns that the task needs."
        )


def _json_lines(path: Path, text: str, numbers: list[int], on_invalid: OnInvalid) -> Iterator[dict[str, Any]]:
    """Yield the records, and append the line number of each to `numbers`."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # numbers keep their spelling
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line.lstrip("\ufeff"))
            if "\\ud" in line.lower():
                json.dumps(record, ensure_ascii=False).encode()  # fails on half of an emoji
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", first_line(error))
            on_invalid(f"{path}, line {number} is not JSON ({problem})", "Write one object a line")
            continue
        if not isinstance(record, dict):
            on_invalid(f"{path}, line {number} is not an object", 'Write one a line: {"text": "..."}')
            continue
        numbers.append(number)
        yield record


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        file = ParquetFile(stream)
        check_row(Origin(str(path)), file.metadata.num_rows - 1)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_size(path, sum(group.total_byte_size for group in groups), " when unpacked")
        return Table.of(Origin(str(path)), (row for batch in file.iter_batches(1024) for row in batch.to_pylist()))
