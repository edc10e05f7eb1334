"""The command line of `python -m probes`."""

from pathlib import Path

from compose.activations import Activations
from compose.activations.pruning import is_pruned
from compose.cli.stage import announce, parse_command, stage_parser
from compose.errors import ComposeError, notice
from compose.results import StageResult
from probes.data import ShardData
from probes.module import ProbeModule
from probes.probing import Probing
from probes.stage import default_accelerator


class ProbesCLI:
    def __init__(self, args: list[str]) -> None:
        about = {
            "fit": "Fit a probe on each cached layer, save its weights, and score it beside its baselines.",
            "test": "Score saved probes on the test items: the task's own, or with --model.source another task's.",
        }
        description = "Probe the hidden states that `python -m extract` cached. No language model is loaded."
        parsers = {name: stage_parser(text, default_accelerator()) for name, text in about.items()}
        for parser in parsers.values():
            parser.add_class_arguments(ProbeModule, "model", sub_configs=True)
            parser.add_class_arguments(ShardData, "data", sub_configs=True)
        command = parse_command(args, "python -m probes", description, parsers)
        self.model, self.datamodule, self.out = command.flags.model, command.flags.data, command.flags.out
        self.wandb, self.trainer_options = command.wandb, command.trainer_options
        getattr(self, command.name)()

    def fit(self) -> None:
        if self.model.settings.source is not None:
            raise ComposeError("--model.source names a probe that is fitted already. Use `python -m probes test`.")
        self._probe(fit=True)

    def test(self) -> None:
        self._probe(fit=False)

    def _probe(self, fit: bool) -> None:
        caches = self.datamodule.caches(self.out)
        out, settings = self.out or _run_of(caches[0]), self.model.settings
        work = [Probing(self.datamodule.over(own), settings, out, self.wandb, self.trainer_options) for own in caches]
        if not (work := [probing for probing in work if probing.applies]):
            raise ComposeError(
                "there is nothing to probe: a similarity task has only the cosine test, and a probe is not "
                "transferred to its own task. Choose another --data.task."
            )
        for probing in work:
            if is_pruned(probing.cache.folder) and probing.keep_if_current():
                notice(f"{probing.cache.manifest.subject} is pruned and its result is current, so that is kept.")
            else:
                probing.run(fit)
        announce(out, [probing.folder.parent for probing in work])
        if settings.network is not None or settings.source is not None:  # the table leads with the linear probe
            for probing in work:
                _print_headline(probing.folder)


def _print_headline(folder: Path) -> None:
    if (result := StageResult.read(folder)) is not None:
        for own in result.scores:
            if own.method.endswith("_best") and own.metric == result.subject.metric and not own.slice:
                print(f"{result.subject}: {own.method} has {own.metric} {own.value:.4f} at layer {own.layer}.")


def _run_of(cache: Activations) -> Path:
    holder = cache.folder.absolute().parent.resolve()  # the cache itself may be a link to a scratch disk
    for run in holder.parents:
        if cache.manifest.subject.folder(run) == holder:
            return run
    raise ComposeError(f"{cache.folder} is not inside a run folder. Add --out runs/NAME.")
