"""Reading a file's bytes as text."""

from pathlib import Path

from charset_normalizer import from_bytes

from compose.errors import ComposeError, notice

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_FIX = "Save it as UTF-8, or give a table's `encoding` (such as cp1251 or shift_jis) under `source`."


def read_text(path: Path, encoding: str | None = None, data: bytes | None = None) -> str:
    """Return a file's text, with no byte-order mark and with every line ending as a line feed.

    `data` stands in for the bytes of a file that had to be unpacked.
    """
    data = path.read_bytes() if data is None else data
    if encoding:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ComposeError(f"{path} cannot be read as {encoding} ({error}). {_FIX}") from None
    else:
        # With no sample to judge, the first valid encoding wins. Judged by its looks, a "€5" in UTF-8 is misread.
        match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        if match is None:
            raise ComposeError(f"the encoding of {path} is unknown. {_FIX}")
        text = str(match)
        if match.encoding == "cp1252" and (word := next((word for word in text.split() if not word.isascii()), "")):
            notice(f'{path.name} is read as Windows-1252. If "{word[:40]}" looks wrong, it is garbled. {_FIX}')
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ComposeError(f"{path}, line {line} holds a NUL character. Remove it, or save the file as UTF-8 text.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
