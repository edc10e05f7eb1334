"""A file of rows, in any of the formats that Compose reads. Every cell comes back as text."""

import gzip
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path

from compose.errors import ComposeError, first_line
from compose.tasks.readers import grids, records, table
from compose.tasks.readers.decoding import read_text
from compose.tasks.readers.table import OnInvalid, Origin, Table, check_row, refuse_row

_TEXT = (".csv", ".tsv", ".txt", ".jsonl", ".json")
SUFFIXES = (*_TEXT, ".parquet", ".xlsx")
GRID_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
"""These formats name their columns in a header, which a file may lack."""

_SHRINK = "Save a sample of its rows, or only the columns that the task needs."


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
    is_zipped = path.suffix.lower() == ".gz"
    suffix = (Path(path.stem) if is_zipped else path).suffix.lower()
    if suffix not in (_TEXT if is_zipped else SUFFIXES):
        raise ComposeError(
            f"{path} is not a kind of file that Compose reads. Save it as {', '.join(SUFFIXES)}. "
            "Text may be gzipped, as in rows.csv.gz."
        )
    if columns and suffix not in GRID_SUFFIXES:
        raise ComposeError(f"{path} names its columns itself. Remove `columns` under `source`.")
    _check_size(path, path.stat().st_size)
    layout = grids.Layout(wanted, columns, on_invalid)
    if suffix in _TEXT:
        text = read_text(path, encoding, _unzipped(path) if is_zipped else None)
        if suffix in GRID_SUFFIXES:
            return grids.read_delimited(path, text, layout)
        return (records.read_json if suffix == ".json" else records.read_json_lines)(path, text, on_invalid)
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
            f"{path} has {size / 1e6:,.0f} MB{how}, and the limit is {table.MAX_BYTES / 1e6:,.0f} MB. {_SHRINK}"
        )


def _unzipped(path: Path) -> bytes:
    try:
        with gzip.open(path) as stream:
            data = stream.read(table.MAX_BYTES + 1)  # the size in its trailer cannot be trusted
    except (OSError, EOFError, zlib.error) as error:
        raise ComposeError(f"{path} is not a whole gzip file ({first_line(error)}). Copy or pack it again.") from None
    if len(data) > table.MAX_BYTES:
        raise ComposeError(f"{path} unpacks to more than the limit of {table.MAX_BYTES / 1e6:,.0f} MB. {_SHRINK}")
    return data


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        file = ParquetFile(stream)
        check_row(Origin(str(path)), file.metadata.num_rows - 1)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_size(path, sum(group.total_byte_size for group in groups), " when unpacked")
        return Table.of(Origin(str(path)), (row for batch in file.iter_batches(1024) for row in batch.to_pylist()))
