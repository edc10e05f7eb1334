"""Tables that programs write as JSON: one object a line, or one array of objects."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from compose.errors import ComposeError, first_line
from compose.tasks.readers.table import Layout, Numeral, Origin, Table

_DECODER = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral, strict=False)
_SHAPE = 'Save the rows as an array of objects, as in [{"text": "..."}], or as one object a line.'
_ENTRIES = 'As `metadata`, it needs an entry for each file, as in {"rows": {"topic": "..."}} for rows.csv.'


def read_json(path: Path, text: str, layout: Layout, size: int | None) -> Iterator[Table]:
    """Read an array of objects, which may stand under a key of an object if no other such array does."""
    content = _whole(path, text, _SHAPE)
    entries = content if isinstance(content, dict) else {}
    arrays = [key for key, rows in entries.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)]
    if len(arrays) > 1:
        raise ComposeError(f'{path} has rows under both "{arrays[0]}" and "{arrays[1]}". Save each in its own file.')
    if not (arrays or isinstance(content, list)):
        keys = f" with the keys {', '.join(key[:40] for key in list(entries)[:4])}" if entries else ""
        raise ComposeError(f"{path} holds one value{keys}, and no array of rows. {_SHAPE}")
    return tables(path, "record", enumerate(content[arrays[0]] if arrays else content, start=1), layout, size)


def read_json_lines(path: Path, lines: Iterable[str], layout: Layout, size: int | None) -> Iterator[Table]:
    """Read lines that have one JSON object each."""

    def values() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    yield number, _decoded(line)
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", first_line(error))
                layout.on_invalid(f"{path}, line {number} is not JSON ({problem})", "Write one object a line")

    return tables(path, "line", values(), layout, size)


def read_entries(path: Path, text: str) -> dict[str, dict[str, str]]:
    """Read one JSON object whose entries are objects, and return the cells of each under its key."""
    content = _whole(path, text, _ENTRIES)
    if not (isinstance(content, dict) and all(isinstance(entry, dict) for entry in content.values())):
        raise ComposeError(f"{path} is not an object of objects. {_ENTRIES}")
    return dict(zip(content, Table.of(Origin(str(path)), content.values()).cells.to_dict("records"), strict=True))


def has_object_lines(lines: Iterable[str]) -> bool:
    """Say whether a text starts as JSON Lines do, which are often saved as .json."""
    first = list(islice(filter(str.strip, lines), 2))
    with suppress(ValueError, RecursionError):
        return len(first) == 2 and isinstance(_DECODER.decode(first[0]), dict)
    return False


def tables(
    path: Path, unit: str, values: Iterator[tuple[int, Any]], layout: Layout, size: int | None
) -> Iterator[Table]:
    """Make tables of `size` rows, or one, from values that each come with their number in the file."""

    def objects(numbers: list[int]) -> Iterator[dict[str, Any]]:
        for number, value in values:
            if not isinstance(value, dict):
                layout.on_invalid(f"{path}, {unit} {number} is not an object", 'Write each row as {"text": "..."}')
                continue
            numbers.append(number)
            yield value

    while True:
        numbers: list[int] = []
        yield Table.of(Origin(str(path), unit, numbers), islice(objects(numbers), size), layout)
        if len(numbers) != size:
            return


def _whole(path: Path, text: str, fix: str) -> Any:
    try:
        return _decoded(text)
    except (ValueError, RecursionError) as error:
        raise ComposeError(f"{path} is not JSON ({first_line(error)}). {fix}") from None


def _decoded(text: str) -> Any:
    value = _DECODER.decode(text.lstrip("\ufeff"))
    if "\\ud" in text.lower():
        json.dumps(value, ensure_ascii=False).encode()  # fails on half of an emoji
    return value
