"""A guess at a task, and the commented task file that it is written as."""

import math
from dataclasses import dataclass, field

import yaml

from compose.tasks.readers.table import column_key
from compose.tasks.spec import UNDECIDED

_RESERVED = {"true", "false", "none", "not", "self"}
_COMMENTS = {
    "kind": "# With `open`, the model writes its answer. A `number` is only predicted from the hidden states.",
    "label": "# The column to predict.",
    "options": "# The list or the columns that hold each row's options.",
    "correct": "# The column that gives the right answer.",
    "correct_as": "# How it says so: text, letter, position_from_0, position_from_1 or column.",
}


@dataclass(frozen=True)
class Draft:
    """A draft holds what a recogniser made of a table. What it could not decide is `UNDECIDED`."""

    shape: str
    """What the table was taken for, such as "minimal pairs"."""
    context: str = f"{UNDECIDED}\nAnswer:"
    choices: dict[str, str] = field(default_factory=lambda: {f"{UNDECIDED}_{n}": f" {UNDECIDED}" for n in (1, 2)})
    label: str | None = None
    """The label column. Without one, the choice named `right` is right in every row."""
    group: str | None = None
    slices: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """What could not be decided, under the key of the task file that settles it."""
    advice: list[str] = field(default_factory=list)
    """Guesses that run, but that the user should check first."""
    keys: dict[str, str | list[str]] = field(default_factory=dict)
    """The keys that say what is right, where `label` or `answer` alone does not."""
    used: list[str] = field(default_factory=list)
    """The columns that those keys stand for."""
    option: str | None = None
    """The template of each option, in place of `choices`."""
    is_asked: bool = True
    """Whether the context is a prompt. Otherwise it is only probed."""

    def task_file(self, source: dict[str, str | list[str]]) -> str:
        """Write the text of the task file, with these keys under `source`."""
        columns = [*self._doubt("columns", "  "), f"  columns: [{UNDECIDED}]"] if "columns" in self.doubts else []
        skip = [*self._doubt("skip_invalid"), f"skip_invalid: {UNDECIDED}"] if "skip_invalid" in self.doubts else []
        lines = [
            "# A first guess. Check each line, then see the prompts with: python -m compose show THIS_FILE",
            'description: ""  # a sentence for the report',
            "source:  # paths are relative to this file"
            + ("" if "split_column" in source else "; the rows are split for you"),
            *(f"  {key}: {_quoted(value)}" for key, value in source.items()),
            *columns,
            *self._right(),
            *skip,
            "# Rows that share this column's value are never split between training and test. Name what a probe",
            "# could memorise, such as the word or template that several rows were made from.",
            f"group: {_quoted(self.group)}" if self.group else "# group: COLUMN",
            "# Columns to break the scores down by.",
            f"slices: {_quoted(self.slices)}",
            *self._prompts(),
        ]
        return "\n".join(lines) + "\n"

    def _right(self) -> list[str]:
        if self.keys:
            entries = ([_COMMENTS[k], *self._doubt(k), f"{k}: {_quoted(value)}"] for k, value in self.keys.items())
            return [line for entry in entries for line in entry]
        if self.label:
            return ["# The column with the right answer.", *self._doubt("label"), f"label: {_quoted(self.label)}"]
        return ["# The key under `choices` that is right in every row.", "answer: right"]

    def _prompts(self) -> list[str]:
        if not self.is_asked:
            return [
                "# The last token is probed; {{ column }} is the row's cell.",
                f"probe_text: {_quoted(self.context)}",
            ]
        if not (self.choices or self.option):
            return [
                "# Write the question in your own words; {{ column }} is the row's cell. An answer is one line.",
                "prompts:",
                f"  - context: {_quoted(self.context)}",
            ]
        choices = ["    choices:", *(f"      {_quoted(key)}: {_quoted(text)}" for key, text in self.choices.items())]
        return [
            "# Write the question in your own words; {{ column }} is the row's cell. Each choice continues the",
            "# context, so it starts with a space. You may add prompt templates; the probe reads the first.",
            "prompts:",
            *self._doubt("context", "  "),
            f"  - context: {_quoted(self.context)}",
            *self._doubt("choices", "    "),
            *([f"    option: {_quoted(self.option)}"] if self.option else choices),
        ]

    def _doubt(self, key: str, indent: str = "") -> list[str]:
        if key not in self.doubts:
            return []
        return [f"{indent}# " + "".join(char if char.isprintable() else " " for char in self.doubts[key])]


def variable(column: str) -> str:
    """Write a column as a template refers to it."""
    key = column_key(column)
    return f"{{{{ {key if key.isidentifier() and key not in _RESERVED else '_' + key} }}}}"


def title(column: str) -> str:
    """Write a column's name as a prompt shows it."""
    words = column.replace("_", " ").strip()
    return literal(words[:1].upper() + words[1:])


def literal(text: str) -> str:
    """Escape text, so that a template shows it as it is."""
    return text.replace("{", "{{ '{' }}")


def _quoted(text: str | list[str]) -> str:
    if isinstance(text, list):
        return f"[{', '.join(map(_quoted, text))}]"
    if text.isidentifier():
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip()
