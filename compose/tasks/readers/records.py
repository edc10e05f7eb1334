"""Tables that programs write as JSON: one object a line, or one array of objects."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from compose.errors import ComposeError, first_line
from compose.tasks.readers.table import OnInvalid, Origin, Table

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # numbers keep their spelling
_SHAPE = 'Save the rows as an array of objects, as in [{"text": "..."}], or as one object a line.'
_ENTRIES = 'As `metadata`, it needs an entry for each file, as in {"rows": {"topic": "..."}} for rows.csv.'


def read_json(path: Path, text: str, on_invalid: OnInvalid) -> Table:
    """Read a .json file that holds an array of objects, or JSON Lines, which are often saved under that name."""
    if has_object_lines(text):
        return read_json_lines(path, text, on_invalid)
    try:
        content = _decoded(text)
    except (ValueError, RecursionError) as error:
        raise ComposeError(f"{path} is not JSON ({first_line(error)}). {_SHAPE}") from None
    if not isinstance(content, list):
        keys = f" with the keys {', '.join(key[:40] for key in list(content)[:4])}" if isinstance(content, dict) else ""
        raise ComposeError(f"{path} holds one value{keys}, and no array of rows. {_SHAPE}")
    return _table(path, "record", enumerate(content, start=1), on_invalid)


def read_json_lines(path: Path, text: str, on_invalid: OnInvalid) -> Table:
    """Read text that has one JSON object on each line."""
    return _table(path, "line", _lines(path, text.split("\n"), on_invalid), on_invalid)


def json_line_batches(path: Path, lines: Iterable[str], size: int, on_invalid: OnInvalid) -> Iterator[Table]:
    """Read lines that have one JSON object each, in tables of `size` rows."""
    values = _lines(path, lines, on_invalid)
    while batch := list(islice(values, size)):
        yield _table(path, "line", batch, on_invalid)


def read_entries(path: Path, text: str) -> dict[str, dict[str, str]]:
    """Read one JSON object whose entries are objects, and return the cells of each under its key."""
    try:
        content = _decoded(text)
    except (ValueError, RecursionError) as error:
        raise ComposeError(f"{path} is not JSON ({first_line(error)}). {_ENTRIES}") from None
    if not (isinstance(content, dict) and all(isinstance(entry, dict) for entry in content.values())):
        raise ComposeError(f"{path} is not an object of objects. {_ENTRIES}")
    return dict(zip(content, Table.of(Origin(str(path)), content.values()).cells.to_dict("records"), strict=True))


def has_object_lines(text: str) -> bool:
    """Say whether text starts as JSON Lines do."""
    first, _, rest = text.strip().partition("\n")
    with suppress(ValueError, RecursionError):
        return bool(rest) and isinstance(_DECODER.decode(first), dict)
    return False


def _decoded(text: str) -> Any:
    value = _DECODER.decode(text.lstrip("\ufeff"))
    if "\\ud" in text.lower():
        json.dumps(value, ensure_ascii=False).encode()  # fails on half of an emoji
    return value


def _lines(path: Path, lines: Iterable[str], on_invalid: OnInvalid) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield number, _decoded(line)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", first_line(error))
            on_invalid(f"{path}, line {number} is not JSON ({problem})", "Write one object a line")


def _table(path: Path, unit: str, values: Iterable[tuple[int, Any]], on_invalid: OnInvalid) -> Table:
    numbers: list[int] = []

    def objects() -> Iterator[dict[str, Any]]:
        for number, value in values:
            if isinstance(value, dict):
                numbers.append(number)
                yield value
            else:
                on_invalid(f"{path}, {unit} {number} is not an object", 'Write each row as {"text": "..."}')

    return Table.of(Origin(str(path), unit, numbers), objects())
