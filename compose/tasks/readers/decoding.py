"""A file's bytes as text."""

import math
import re
from pathlib import Path

from charset_normalizer import from_bytes

from compose.errors import ComposeError, notice

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Nearly any bytes are valid Windows-1252. These are not Western text: a word in another script, or part UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text, with no byte-order mark and with every line ending as a line feed."""
    data = path.read_bytes()
    try:
        text = data.decode(encoding or _encoding(path, data))
    except LookupError:
        raise ComposeError(f'"{encoding}" is not an encoding. Give one such as cp1251 or shift_jis.') from None
    except UnicodeError:
        raise _unknown(path) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ComposeError(f"{path}, line {line} holds a NUL character. Remove it, or save the file as UTF-8 text.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(path: Path, data: bytes) -> str:
    # No threshold, since a task may hold text that looks garbled on purpose.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    valid = {name for match in matches for name in match.could_be_from_charset}
    found = next((name for name in _ENCODINGS if name in valid), "utf_8")
    if found == "cp1252":
        if _NOT_WESTERN.search(data):
            raise _unknown(path)
        word = next(word for word in data.split() if not word.isascii()).decode(found)[:40]
        notice(f'{path.name} is read as Windows-1252. If "{word}" looks wrong, save it as UTF-8.')
    return found


def _unknown(path: Path) -> ComposeError:
    return ComposeError(
        f"the encoding of {path} cannot be told. Save it as UTF-8, or give a table's `encoding` under `source`."
    )
