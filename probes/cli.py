"""The LightningCLI of `python -m probes`."""

from pathlib import Path
from typing import Any

from compose.activations import Activations
from compose.activations.pruning import is_pruned
from compose.cli.stage import StageCLI, announce
from compose.errors import ComposeError, notice
from compose.results import StageResult
from probes.data import ShardData
from probes.module import ProbeModule
from probes.probing import Probing
from probes.stage import default_accelerator


class ProbesCLI(StageCLI):
    def __init__(self, args: list[str]) -> None:
        about = {
            "fit": "Fit a probe on each cached layer, save its weights, and score it beside its baselines.",
            "test": "Score saved probes on the test items: the task's own, or with --model.source another task's.",
        }
        description = "Probe the hidden states that `python -m extract` cached. No language model is loaded."
        super().__init__(ProbeModule, ShardData, args, "python -m probes", about, description)

    def trainer_settings(self) -> dict[str, Any]:
        return super().trainer_settings() | {"accelerator": default_accelerator()}

    def fit(self) -> None:
        if self.model.settings.source is not None:
            raise ComposeError("--model.source names a probe that is fitted already. Use `python -m probes test`.")
        self._probe(fit=True)

    def test(self) -> None:
        self._probe(fit=False)

    def _probe(self, fit: bool) -> None:
        caches = self.datamodule.caches(self.option("out"))
        out, settings = self.option("out") or _run_of(caches[0]), self.model.settings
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
