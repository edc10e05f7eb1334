"""The flags that `extract` and `functional` share. Light to import."""

from dataclasses import fields
from typing import Any, TypeVar

from jsonargparse import Namespace

from compose.cli.arguments import Parser

T = TypeVar("T", bound=Any)


def add_task_flags(parser: Parser) -> Parser:
    """Add the arguments of `load_task` to `parser` as flags, and return it."""
    add, limit = parser.add_argument, int | dict[str, int] | None
    add("--task", type=str, required=True, help="A built-in task or the path of a task file.")
    add("--fold", type=int, default=1, help="Which fold, for a task that has several.")
    add("--limit", type=limit, help="Sample at most so many items a split; or by split: '{train: 1000}'.")
    add("--seed", type=int, default=0, help="Decides the samples, and splits that the data does not bring.")
    return parser


def build(cls: type[T], flags: Namespace, **others: Any) -> T:
    """Build a dataclass from those of the `flags` that are its fields, and from `others`."""
    return cls(**{field.name: flags[field.name] for field in fields(cls) if field.name in flags} | others)
