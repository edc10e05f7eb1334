"""A file of rows read a batch at a time, so that it may be larger than memory. The cells are those of `read_file`."""

import gzip
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from compose.errors import ComposeError, first_line, notice
from compose.tasks.readers import grids, records
from compose.tasks.readers.files import read_file
from compose.tasks.readers.table import Origin, Table, refuse_row

_DELIMITED = (".csv", ".tsv", ".txt")
_JSON = (".jsonl", ".json")
_ENCODINGS = ("utf_8", "utf_32", "utf_16", "cp1252")
_FIX = "Save it as UTF-8, or give its --encoding (such as cp1251 or shift_jis)."


class RowFile:
    """A file of rows in any format that a task reads. Only a workbook or a JSON array is held in memory whole."""

    def __init__(
        self, path: Path, sheet: str | None = None, encoding: str | None = None, columns: Sequence[str] = ()
    ) -> None:
        if not path.is_file():
            raise ComposeError(f"{path} is not a file. Give the path of a table.")
        self.path, self.sheet, self.columns = path, sheet, columns
        self._is_zipped = path.suffix.lower() == ".gz"
        self._suffix = (Path(path.stem) if self._is_zipped else path).suffix.lower()
        if columns and self._suffix in (*_JSON, ".parquet"):
            raise ComposeError(f"{path} names its columns itself. Leave --columns out.")
        self._encoding = self._checked_encoding(encoding) if self._suffix in (*_DELIMITED, *_JSON) else None

    def batches(self, size: int, wanted: Collection[str]) -> Iterator[Table]:
        """Yield the rows from the first on, `size` at a time. The `wanted` columns tell a header from a title."""
        path, lines = self.path, partial(self._lines, self._encoding)
        if self._suffix in _DELIMITED:
            yield from grids.delimited_batches(path, lines, grids.Layout(wanted, self.columns, refuse_row), size)
        elif self._suffix in _JSON and (self._suffix == ".jsonl" or _starts_as_lines(lines())):
            yield from records.json_line_batches(path, lines(), size, refuse_row)
        elif self._suffix == ".parquet" and not self._is_zipped:
            yield from _parquet_batches(path, size)
        else:
            whole = read_file(path, wanted, self.sheet, self._encoding, self.columns)
            for start in range(0, max(len(whole.cells), 1), size):
                cells = whole.cells[start : start + size]
                yield Table(whole.origin.select(cells.index), cells.reset_index(drop=True))

    def _checked_encoding(self, given: str | None) -> str:
        """The first encoding in which the whole file is valid, as for a task's file."""
        for encoding in [given] if given else _ENCODINGS:
            with suppress(UnicodeError, LookupError):
                word = ""
                for line in self._lines(encoding, checked=False):
                    if not (word or line.isascii()):
                        word = next((word for word in line.split() if not word.isascii()), "")
                if word and encoding == "cp1252" and not given:
                    notice(
                        f'{self.path.name} is read as Windows-1252. If "{word[:40]}" looks wrong, it is garbled. {_FIX}'
                    )
                return encoding
        raise ComposeError(f"{self.path} cannot be read as {given or 'text of a known encoding'}. {_FIX}")

    def _lines(self, encoding: str | None, checked: bool = True) -> Iterator[str]:
        path = self.path
        try:
            with gzip.open(path, "rt", encoding=encoding) if self._is_zipped else path.open(encoding=encoding) as text:
                for number, line in enumerate(text, start=1):
                    if checked and "\0" in line:
                        raise ComposeError(f"{path}, line {number} holds a NUL character. {_FIX}")
                    yield line.lstrip("\ufeff") if number == 1 else line
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ComposeError(
                f"{path} is not a whole gzip file ({first_line(error)}). Copy or pack it again."
            ) from None


def _starts_as_lines(lines: Iterator[str]) -> bool:
    return records.has_object_lines("".join(islice(filter(str.strip, lines), 2)))


def _parquet_batches(path: Path, size: int) -> Iterator[Table]:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, pre_buffer=False) as file:
            done = 0
            for batch in file.iter_batches(size):
                yield Table.of(Origin(str(path), numbers=range(done + 1, done + len(batch) + 1)), batch.to_pylist())
                done += len(batch)
    except (ArrowException, OSError) as error:
        raise ComposeError(f"{path} cannot be read ({first_line(error)}). Save it again, or as CSV.") from None
