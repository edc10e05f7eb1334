"""The subcommands of `python -m compose`. What is slow to import waits until a command needs it."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from jsonargparse import Namespace

from compose import trace
from compose.cli import task_commands
from compose.cli.arguments import Parser
from compose.cli.exits import exit_on_error
from compose.cli.predict import predict
from compose.cli.study_file import fetch_parser, run_parser, study_of
from compose.errors import ComposeError
from compose.study.config import Study

_ABOUT = {
    "run": "Run every model on every task through every stage, then write the report.",
    "report": "Redraw the report from the result files of one run folder, or compare several.",
    "predict": "Apply a saved probe to the rows of a file, and write them with their predictions as CSV.",
    "fetch": "Download a study's models and data, for machines with no network.",
    "new": "Write a task file to edit, from a look at a table's columns.",
    "tasks": "List the built-in tasks, with their kind, size, cost and source.",
    "show": "Print a task's splits and classes, and its prompts as a model will see them.",
}
_FUNCTIONS: dict[str, Callable[..., None]] = {
    "predict": predict,
    "new": task_commands.new,
    "tasks": task_commands.tasks,
    "show": task_commands.show,
}


def main(args: list[str]) -> None:
    """Run the subcommand that `args` name, with a user's error as one line."""
    with exit_on_error():
        parser = _parser(args[0] if args else None)
        parsed = parser.instantiate(parser.parse_args(args))
        command, options = parsed.subcommand, parsed[parsed.subcommand]
        if command == "run":
            _run(study_of(options))
        elif command == "fetch":
            from compose.study.dry_run import fetch

            fetch(study_of(options))
        elif command == "report":
            _report(options)
        else:
            _FUNCTIONS[command](**options.as_dict())


def _parser(command: str | None) -> Parser:
    """Make a parser with the flags of `command` alone, as reading every command's signature would slow the start."""
    parser = Parser(prog="python -m compose", description="Does a language model know more than it says?")
    commands = parser.add_subcommands()
    for name, about in _ABOUT.items():
        commands.add_subcommand(name, _command_parser(name) if name == command else Parser(), help=about)
    return parser


def _command_parser(name: str) -> Parser:
    if name not in _FUNCTIONS:
        return {"run": run_parser, "fetch": fetch_parser, "report": _report_parser}[name](_ABOUT[name])
    parser = Parser(description=_ABOUT[name])
    parser.add_function_arguments(_FUNCTIONS[name], as_positional=True, as_group=False)
    return parser


def _run(study: Study) -> None:
    def run() -> None:
        from compose.study import run_study

        run_study(study)

    is_shared = study.model_index is not None or study.devices * study.num_nodes != 1
    # A process that has imported torch would save little, and its code may differ from the files'.
    if "torch" in sys.modules or is_shared or study.dry_run:
        run()
    else:
        trace.run_or_repeat(study.out / ".current", repr(study), run)


def _report_parser(description: str) -> Parser:
    parser = Parser(description=description)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="Run folders.")
    parser.add_argument(
        "--out",
        type=Path,
        help="Where the report goes. By default the run folder, or for several runs `comparison` in the first.",
    )
    parser.add_argument(
        "--reading",
        choices=["strict", "contains"],
        help="The reading of generated answers. By default the study's.",
    )
    parser.add_argument("--wandb", metavar="ENTITY/PROJECT", help="Also publish a comparison report to W&B.")
    return parser


def _report(options: Namespace) -> None:
    from compose.report import summary, write_report
    from compose.report.publishing import tabulated
    from compose.report.run import Run

    folders = {folder.resolve(): folder for folder in options.runs}
    first = options.runs[0]
    if options.out is None and first.is_dir() and not os.access(first, os.W_OK):
        raise ComposeError(f"{first} is read-only. Give a folder for the report as --out.")
    with ExitStack() as held:
        # Taken in one order, so that two comparisons cannot wait for each other. A colleague's run is only read.
        opened = {
            whole: held.enter_context(tabulated(folder)) if os.access(folder, os.W_OK) else Run.open(folder)
            for whole, folder in sorted(folders.items())
        }
        runs = [opened[whole] for whole in folders]
        out = options.out or (runs[0].folder / "comparison" if len(runs) > 1 else None)
        print(summary(runs, options.reading))
        print(f"Report: {write_report(runs, out, options.reading)}")
    if options.wandb:
        from compose.report.wandb_report import publish

        print(f"W&B report: {publish(runs, options.wandb, options.reading)}")
