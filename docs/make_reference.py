"""Write docs/reference.md from the code's docstrings and flags. Run `make reference`."""

import argparse
import ast
import inspect
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin
from unittest.mock import patch

from pydantic import BaseModel

import compose
import probes
from compose.cli.arguments import Parser
from compose.errors import Note
from compose.results import schema, table
from compose.tasks.entries import Prompt, Sets, Source, SpanKeys
from compose.tasks.keys import TaskKeys
from compose.verdicts.flags import FLAGS
from compose.verdicts.judged import Judged

PAGE = Path(__file__).with_name("reference.md")
ENTRIES = {
    "Top level": TaskKeys,
    "Under `source`": Source,
    "Under `prompts`": Prompt,
    "Under `sets`": Sets,
    "Under `span`": SpanKeys,
}
COMMANDS = [
    *(f"compose {name}" for name in ("run", "report", "predict", "new", "show")),
    *("extract", "probes fit", "functional test", "functional intervene"),
]
SHARED = {"config", "fold", "limit", "seed", "chat", "pooling", "devices", "num_nodes", "overwrite", "task"}
SHARED |= {"sheet", "encoding", "columns", "reading"}
"""These mean the same in every command, although their help is worded for each."""
FUNCTIONS = [
    *(f"compose.{name}" for name in compose.__all__),
    *(f"compose.Backbone.{name}" for name in ("load", "hidden_states", "token_states", "score", "score_choices")),
    *(f"compose.Backbone.{name}" for name in ("lens", "generate", "answer", "read_answers", "choose")),
    *("compose.Run.items", "compose.Activations.layer", "compose.activations.prune"),
    *(f"probes.{name}" for name in probes.__all__),
    *("compose.study.run_study", "compose.report.summary", "compose.report.write_report"),
    *("compose.verdicts.judge", "compose.engine.edit.steering_sweep"),
]


def paragraphs(docstring: str | None) -> list[str]:
    """Split a docstring into paragraphs of one line each, or of one line for each entry of a list."""
    return [re.sub(r"\n(?!- ) *", " ", part) for part in inspect.cleandoc(docstring or "").split("\n\n")]


def attribute_docs(owner: Any) -> dict[str, list[str]]:
    """Read the docstrings that follow a class's or module's assignments, which Python does not keep."""
    tree = ast.parse(inspect.getsource(owner))
    return {
        ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0]): paragraphs(after.value.value)
        for node, after in pairwise(tree.body[0].body if inspect.isclass(owner) else tree.body)
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def entry(name: str, default: Any, text: str) -> str:
    """Write one line of a list. A default that is off or empty goes without saying."""
    shown = default if isinstance(default, str) and "\n" not in default else json.dumps(default, default=str)
    return f"- `{name}`{f' (`{shown}`)' if default else ''}: {text}"


def task_keys(model: type[BaseModel]) -> Iterator[str]:
    for owner in (cls for cls in model.__mro__ if cls.__module__.startswith("compose.")):
        for name, (text, *_) in attribute_docs(owner).items():
            if field := model.model_fields.get(name):
                literals = [kind for kind in get_args(field.annotation) if get_origin(kind) is Literal]
                values = ", ".join(f"`{value}`" for kind in literals for value in get_args(kind))
                default = None if field.is_required() else field.default
                yield entry(name, default, f"{text} One of {values}." if values else text)


def parser_of(command: str) -> Parser:
    """Return the parser that would print a command's --help."""
    package, *words = command.split()
    with patch.object(Parser, "print_help", autospec=True) as print_help, suppress(SystemExit):
        import_module(f"{package}.__main__").main([*words, "--help"])
    return print_help.call_args.args[0]


def flags(parser: Parser, described: set[tuple[str, str]]) -> Iterator[str]:
    """Describe a command's flags, and only name those that are `described` already."""
    repeated = []
    for action in parser._actions:  # argparse has no public list
        name = next((flag for flag in action.option_strings if flag.startswith("--")), action.dest.upper())
        is_group = action.metavar == "CONFIG" and name != "--config"
        if is_group or action.default == argparse.SUPPRESS or action.help == argparse.SUPPRESS:
            continue
        last, text = name.lstrip("-").rpartition(".")[2], " ".join((action.help or "").split())
        meaning = (last, "" if last in SHARED else text)
        if meaning in described:
            repeated.append("`--wandb.*`" if name.startswith("--wandb.") else f"`{name}`")
        else:
            described.add(meaning)
            yield entry(name, action.default, text)
    if repeated:
        yield f"- As above: {', '.join(dict.fromkeys(repeated))}."


def function(path: str) -> str:
    found, arguments = resolve_name(path), ""
    if not inspect.isclass(found):
        given = inspect.signature(found).parameters.values()
        arguments = f"({', '.join(p.name for p in given if p.kind == p.POSITIONAL_OR_KEYWORD and p.name != 'self')})"
    return f"- `{path}{arguments}`: {paragraphs(found.__doc__)[0]}"


def blocks() -> Iterator[str]:
    yield "# Reference"
    yield (
        "`make reference` writes this page from the code, whose docstrings say more. "
        "Defaults are in brackets, unless they are 0, off or empty."
    )
    yield "## Task files"
    for title, model in ENTRIES.items():
        yield from (f"### {title}", "\n".join(task_keys(model)))
    yield "## Commands"
    yield (
        "Each follows `python -m`. `compose tasks` has no flags, `compose fetch` has those of `compose run`, and "
        "`probes test` those of `probes fit`. `--trainer.help` lists Lightning's."
    )
    described: set[tuple[str, str]] = set()
    for command in COMMANDS:
        yield from (f"### {command}", "\n".join(flags(parser_of(command), described)))
    yield from ("## Python", "\n".join(map(function, FUNCTIONS)))
    yield from ("## Result files", "### results.csv", *attribute_docs(table)["COLUMNS"][1:])
    yield from ("### verdicts.csv", paragraphs(Judged.table.__doc__)[1], "[Methods](methods.md) defines the codes.")
    yield "### Flags of a verdict"
    yield "\n".join(f"- `{flag}`: the model {text}." for flag, text in FLAGS.items())
    yield from attribute_docs(Note)["flag"]
    yield from ("### Run.items()", paragraphs(compose.Run.items.__doc__)[1])
    yield from ("### Per-item tables", paragraphs(schema.__doc__)[1])
    yield "[schema.py](../compose/results/schema.py) lists the columns that single stages add."


def page() -> str:
    return "\n\n".join(blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
