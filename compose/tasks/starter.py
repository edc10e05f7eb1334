"""A first task file for a table, guessed from its columns, for the user to edit."""

import math

import pandas as pd
import yaml

from compose.errors import ComposeError
from compose.tasks.labels import label_key
from compose.tasks.readers.table import Table, column_key, find_column
from compose.tasks.sources import find_split_column

_LABELS = ("label", "gold_label", "gold", "class", "target", "answer", "y")
_GROUPS = ("group", "group_id", "pair", "pair_id")
_NOT_TEXT = ("id", "idx", "index", "uid", "note", "notes", "comment", "comments", "explanation", "source", "url")
_OPPOSITES = {"good": "bad", "right": "wrong", "correct": "incorrect", "grammatical": "ungrammatical"}
_ANSWERS: dict[tuple[str, ...], tuple[str, str]] = {
    ("0", "1"): ("No", "Yes"),
    ("no", "yes"): ("No", "Yes"),
    ("false", "true"): ("False", "True"),
}
_RESERVED = {"true", "false", "none", "not", "self"}
_MOST_CLASSES = 26
_MOST_SLICES = 12


def task_file(table: Table, source: dict[str, str], label: str | None = None, group: str | None = None) -> str:
    """Write the text of a commented task file for a table, guessing the role of each column that is not given."""
    cells = table.cells
    if cells.empty:
        raise ComposeError(f"{table.origin} has no rows. Add a header and some rows below it.")
    label, group = _column(table, label, "--label", _LABELS), _column(table, group, "--group", _GROUPS)
    pair = () if label else _minimal_pair(cells)
    split = find_split_column(cells.drop(columns=label or []))
    free = [column for column in cells if column not in (label, group, split, *pair)]
    if not label and not pair:
        label = _likeliest_label(table, free)
        free.remove(label)
    texts = _texts(cells, free, needed=not pair)
    slices = [column for column in free if column not in texts and _is_category(cells[column], _MOST_SLICES)]
    if label:
        context, choices = _label_prompt(table, texts, label)
        right = ["# The column with the right answer.", f"label: {_quoted(label)}"]
    else:
        context, space = " ".join(map(_variable, texts)), " " if texts else ""
        choices = {"right": space + _variable(pair[0]), "wrong": space + _variable(pair[1])}
        right = ["# The key under `choices` that is right in every row.", "answer: right"]
    lines = [
        "# A first guess. Check each line, then see the prompts with: python -m compose show THIS_FILE",
        'description: ""  # a sentence for the report',
        "source:  # paths are relative to this file" + ("" if split else "; the rows are split for you"),
        *(f"  {key}: {_quoted(value)}" for key, value in (source | {"split_column": split}).items() if value),
        *right,
        "# Rows that share this column's value are never split between training and test. Name what a probe",
        "# could memorise, such as the word or template that several rows were made from.",
        f"group: {_quoted(group)}" if group else "# group: COLUMN",
        "# Columns to break the scores down by.",
        f"slices: [{', '.join(map(_quoted, slices))}]",
        "# Write the question in your own words; {{ column }} is the row's cell. Each choice continues the",
        "# context, so it starts with a space. You may add prompt templates; the probe reads the first.",
        "prompts:",
        f"  - context: {_quoted(context)}",
        "    choices:",
        *(f"      {_quoted(key)}: {_quoted(text)}" for key, text in choices.items()),
    ]
    return "\n".join(lines) + "\n"


def _column(table: Table, given: str | None, flag: str, usual: tuple[str, ...]) -> str | None:
    if given:
        return find_column(table.origin, table.cells, given, flag)
    return next((column for key in usual for column in table.cells if column_key(column) == key), None)


def _minimal_pair(cells: pd.DataFrame) -> tuple[str, ...]:
    """Find the columns of a right and a wrong candidate, such as `sentence_good` and `sentence_bad`."""
    keys = {column_key(column): column for column in cells}
    for key, column in keys.items():
        other = "_".join(_OPPOSITES.get(word, word) for word in key.split("_"))
        if other != key and other in keys:
            return column, keys[other]
    return ()


def _is_category(cells: pd.Series, most: int) -> bool:
    return 2 <= len({label_key(cell) for cell in cells.unique()} - {""}) <= min(most, len(cells) / 2)


def _likeliest_label(table: Table, columns: list[str]) -> str:
    """Choose the column with the fewest values; of several, the last."""
    cells = table.cells
    fit = [column for column in columns if column_key(column) != "split" and _is_category(cells[column], _MOST_CLASSES)]
    if not fit:
        raise ComposeError(
            f"no column of {table.origin} looks like a label. It has: {', '.join(cells)}. "
            "Name one with --label, or call the columns of a minimal pair good and bad."
        )
    return min(reversed(fit), key=lambda column: cells[column].nunique())


def _texts(cells: pd.DataFrame, columns: list[str], needed: bool) -> list[str]:
    """Choose the columns of running text; or, if there is none and one is needed, the columns of words."""
    top = cells.head(1000)
    lettered = [column for column in columns if top[column].map(lambda cell: any(map(str.isalpha, cell))).mean() > 0.9]
    worded = [column for column in lettered if column_key(column).split("_")[-1] not in _NOT_TEXT]
    varied = [column for column in worded if not _is_category(cells[column], _MOST_SLICES)]
    running = [column for column in varied if top[column].str.strip().str.contains(" ").mean() > 0.5]
    return running or ((varied or worded or columns) if needed else [])


def _label_prompt(table: Table, texts: list[str], label: str) -> tuple[str, dict[str, str]]:
    if not texts:
        raise ComposeError(f"{table.origin} has no column of text beside its label and group. Add the text to judge.")
    spellings = {label_key(cell): cell.strip() for cell in reversed(table.cells[label].unique()) if cell.strip()}
    if not 2 <= len(spellings) <= _MOST_CLASSES:
        raise ComposeError(
            f'"{label}" in {table.origin} has {len(spellings)} different values, and a label needs 2 to '
            f"{_MOST_CLASSES}. Name another column with --label."
        )
    keys = tuple(sorted(spellings, key=lambda key: (len(key) if key.isdigit() else 0, key)))
    answers = [_literal(word) for word in _ANSWERS.get(keys, [spellings[key] for key in keys])]
    shown = [f"{_title(column)}: {_variable(column)}" for column in texts]
    request = f"Answer with {', '.join(answers[:-1])} or {answers[-1]}."
    context = "\n".join([request, *shown, f"{_title(label)}:"])
    return context, {spellings[key]: f" {answer}" for key, answer in zip(keys, answers, strict=True)}


def _title(column: str) -> str:
    words = column.replace("_", " ").strip()
    return _literal(words[:1].upper() + words[1:])


def _variable(column: str) -> str:
    key = column_key(column)
    return f"{{{{ {key if key.isidentifier() and key not in _RESERVED else '_' + key} }}}}"


def _literal(text: str) -> str:
    """Escape text, so that a template shows it as it is."""
    return text.replace("{", "{{ '{' }}")


def _quoted(text: str) -> str:
    if text.isidentifier():
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip()
