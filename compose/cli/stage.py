"""What the commands `python -m probes` and `python -m functional` have in common."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning import Trainer

from compose.cli.arguments import Parser
from compose.loops.trainer import TRAINER_DEFAULTS
from compose.tracking.settings import Wandb


@dataclass(frozen=True)
class StageCommand:
    """A subcommand as the user gave it."""

    name: str
    flags: Namespace
    """Every flag's value. A class that was added with `add_class_arguments` has been built."""
    trainer_options: dict[str, Any]
    """The arguments of Lightning's `Trainer`. Each job builds its own trainer, with its own W&B run."""
    wandb: Wandb


def stage_parser(description: str, accelerator: str = "auto") -> Parser:
    """Make the parser of one subcommand, with --config, --out, --wandb and Lightning's --trainer flags."""
    parser = Parser(description=description)
    parser.add_argument("-c", "--config", action="config", help="A YAML file of flags.")
    parser.add_argument("--out", type=Path, help="The run folder.")
    parser.add_argument("--wandb", type=Wandb, default=Wandb())
    parser.add_class_arguments(Trainer, "trainer", instantiate=False, fail_untyped=False, sub_configs=True)
    defaults = TRAINER_DEFAULTS | {"accelerator": accelerator}
    parser.set_defaults({f"trainer.{name}": value for name, value in defaults.items()})
    return parser


def parse_command(args: list[str], prog: str, description: str, parsers: dict[str, Parser]) -> StageCommand:
    """Parse a command line whose subcommands are `parsers`, each of which comes from `stage_parser`."""
    parser = Parser(prog=prog, description=description)
    parser.add_argument("-c", "--config", action="config", help="A YAML file of flags, under their subcommand.")
    subcommands = parser.add_subcommands()
    for name, subparser in parsers.items():
        subcommands.add_subcommand(name, subparser, help=subparser.description)
    parsed = parser.instantiate(parser.parse_args(args))
    flags = parsed[parsed.subcommand]
    wandb = replace(flags.wandb, mode="disabled") if flags.trainer.logger is False else flags.wandb
    return StageCommand(parsed.subcommand, flags, dict(vars(flags.trainer)), wandb)


def announce(out: Path, folders: list[Path], wandb: Wandb) -> None:
    """Rebuild the run's tables, and print and log the scores of the subjects in `folders`."""
    from compose.report import summary
    from compose.report.publishing import tabulated  # these bring pandas, which --help can do without
    from compose.tracking.verdicts import log_verdicts

    wanted = {folder.resolve() for folder in folders}
    with tabulated(out) as run:
        shown = replace(run, results=[r for r in run.results if r.folder.parent.resolve() in wanted])
        print(summary([shown]))
        for line in run.mismatches():  # also those between these subjects and others
            if line not in shown.mismatches():
                print(line)
    print(f"Scores: {out / 'results.csv'}")
    log_verdicts(run, wandb, folders)
