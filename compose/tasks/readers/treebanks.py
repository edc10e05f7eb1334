"""CoNLL-U files as tables, with a row for each word and its place in its sentence."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import conllu
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS

from compose.errors import ComposeError, Note, first_line
from compose.tasks.readers import records
from compose.tasks.readers.table import Layout, Table

_AS_TEXT = {field: lambda line, at: line[at] for field in DEFAULT_FIELDS[1:]}


def read_treebank(path: Path, lines: Iterable[str], layout: Layout, size: int | None) -> Iterator[Table]:
    """Read each word's fields, its `sentence` and `sent_id`, its `start` and `end`, and those of its head."""
    lost: list[int] = []
    for table in records.tables(path, "line", _words(path, lines, lost), layout, size):
        text = f"Words of {path.name} that are left out, as their sentence's text does not spell them"
        notes = (Note("rows_left_out", f"{text}: {len(lost):,} (line {lost[0]})."),) if lost else ()
        lost.clear()
        yield replace(table, notes=notes)


def _words(path: Path, lines: Iterable[str], lost: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
    for is_sentence, run in groupby(enumerate(lines, start=1), lambda line: bool(line[1].strip())):
        block = [(number, line.strip()) for number, line in run] if is_sentence else []
        if not (numbers := [number for number, line in block if not line.startswith("#")]):
            continue
        try:
            (tokens,) = conllu.parse("\n".join(line for _, line in block), DEFAULT_FIELDS, _AS_TEXT)
        except ParseException as error:
            raise ComposeError(f"{path}, line {numbers[0]}: {first_line(error)}. Correct that sentence.") from None
        if short := [number for number, token in zip(numbers, tokens, strict=True) if len(token) < len(DEFAULT_FIELDS)]:
            raise ComposeError(f"{path}, line {short[0]} lacks some of the ten fields. Write _ for an empty one.")
        text, places = _places(tokens)
        about = {"sentence": text, "sent_id": tokens.metadata.get("sent_id") or f"{path.name}:{numbers[0]}"}
        for number, token in zip(numbers, tokens, strict=True):
            if (name := str(token["id"])) in places:
                ends = *places[name], *places.get(token["head"], (None, None))
                yield number, token | about | dict(zip(("start", "end", "head_start", "head_end"), ends, strict=True))
            elif isinstance(token["id"], int):
                lost.append(number)


def _places(tokens: conllu.TokenList) -> tuple[str, dict[str, tuple[int, int]]]:
    """Give the sentence's text and, by id, the characters of each word that it spells.

    The text has a range such as `3-4` in place of its words. An empty node such as `8.1` is no word.
    """
    words = {token["id"]: token for token in tokens if isinstance(token["id"], int)}
    written = []
    for token in tokens:
        first, joint, last = (
            (token["id"], "-", token["id"]) if isinstance(token["id"], int) else token["id"] or (0, "", 0)
        )
        if joint == "-" and (members := [words.pop(id) for id in range(first, last + 1) if id in words]):
            written.append((token, members))
    spelt = "".join(token["form"] + " " * ("SpaceAfter=No" not in token["misc"]) for token, _ in written)
    text, places, at = tokens.metadata.get("text") or spelt.strip(), {}, 0
    for token, members in written:
        at = len(text) - len(text[at:].lstrip())
        if not text.startswith(token["form"], at):  # the later words could be found only by a guess
            break
        start, at = at, at + len(token["form"])
        for word in members if "".join(word["form"] for word in members) == token["form"] else ():
            places[str(word["id"])] = start, (start := start + len(word["form"]))
    return text, places
