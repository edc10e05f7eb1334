"""CoNLL-U files as tables, with a row for each word and its place in its sentence."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from compose.errors import ComposeError, Note
from compose.tasks.readers import records
from compose.tasks.readers.table import Layout, Table

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_ID = re.compile(r"(?:0|[1-9][0-9]*)(?:[-.][1-9][0-9]*)?")
"""A word's number, a range of words such as `3-4`, or an empty node such as `8.1`, which is no word."""

_Token = dict[str, str]


def read_treebank(path: Path, lines: Iterable[str], layout: Layout, size: int | None) -> Iterator[Table]:
    """Read each word's fields, its `sentence` and `sent_id`, its `start` and `end`, and those of its head."""
    lost: list[int] = []
    for table in records.tables(path, "line", _words(path, lines, lost), layout, size):
        text = f"Words of {path.name} that are left out, as their sentence's text does not spell them"
        notes = (Note("rows_left_out", f"{text}: {len(lost):,} (line {lost[0]})."),) if lost else ()
        lost.clear()
        yield replace(table, notes=notes)


def _words(path: Path, lines: Iterable[str], lost: list[int]) -> Iterator[tuple[int, _Token]]:
    for _, run in groupby(enumerate(map(str.strip, lines), start=1), lambda line: bool(line[1])):
        comments, tokens = dict[str, str](), {}
        for number, line in run:
            if line.startswith("#"):
                key, _, value = line[1:].partition("=")
                comments |= {key.strip(): value.strip()} if value else {}
            elif line:
                tokens[number] = _token(path, number, line)
        text, places = _places(list(tokens.values()), comments.get("text"))
        for number, token in tokens.items():
            if token["id"] in places:
                token["sentence"], token["sent_id"] = text, comments.get("sent_id") or f"{path.name}:{min(tokens)}"
                token["start"], token["end"] = places[token["id"]]
                token["head_start"], token["head_end"] = places.get(token["head"], ("", ""))
                yield number, token
            elif token["id"].isdecimal():
                lost.append(number)


def _token(path: Path, number: int, line: str) -> _Token:
    cells = line.split("\t") if "\t" in line else re.split(" {2,}", line)
    if len(cells) < len(_FIELDS):
        raise ComposeError(f"{path}, line {number} lacks some of the ten fields. Write _ for an empty one.")
    if not _ID.fullmatch(cells[0]):
        raise ComposeError(f'{path}, line {number}: "{cells[0][:40]}" is no ID, such as 3, 3-4 or 8.1. Correct it.')
    return dict(zip(_FIELDS, cells, strict=False))


def _places(tokens: list[_Token], text: str | None) -> tuple[str, dict[str, tuple[str, str]]]:
    """Give the sentence's text and, by id, the characters of each word that it spells.

    The text has a range in place of its words.
    """
    words = {int(token["id"]): token for token in tokens if token["id"].isdecimal()}
    written = []
    for token in (token for token in tokens if "." not in token["id"]):
        first, _, last = token["id"].partition("-")
        if members := [words.pop(id) for id in range(int(first), int(last or first) + 1) if id in words]:
            written.append((token, members))
    text = text or "".join(token["form"] + " " * ("SpaceAfter=No" not in token["misc"]) for token, _ in written).strip()
    places, at = {}, 0
    for token, members in written:
        at = len(text) - len(text[at:].lstrip())
        if not text.startswith(token["form"], at):  # the later words could be found only by a guess
            break
        start, at = at, at + len(token["form"])
        for word in members if "".join(word["form"] for word in members) == token["form"] else ():
            places[word["id"]] = str(start), str(start := start + len(word["form"]))
    return text, places
