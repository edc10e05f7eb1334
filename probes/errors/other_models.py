"""Other models' states, trained on one model's errors. What they find is which questions are hard."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import Logger

from compose.job import Outcome, Work, runner
from compose.results import StageResult
from compose.results.agreement import is_outdated, resting_on
from compose.results.stage_files import MARKER, withdraw
from compose.tracking.settings import Wandb
from compose.verdicts.errors import ANSWERS, ERRORS, OTHER_MODELS, other_models
from compose.verdicts.stored import ERROR_COMPARISON
from probes.errors.answers import Answers
from probes.errors.comparison import ErrorComparison
from probes.errors.fitting import fit_probes
from probes.errors.scores import method_scores, validation_table


def compare_models(out: Path, device: str) -> list[Path]:
    """Bring every pair of models in a run folder up to date, and return the pruned caches that a pair waits for."""
    found, needed = answered_in(out), list[Path]()
    for ours in found.values():
        folder = ours.result.folder.with_name(OTHER_MODELS)
        others = other_models(ours.result.subject, [answers.result for answers in found.values()])
        probed = StageResult.read(folder.with_name(ERRORS)) if others or folder.exists() else None
        if probed and not is_outdated(probed):
            work = OtherModels(ours, {name: found[result.folder] for name, result in others.items()}, probed, device)
            runner.run(work, Wandb())
            needed += [cache for theirs in work.lacking.values() for cache in _pruned(theirs)]
            if others and (compared := StageResult.read(folder.with_name(ERROR_COMPARISON))):
                runner.run(comparison := ErrorComparison(ours, compared.inputs["design"], found), Wandb())
                needed += comparison.pruned
    return needed


def answered_in(out: Path) -> dict[Path, Answers]:
    """Read all the answers in a run folder whose states were kept, by their folder."""
    markers = sorted(out.glob(f"*/*/*/{ANSWERS}/{MARKER}"))
    return {answers.result.folder: answers for marker in markers if (answers := Answers.read(marker.parents[1]))}


class OtherModels(Work):
    """The other models' probes of one model's errors. One that has since left the run folder keeps its rows."""

    waits_for_lock = True
    logged_as = None

    def __init__(self, ours: Answers, others: dict[str, Answers], probed: StageResult, device: str) -> None:
        super().__init__(ours.result.subject, ours.result.folder.with_name(OTHER_MODELS))
        self.ours, self.probed, self.device = ours, probed, device
        self.others = {} if probed.inputs["too_few"] else others
        self._shared: dict[str, Any] = {key: probed.inputs[key] for key in ("answers", "probe")}
        self._shared |= resting_on(self.folder, ours.result)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return self._shared | {"models": self._compared | {name: _made_from(one) for name, one in self._due.items()}}

    @property
    def config(self) -> dict[str, Any]:
        return {"models": sorted(self.inputs["models"])} | self._shared["probe"]

    @cached_property
    def lacking(self) -> dict[str, Answers]:
        """The models that the stored result has not seen as they are now."""
        return {name: one for name, one in self.others.items() if self._compared.get(name) != _made_from(one)}

    def prepare(self) -> None:
        if self._kept is None:
            withdraw(self.folder)

    def assemble(self, logger: Logger | None) -> Outcome | None:
        if not self.inputs["models"]:
            return None
        fitted = []
        for name, theirs in self._due.items():
            title = f"{self.subject}: error probes on the states of {theirs.result.subject}"
            rows = fit_probes(theirs.caches, self.ours.items, self._shared["probe"]["l2"], self.device, title).rows
            fitted.append(rows.query("chosen").drop(columns="chosen").assign(method=name))
        test = self._with_kept([rows.query("split == 'test'") for rows in fitted], "predictions")
        validation = self._with_kept([validation_table(fitted)] if fitted else [], "validation")
        return Outcome(list(method_scores(test, self.probed.inputs["prompt"])), test, {"validation": validation})

    @cached_property
    def _kept(self) -> StageResult | None:
        old = self.stored
        return old if old and all(old.inputs.get(key) == value for key, value in self._shared.items()) else None

    @property
    def _compared(self) -> dict[str, Any]:
        return self._kept.inputs["models"] if self._kept else {}

    @cached_property
    def _due(self) -> dict[str, Answers]:
        return {name: theirs for name, theirs in self.lacking.items() if not _pruned(theirs)}

    def _with_kept(self, new: Sequence[pd.DataFrame], name: str) -> pd.DataFrame:
        stored = [self._kept.predictions(name)] if self._kept else []
        kept = [rows[~rows["method"].isin(self._due)] for rows in stored]
        return pd.concat([*kept, *new]).sort_values(["method", "item"])


def _made_from(answers: Answers) -> dict[str, str]:
    return {"weights": answers.result.subject.weights, "states": answers.states_identity}


def _pruned(answers: Answers) -> list[Path]:
    """The caches that lack shards, as they also do while they are being filled again."""
    return [cache.folder for cache in answers.caches if not cache.is_whole]
