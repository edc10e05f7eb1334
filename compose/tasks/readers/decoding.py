"""A file's bytes as text. Every table, task file and file of rows to predict comes through here."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from compose.errors import ComposeError, first_line
from compose.tasks.readers import table

_UNREADABLE = re.compile("[\0\udc80-\udcff]")
_FIX = (
    'Save it as UTF-8 (in Excel, "CSV UTF-8"), or name its encoding with --encoding, or as `encoding` under `source`: '
    "cp1252 for Western European Windows, or for example cp1251 or shift_jis."
)


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of a file, which may be gzipped, with no byte-order mark and each ending in a line feed.

    Without an `encoding` it must be Unicode. Most bytes are valid in every code page, so those can only be guessed.
    """
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opened(path, "rb") as stream:
            encoding = encoding or json.detect_encoding(stream.read(4))
        with opened(path, "rt", encoding=encoding, errors="surrogateescape") as text:
            for number, line in enumerate(iter(partial(text.readline, table.MAX_BYTES + 1), ""), start=1):
                if found := _UNREADABLE.search(line):
                    problem = "holds a NUL character" if found[0] == "\0" else f"is not {encoding} text"
                    raise ComposeError(f"{path}, line {number} {problem}. {_FIX}")
                yield line.lstrip("\ufeff") if number == 1 else line
    except (LookupError, UnicodeError) as error:
        raise ComposeError(f"{path} cannot be read as {encoding} ({first_line(error)}). {_FIX}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ComposeError(f"{path} is not a whole gzip file ({first_line(error)}). Copy or pack it again.") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the whole text of a file that is within the limit of size."""
    lines, size = [], 0
    for line in read_lines(path, encoding):
        lines.append(line)
        table.check_size(path, size := size + len(line))  # the size in a gzip trailer cannot be trusted
    return "".join(lines)
