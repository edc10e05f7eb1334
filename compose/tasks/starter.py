"""A first task file for a table, guessed from its columns, for the user to edit."""

import math
from dataclasses import dataclass

import pandas as pd
import yaml

from compose.errors import ComposeError
from compose.tasks.labels import label_key
from compose.tasks.readers.table import Table, column_key, find_column
from compose.tasks.sources import find_split_column

_LABELS = ("label", "gold_label", "gold", "class", "target", "answer", "y")
_GROUPS = ("group", "group_id", "pair", "pair_id")
_NOT_TEXT = ("id", "idx", "index", "uid", "note", "notes", "comment", "comments", "explanation", "source", "url")
_RIVALS = {"good": "bad", "right": "wrong", "correct": "incorrect", "grammatical": "ungrammatical"}
_ANSWERS: dict[tuple[str, ...], tuple[str, str]] = {
    ("0", "1"): ("No", "Yes"),
    ("no", "yes"): ("No", "Yes"),
    ("false", "true"): ("False", "True"),
}
_RESERVED = {"true", "false", "none", "not", "self"}
_MOST_CLASSES = 26
_MOST_SLICES = 12


@dataclass(frozen=True)
class Guess:
    texts: list[str]
    label: str | None
    rivals: tuple[str, ...]
    """Without a label: the columns of the right and the wrong candidate."""
    group: str | None
    slices: list[str]
    split: str | None


def guess(table: Table, label: str | None = None, group: str | None = None) -> Guess:
    cells = table.cells
    if cells.empty:
        raise ComposeError(f"{table.origin} has no rows. Add a header and some rows below it.")
    keys = {column_key(column): column for column in cells}
    label = _given(table, label, "--label") or next((keys[key] for key in _LABELS if key in keys), None)
    rivals = () if label else _rivals(keys)
    group = _given(table, group, "--group") or next((keys[key] for key in _GROUPS if key in keys), None)
    split = find_split_column(cells.drop(columns=label or []))
    free = [column for column in cells if column not in (label, group, split, *rivals)]
    if not label and not rivals:
        label = _likeliest_label(table, free)
        free.remove(label)
    texts = _texts(cells, free, needed=not rivals)
    if not texts and not rivals:
        raise ComposeError(f"{table.origin} has no column of text beside its label and group. Add the text to judge.")
    slices = [column for column in free if column not in texts and _is_category(cells[column], _MOST_SLICES)]
    return Guess(texts, label, rivals, group, slices, split)


def task_file(table: Table, found: Guess, source: dict[str, str]) -> str:
    source = source | ({"split_column": found.split} if found.split else {})
    lines = [
        "# A first guess. Check each line, then see the prompts with: python -m compose show THIS_FILE",
        'description: ""  # a sentence for the report',
        "source:  # paths are relative to this file" + ("" if found.split else "; the rows are split for you"),
        *(f"  {key}: {_quoted(value)}" for key, value in source.items()),
        "",
    ]
    if found.label:
        lines += ["# The column with the right answer.", f"label: {_quoted(found.label)}"]
    else:
        lines += ["# The key under `choices` that is right in every row.", "answer: right"]
    slices = ", ".join(map(_quoted, found.slices))
    lines += [
        "",
        "# Rows that share this column's value are never split between training and test. Name what a probe",
        "# could memorise, such as the word or template that several rows were made from.",
        f"group: {_quoted(found.group)}" if found.group else "# group: COLUMN",
        "",
        "# Columns to break the scores down by.",
        f"slices: [{slices}]",
        "",
        "# Write the question in your own words; {{ column }} is the row's cell. Each choice continues the",
        "# context, so it starts with a space. The probe reads the first prompt; further ones are other wordings.",
        "prompts:",
    ]
    context, choices = _labelled(table, found, found.label) if found.label else _rivalling(found)
    lines += [f"  - context: {_quoted(context)}", "    choices:"]
    lines += [f"      {_quoted(key)}: {_quoted(text)}" for key, text in choices.items()]
    return "\n".join(lines) + "\n"


def _given(table: Table, name: str | None, flag: str) -> str | None:
    column = name and find_column(table.origin, table.cells, name)
    if name and not column:
        raise ComposeError(f'{table.origin} has no column "{name}". It has: {", ".join(table.cells)}. Correct {flag}.')
    return column


def _rivals(keys: dict[str, str]) -> tuple[str, ...]:
    for key, column in keys.items():
        other = "_".join(_RIVALS.get(word, word) for word in key.split("_"))
        if other != key and other in keys:
            return column, keys[other]
    return ()


def _is_category(cells: pd.Series, most: int) -> bool:
    return 2 <= len({label_key(cell) for cell in cells.unique()} - {""}) <= min(most, len(cells) / 2)


def _likeliest_label(table: Table, columns: list[str]) -> str:
    """The column with the fewest values; of several, the last."""
    cells = table.cells
    fit = [column for column in columns if column_key(column) != "split" and _is_category(cells[column], _MOST_CLASSES)]
    if not fit:
        raise ComposeError(
            f"no column of {table.origin} looks like a label. It has: {', '.join(cells)}. "
            "Name one with --label, or call the columns of a minimal pair good and bad."
        )
    return min(reversed(fit), key=lambda column: cells[column].nunique())


def _texts(cells: pd.DataFrame, columns: list[str], needed: bool) -> list[str]:
    """The columns of running text; or, if there is none and one is needed, the columns of words."""
    top = cells.head(1000)
    worded = [
        column
        for column in columns
        if column_key(column).split("_")[-1] not in _NOT_TEXT and top[column].map(_has_letter).mean() > 0.9
    ]
    varied = [column for column in worded if not _is_category(cells[column], _MOST_SLICES)]
    running = [column for column in varied if top[column].str.strip().str.contains(" ").mean() > 0.5]
    return running or ((varied or worded or columns) if needed else [])


def _has_letter(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _labelled(table: Table, found: Guess, label: str) -> tuple[str, dict[str, str]]:
    spellings = {label_key(cell): cell.strip() for cell in reversed(table.cells[label].unique()) if cell.strip()}
    if not 2 <= len(spellings) <= _MOST_CLASSES:
        raise ComposeError(
            f'"{label}" in {table.origin} has {len(spellings)} different values, and a label needs 2 to '
            f"{_MOST_CLASSES}. Name another column with --label."
        )
    keys = tuple(sorted(spellings, key=lambda key: (len(key) if key.isdigit() else 0, key)))
    answers = [_literal(word) for word in _ANSWERS.get(keys, [spellings[key] for key in keys])]
    shown = [f"{_title(column)}: {_variable(column)}" for column in found.texts]
    request = f"Answer with {', '.join(answers[:-1])} or {answers[-1]}."
    context = "\n".join([request, *shown, f"{_title(label)}:"])
    return context, {spellings[key]: f" {answer}" for key, answer in zip(keys, answers, strict=True)}


def _rivalling(found: Guess) -> tuple[str, dict[str, str]]:
    space = " " if found.texts else ""
    right, wrong = (space + _variable(column) for column in found.rivals)
    return " ".join(map(_variable, found.texts)), {"right": right, "wrong": wrong}


def _title(column: str) -> str:
    words = column.replace("_", " ").strip()
    return _literal(words[:1].upper() + words[1:])


def _variable(column: str) -> str:
    key = column_key(column)
    return f"{{{{ {key if key.isidentifier() and key not in _RESERVED else '_' + key} }}}}"


def _literal(text: str) -> str:
    """Text that a template shows as it is."""
    return text.replace("{", "{{ '{' }}")


def _quoted(text: str) -> str:
    if text.isidentifier():
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip()
