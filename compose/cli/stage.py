"""What the LightningCLI commands of the stages have in common."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from compose.cli.arguments import Parser, check_device
from compose.errors import ComposeError
from compose.loops.trainer import TRAINER_DEFAULTS
from compose.tracking.settings import Wandb


class _StageParser(Parser, LightningArgumentParser):
    pass


class StageCLI(LightningCLI):
    """A subclass has a method for each subcommand, which calls the code that the study runner calls."""

    def __init__(
        self, model: type, data: type, args: list[str], prog: str, about: dict[str, str], description: str = ""
    ) -> None:
        """`about` describes each subcommand, and `description` the command as a whole."""
        self._about = about
        top = {"prog": prog, "description": description or " ".join(about.values())}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            super().__init__(
                model,
                data,
                args=args,
                parser_class=_StageParser,
                parser_kwargs=top | {name: {"description": text} for name, text in about.items()},
                trainer_defaults=self.trainer_settings(),
                save_config_callback=None,  # it refuses a second run; each stage saves its own config
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )

    def trainer_settings(self) -> dict[str, Any]:
        return TRAINER_DEFAULTS | {"accelerator": "auto"}

    def before_instantiate_classes(self) -> None:
        """A language model owns its device, so --trainer.accelerator becomes a way of giving --model.device."""
        config = self.config[self.subcommand]
        if "model.device" not in config:
            return
        asked, device = config["trainer.accelerator"], config["model.device"]
        check_device(device, config["trainer.devices"])
        kind = "cuda" if asked == "gpu" else asked
        if not isinstance(kind, str) or (kind != "auto" and device.partition(":")[0] not in ("auto", kind)):
            raise ComposeError(f"--trainer.accelerator {asked} is not --model.device {device}. Leave the first out.")
        config["model.device"] = kind if device == "auto" else device
        config["trainer.accelerator"] = TRAINER_DEFAULTS["accelerator"]

    def _add_subcommands(self, parser: LightningArgumentParser, **kwargs: Any) -> None:
        # As the stock method, but with our own descriptions, and without flags for checkpoints, which no stage has.
        self._subcommand_parsers = {}
        subcommands = parser.add_subcommands()
        for name, description in self._about.items():
            subparser = self._subcommand_parsers[name] = self.init_parser(**kwargs[name])
            self._add_arguments(subparser)
            self._subcommand_method_arguments[name] = []
            subcommands.add_subcommand(name, subparser, help=description)

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """No --seed_everything: nothing draws on the global generators, and what is random has its own seed."""

    def _set_seed(self) -> None:
        """As above."""

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=Path, help="The run folder.")
        parser.add_argument("--wandb", type=Wandb, default=Wandb())

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        """No trainer yet: each job gets its own, with its own W&B run."""
        return None

    def _run_subcommand(self, subcommand: str) -> None:
        getattr(self, subcommand)()

    def option(self, name: str) -> Any:
        return self._get(self.config_init, name)

    @property
    def trainer_options(self) -> dict[str, Any]:
        return dict(vars(self.option("trainer")))

    @property
    def wandb(self) -> Wandb:
        off = self.trainer_options["logger"] is False
        return replace(self.option("wandb"), mode="disabled") if off else self.option("wandb")


def announce(out: Path, folders: list[Path]) -> None:
    """Rebuild the run's tables, and print the scores of the subjects in `folders`."""
    from compose.report import summary
    from compose.report.publishing import tabulated  # these bring matplotlib, which --help can do without

    wanted = {folder.resolve() for folder in folders}
    with tabulated(out) as run:
        shown = replace(run, results=[r for r in run.results if r.folder.parent.resolve() in wanted])
        print(summary([shown]))
        for line in run.mismatches():  # those with other subjects too
            if line not in shown.mismatches():
                print(line)
    print(f"Scores: {out / 'results.csv'}")
