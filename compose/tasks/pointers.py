"""Where a row's options stand, and which of them its `correct` cell points at."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Literal
from warnings import catch_warnings

import pandas as pd

from compose.errors import ComposeError
from compose.tasks.labels import NO_LABEL, label_key
from compose.tasks.spelling import column_key, folded

Reading = Literal["text", "letter", "position_from_0", "position_from_1", "column", "list"]
"""How `correct` is read. Accepted texts are a `text` or a `list`, and the others point at an option."""

_NEARLY = 0.9
"""A reading that fits this share of the rows that the best one fits may be the one that is meant."""
_POSITIONS = ("position_from_0", "position_from_1")
_READINGS = ("text", "letter", *_POSITIONS, "column")
_OTHERS = r"(?:above|below|preceding|foregoing|these|those|them|(?:other |previous )?(?:answers|choices|options))\b"
_LEAD = r"(?:(?:both|neither|either|only|same as|options?|answers?|choices?|statements?) )"
_PLACES = {"letter": r"\(?[a-h]\)?", "number": r"\(?[1-8]\)?"}
_SEVERAL = {name: rf"{one}(?:(?:,? (?:and|n?or|&|but not) |, ?){one})+" for name, one in _PLACES.items()}
_POINTING = re.compile(
    rf"\b(?:all|none|both|neither|either|any|one|two) of the (?:above|(?:other )?(?:answer|choice|option)s)"
    rf"|^(?:all|none|both|neither|either|any)(?:(?: of)?(?: the)? {_OTHERS}| (?:is|are) (?:correct|true|right))"
    rf"|^{_LEAD}+(?:{_SEVERAL['letter']}|{_SEVERAL['number']})(?!\w)|^{_SEVERAL['letter']}(?: only| above| are .*)?\W*$"
    rf"|^(?:both|neither|{_LEAD}{_PLACES['letter']}|{_PLACES['letter']} only)\W*$"
)
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""


def list_columns(cells: pd.DataFrame, name: str) -> list[str]:
    """Find the columns that a list was read into: `x_1`, `x_2`, or `x_1_text` where its entries are objects."""
    pattern = re.compile(rf"{re.escape(column_key(name))}_(\d+)(?:_text)?")
    found = [(int(match[1]), column) for column in cells if (match := pattern.fullmatch(column_key(column)))]
    return [column for _, column in sorted(found)]


def options_in(columns: Sequence[Sequence[str]]) -> list[list[str]]:
    """Read each row's options from several columns, or from one of lists. Empty cells at the end are no options."""
    rows = (list_in(cell, "[(") or [] for cell in columns[0]) if len(columns) == 1 else zip(*columns, strict=True)
    options = [[option.strip() for option in row] for row in rows]
    for listed in options:
        while listed and not listed[-1]:
            listed.pop()
    return options


def list_in(cell: str, brackets: str = "[") -> list[str] | None:
    """Read a list that was saved into one cell, as JSON, by Python or by NumPy. Return None for anything else."""
    if not (cell := cell.strip()).startswith(tuple(brackets)):
        return None
    if re.fullmatch(rf"\[(?:{_QUOTED}\s*){{2,}}\]", cell):  # with no commas, Python would join the texts
        cell = f"[{', '.join(re.findall(_QUOTED, cell))}]"
    for read in (json.JSONDecoder(parse_int=str, parse_float=str).decode, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
            if isinstance(entries := read(cell), list | tuple):
                return list(map(str, entries)) if all(isinstance(e, str | int | float) for e in entries) else None
    return None


def best_scored(cells: pd.DataFrame, name: str) -> list[str] | None:
    """Where options map to their scores, give the position from 0 of each row's right one. It is empty without one."""
    columns = [re.sub("_text$", "_score", column) for column in list_columns(cells, name)]
    if not columns or not all(column.endswith("_score") and column in cells for column in columns):
        return None
    rows = ([label_key(score) not in ("", "0", "false") for score in row] for row in cells[columns].to_numpy())
    return [str(scored.index(True)) if sum(scored) == 1 else "" for scored in rows]


def keeps_order(options: Sequence[str]) -> bool:
    """Say whether options would lose their meaning in another order: one points at others, or all are numbered."""
    is_numbered = all(re.match(rf"\(?{number}[.)]\s", text) for number, text in enumerate(options, start=1))
    return is_numbered or _unlettered(options) is not None or any(_POINTING.search(folded(text)) for text in options)


def as_letters(cells: pd.DataFrame, correct: list[str], columns: Sequence[str]) -> list[str]:
    """Where some rows letter their options and others number them, as in ARC, read each by its own options' labels."""
    labels = [column.replace("text", "label") for column in columns]
    is_mixed = any(map(str.isdigit, correct)) and any(map(str.isalpha, correct))
    if not is_mixed or labels == list(columns) or not set(labels) <= set(cells):
        return correct
    rows = zip(correct, options_in([cells[label].tolist() for label in labels]), strict=True)
    return [ascii_uppercase[row.index(cell)] if cell in row[:26] else cell for cell, row in rows]


def without_letters(options: list[list[str]], correct: list[str]) -> tuple[list[list[str]], list[str]]:
    """Take "A)", "B)" and so on off the options, if nearly every row's begin so. They would be wrong once rotated."""
    bare = list(map(_unlettered, options))
    if len(bare) - bare.count(None) < _NEARLY * len(options):
        return options, correct
    rows = [(cell, old, new or old) for cell, old, new in zip(correct, options, bare, strict=True)]
    return [new for *_, new in rows], [new[old.index(cell)] if cell in old else cell for cell, old, new in rows]


def _unlettered(options: Sequence[str]) -> list[str] | None:
    """Return options without their letters, or None unless each has its own. "A minor" and "B minor" have none."""
    space = r"\s+(?:- )?" if len(options) > 2 else r"\s+- "  # two, such as "A cat" and "B cells", may be chance
    found = [
        re.match(rf"(?:\(?[{letter}{letter.lower()}] ?[.):]\s*|{letter}{space})(.+)", text, re.S)
        for letter, text in zip(ascii_uppercase, options, strict=False)
    ]
    bare = [match[1] for match in found if match]
    return bare if len(bare) == len(options) > 1 and len(set(bare)) == len(set(options)) else None


def place(reading: str, cell: str, options: Sequence[str], columns: Sequence[str]) -> int | None:
    """Find the option that a cell points at, or return None. `columns` are those that hold the options."""
    cell, found = cell.strip(), -1
    if reading == "text":
        return _by_text(cell, options)
    if reading == "letter" and (letter := re.fullmatch(r"\(?([A-Za-z])[.)]?", cell)):
        found = ascii_uppercase.index(letter[1].upper())
    elif reading == "column" and column_key(cell) in (keys := list(map(column_key, columns))):
        found = keys.index(column_key(cell))
    elif reading in (*_POSITIONS, "score") and re.fullmatch(r"[0-9]{1,9}", number := label_key(cell)):
        found = int(number) - (reading == "position_from_1")
    return found if 0 <= found < len(options) else None


def possible_readings(cells: Sequence[str], options: Sequence[Sequence[str]], columns: Sequence[str]) -> list[str]:
    """List the readings that fit a table and that disagree. There is none if none fits half of its labelled rows."""
    rows = [row for row in zip(cells, options, strict=True) if row[0].strip() and row[1]]
    rows = [(cell, listed) for cell, listed in rows if label_key(cell) != NO_LABEL or cell in listed]
    places = {name: [place(name, cell, listed, columns) for cell, listed in rows] for name in _READINGS}
    fits = {name: len(rows) - found.count(None) for name, found in places.items()}
    if max(fits[name] for name in _POSITIONS) == len(rows):  # one 0, or one last position, then rules the other out
        fits |= {name: 0 for name in _POSITIONS if fits[name] < len(rows)}
    least, kept = max(_NEARLY * max(fits.values()), len(rows) / 2, 1), list[str]()
    for name in sorted(fits, key=lambda name: -fits[name]):
        if fits[name] >= least and not any(_agrees(places[name], places[other]) for other in kept):
            kept.append(name)
    return kept


def only_reading(readings: Sequence[str], column: str, example: str, file: str) -> str:
    """Return the one possible reading of a column, or refuse to guess."""
    if not readings:
        raise ComposeError(
            f'in most rows "{column}" is neither the text, the letter nor the position of an option (one has '
            f'"{example[:80]}"). Correct `correct` or `options` in {file}.'
        )
    if len(readings) > 1:
        keys = " or ".join(f"`correct_as: {name}`" for name in readings)
        raise ComposeError(f'"{column}" can be read in ways that give other right answers. Add {keys} to {file}.')
    return readings[0]


def _agrees(ours: list[int | None], theirs: list[int | None]) -> bool:
    return all(a is None or a == b for a, b in zip(ours, theirs, strict=True))


def _by_text(cell: str, options: Sequence[str]) -> int | None:
    if cell in options:
        return options.index(cell)
    for spelt in (folded, label_key):
        wanted = spelt(cell)
        if found := [number for number, option in enumerate(options) if spelt(option) == wanted]:
            return found[0] if len(found) == 1 else None
    return None
