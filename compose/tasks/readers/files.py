"""A file of rows, in any of the formats that Compose reads. Every cell comes back as text."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from compose.errors import ComposeError, first_line
from compose.tasks.readers import grids, records, treebanks, workbooks
from compose.tasks.readers.decoding import read_lines, read_text
from compose.tasks.readers.table import Layout, Origin, Table, check_row, check_size

_TEXT = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".conllu")
SUFFIXES = (*_TEXT, ".parquet", ".xlsx")


@dataclass(frozen=True)
class RowFile:
    """A task reads this file whole. `predict` reads it in batches, so that it may be larger than memory."""

    path: Path
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise ComposeError(f"{self.path} is not a file. Give the path of a table.")
        if self.suffix not in (_TEXT if self.unzipped != self.path else SUFFIXES):
            raise ComposeError(
                f"{self.path} is not a kind of file that Compose reads. Save it as {', '.join(SUFFIXES)}. "
                "Text may be gzipped, as in rows.csv.gz."
            )

    @property
    def unzipped(self) -> Path:
        """The file's name without `.gz`."""
        return self.path.with_suffix("") if self.path.suffix.lower() == ".gz" else self.path

    @property
    def suffix(self) -> str:
        """The suffix that says its format."""
        return self.unzipped.suffix.lower()

    @property
    def is_grid(self) -> bool:
        """Whether its format names the columns in a header, which a file may lack."""
        return self.suffix in (".csv", ".tsv", ".txt", ".xlsx")

    def whole(self, layout: Layout = Layout()) -> Table:
        """Read all the rows, which must be within the limits of size."""
        check_size(self.path, self.path.stat().st_size)
        if self.suffix in _TEXT and self.unzipped != self.path:
            read_text(self.path, self.encoding)  # which measures it unpacked
        return next(self.batches(None, layout))

    def batches(self, size: int | None, layout: Layout) -> Iterator[Table]:
        """Yield the rows `size` at a time, in at least one table. A workbook or a JSON array is held whole."""
        path, lines = self.path, partial(read_lines, self.path, self.encoding)
        if layout.columns and not self.is_grid:
            raise ComposeError(f"{path} names its columns itself. Leave out --columns, and `columns` under `source`.")
        if self.suffix not in _TEXT:
            yield from self._binary(size, layout)
        elif self.is_grid:
            yield from grids.read_delimited(path, lines, layout, size)
        elif self.suffix == ".conllu":
            yield from treebanks.read_treebank(path, lines(), layout, size)
        elif self.suffix == ".jsonl" or records.has_object_lines(lines()):
            yield from records.read_json_lines(path, lines(), layout, size)
        else:
            yield from records.read_json(path, read_text(path, self.encoding), layout, size)

    def _binary(self, size: int | None, layout: Layout) -> Iterator[Table]:
        try:
            if self.suffix == ".parquet":
                yield from _parquet(self.path, size, layout)
                return
            with zipfile.ZipFile(self.path) as archive:
                check_size(self.path, sum(member.file_size for member in archive.infolist()))
            yield from workbooks.read_workbook(self.path, self.sheet, layout, size)
        except ComposeError:
            raise
        except Exception as error:  # each format's reader fails in its own way
            raise ComposeError(
                f"{self.path} cannot be read ({first_line(error)}). Save it again, or as CSV."
            ) from error


def _parquet(path: Path, size: int | None, layout: Layout) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        file = ParquetFile(stream, pre_buffer=False)
        if size is None:
            check_row(Origin(str(path)), file.metadata.num_rows - 1)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(path, sum(group.total_byte_size for group in groups))
        rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
        yield from records.tables(path, "record", enumerate(rows, start=1), layout, size)
