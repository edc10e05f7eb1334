"""A guess at a task, and the commented task file that it is written as."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from compose.tasks.templates import reference

_COMMENTS = {
    "description": "A sentence for the report.",
    "source": "Paths are relative to this file. Rows that name no split are split for you.",
    "kind": "With `open`, the model writes its answer. A `number` is only predicted from the hidden states.",
    "label": "The column with the right answer.",
    "answer": "The key under `choices` that is right in every row.",
    "options": "The list or the columns that hold each row's options.",
    "correct": "The column that gives the right answer.",
    "correct_as": "How it says so: text, letter, position_from_0, position_from_1 or column.",
    "group": "Rows that share this column's value are never split between training and test. Name what a probe\n"
    "could memorise, such as the word or template that several rows were made from.",
    "slices": "Columns to break the scores down by.",
    "messages": "The column of conversations. A prompt follows each as one more user turn.",
    "span": "The part of the text that is probed.",
    "metric": "The headline score.",
    "probe_text": "The probed text; {{ column }} is the row's cell. Without a `span`, its last token is read.",
    "prompts": "Write the question in your own words; {{ column }} is the row's cell. A choice or an option continues\n"
    "the context, so it starts with a space. You may add prompt templates; the probe reads the first.",
}


@dataclass(frozen=True)
class Draft:
    """A draft holds what a recogniser made of a table. What it could not decide is `UNDECIDED`."""

    shape: str
    """What the table was taken for, such as "minimal pairs"."""
    keys: dict[str, Any]
    """The keys of the task file, but for its prompt."""
    prompt: dict[str, Any] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """What could not be decided, under the key that settles it."""
    used: list[str] = field(default_factory=list)
    """The columns that say what is right."""
    advice: list[str] = field(default_factory=list)
    """Guesses that run, but that the user should check first."""

    def task_file(self) -> str:
        """Write the text of the task file."""
        lines = ["# A first guess. Check each line, then see the prompts with: python -m compose show THIS_FILE"]
        lines += self._lines({"description": ""} | self.keys | ({"prompts": self.prompt} if self.prompt else {}), "")
        return "\n".join(lines) + "\n"

    def _lines(self, keys: dict[str, Any], indent: str) -> Iterator[str]:
        for key, value in keys.items():
            yield from (f"# {line}" for line in ("" if indent else _COMMENTS.get(key, "")).splitlines())
            if key in self.doubts:
                yield f"{indent}# " + "".join(char if char.isprintable() else " " for char in self.doubts[key])
            if key == "source":
                yield from ("source:", *self._lines(value, "  "))
            elif key == "prompts":
                yield "prompts:"
                yield from (line.replace("    context:", "  - context:", 1) for line in self._lines(value, "    "))
            else:
                yield f"# {key}: COLUMN" if value is None else f"{indent}{key}: {_quoted(value)}"


def variable(column: str) -> str:
    """Write the template that shows a column."""
    return f"{{{{ {reference(column)} }}}}"


def title(column: str) -> str:
    """Write a column's name as a prompt shows it."""
    words = column.replace("_", " ").strip()
    return literal(words[:1].upper() + words[1:])


def literal(text: str) -> str:
    """Escape text, so that a template shows it as it is."""
    return text.replace("{", "{{ '{' }}")


def _quoted(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_quoted(key)}: {_quoted(text)}' for key, text in value.items())}}}"
    if value.isidentifier():
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).rstrip()
