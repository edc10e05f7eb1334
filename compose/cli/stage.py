"""What the commands `python -m probes` and `python -m functional` have in common. Light to import."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from compose.cli.arguments import Parser
from compose.tracking.settings import Wandb

TRAINER_FLAGS = """
    accelerator accelerator.help strategy strategy.help devices num_nodes precision logger logger.help callbacks
    callbacks.help fast_dev_run max_epochs min_epochs max_steps min_steps max_time limit_train_batches
    limit_val_batches limit_test_batches limit_predict_batches overfit_batches val_check_interval
    check_val_every_n_epoch num_sanity_val_steps log_every_n_steps enable_checkpointing enable_progress_bar
    enable_model_summary accumulate_grad_batches gradient_clip_val gradient_clip_algorithm deterministic benchmark
    inference_mode use_distributed_sampler profiler profiler.help detect_anomaly barebones plugins plugins.help
    sync_batchnorm reload_dataloaders_every_n_epochs default_root_dir enable_autolog_hparams model_registry
"""
"""--help names these without importing Lightning, which takes seconds. A test holds them to its `Trainer`."""
_FULL_HELP = "--trainer.help"


@dataclass(frozen=True)
class StageCommand:
    """A subcommand as the user gave it."""

    name: str
    flags: Namespace
    """Every flag's value. A class that was added with `add_class_arguments` has been built."""
    trainer_options: dict[str, Any]
    """The arguments of Lightning's `Trainer`. Each job builds its own trainer, with its own W&B run."""
    wandb: Wandb


def stage_parser(description: str) -> Parser:
    """Make the parser of one subcommand, with --config, --out and --wandb. Parsing adds the --trainer flags."""
    parser = Parser(description=description)
    parser.add_argument("-c", "--config", action="config", help="A YAML file of flags.")
    parser.add_argument("--out", type=Path, help="The run folder.")
    parser.add_argument("--wandb", type=Wandb, default=Wandb())
    parser.short_forms = {"--task": "--data.task", "--limit": "--data.limit"}
    parser.add_argument_group("Short forms", "--task is --data.task, and --limit is --data.limit.")
    return parser


def parse_command(
    args: list[str],
    prog: str,
    description: str,
    parsers: dict[str, Parser],
    accelerator: Callable[[], str] = lambda: "auto",
) -> StageCommand:
    """Parse a command line whose subcommands are `parsers`, each of which comes from `stage_parser`.

    `accelerator` gives the default of --trainer.accelerator.
    """
    only_names = not args or not {"--help", "-h"}.isdisjoint(args)
    for name, subparser in parsers.items():
        if only_names:
            _name_trainer_flags(subparser)
        elif name == args[0] or args[0] not in parsers:  # reading the Trainer's signature is slow too
            _add_trainer_flags(subparser, accelerator())
    args = ["--help" if word == _FULL_HELP else word for word in args]
    parser = Parser(prog=prog, description=description)
    parser.add_argument("-c", "--config", action="config", help="A YAML file of flags, under their subcommand.")
    subcommands = parser.add_subcommands()
    for name, subparser in parsers.items():
        subcommands.add_subcommand(name, subparser, help=subparser.description)
    parsed = parser.instantiate(parser.parse_args(args))
    flags = parsed[parsed.subcommand]
    wandb = replace(flags.wandb, mode="disabled") if flags.trainer.logger is False else flags.wandb
    return StageCommand(parsed.subcommand, flags, dict(vars(flags.trainer)), wandb)


def _name_trainer_flags(parser: Parser) -> None:
    flags = ", ".join(f"--trainer.{name}" for name in TRAINER_FLAGS.split())
    about = f"--trainer takes a YAML file of these flags, which {_FULL_HELP} describes: {flags}."
    parser.add_argument_group("Lightning's Trainer", about)


def _add_trainer_flags(parser: Parser, accelerator: str) -> None:
    from lightning import Trainer

    from compose.job.trainer import TRAINER_DEFAULTS

    parser.add_class_arguments(Trainer, "trainer", instantiate=False, fail_untyped=False, sub_configs=True)
    defaults = TRAINER_DEFAULTS | {"accelerator": accelerator}
    parser.set_defaults({f"trainer.{name}": value for name, value in defaults.items()})


def announce(out: Path, folders: list[Path], wandb: Wandb) -> None:
    """Rebuild the run's tables, and print and log the scores of the subjects in `folders`."""
    from compose.report import summary
    from compose.report.publishing import tabulated  # these bring pandas, which --help can do without
    from compose.report.wandb_verdicts import log_verdicts

    wanted = {folder.resolve() for folder in folders}
    with tabulated(out) as run:
        shown = replace(run, results=[r for r in run.results if r.folder.parent.resolve() in wanted])
        print(summary([shown]))
        for line in run.mismatches():  # also those between these subjects and others
            if line not in shown.mismatches():
                print(line)
    print(f"Scores: {out / 'results.csv'}")
    log_verdicts(run, wandb, folders)
