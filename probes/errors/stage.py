"""The stage that probes whether a model's answers were right."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import Logger

from compose.activations import Embeddings
from compose.activations.saved_probes import WEIGHTS, SavedProbes, has_damaged_weights
from compose.estimators.strengths import STRENGTHS, check_strengths
from compose.job import Job, Outcome, Stage, Work
from compose.results.agreement import resting_on
from compose.results.stage_files import withdraw
from compose.verdicts import needs_control
from compose.verdicts.errors import ERRORS
from compose.verdicts.stored import UNTRAINED
from probes import baselines
from probes.compared.work import design_of
from probes.errors.answers import Answers
from probes.errors.baselines import error_baselines
from probes.errors.comparison import ErrorComparison
from probes.errors.confidence import confidence_predictions
from probes.errors.fitting import fit_probes
from probes.errors.other_models import answered_in, compare_models
from probes.errors.scores import method_scores, probe_scores, validation_table
from probes.stage import fitting_device


@dataclass(frozen=True)
class Errors(Stage):
    """This stage of a study probes the states of the stage `answers` for whether each answer was right.

    Args:
        l2: The regularisation strengths, of which validation items choose one for each position and layer.
    """

    l2: list[float] = field(default_factory=lambda: list(STRENGTHS))

    folder = ERRORS
    control_for = "errors"
    fits_probes = True
    repeatable = False

    def __post_init__(self) -> None:
        check_strengths(self.l2)

    def work(self, job: Job) -> Iterator[Work]:
        if not (answers := Answers.read(job.folder)):
            return
        yield ErrorProbeWork(answers, self.l2, fitting_device(job.model.spec.device))
        # The untrained control's job compares again for its model.
        folder = job.subject.under(random_weights=0).folder(job.out)
        if trained := Answers.read(folder):
            comparison = ErrorComparison(trained, design_of(job.task), answered_in(job.out))
            comparison.demanded = [UNTRAINED] * (folder != job.folder and needs_control(folder, "errors"))
            yield comparison

    def finish(self, out: Path, device: str) -> list[Path]:
        """Once the models have run, train each one's states on the others' errors."""
        return compare_models(out, fitting_device(device))


class ErrorProbeWork(Work):
    """The probe of one model's errors on one task, and its baselines."""

    def __init__(self, answers: Answers, l2: list[float], device: str) -> None:
        super().__init__(answers.result.subject, answers.result.folder.with_name(ERRORS))
        self.answers, self.l2, self.device = answers, l2, device

    @cached_property
    def inputs(self) -> dict[str, Any]:
        answers, question = self.answers, self.answers.caches[0]
        return resting_on(self.folder, answers.result) | {
            "layers": question.layers,
            "activations": answers.states_identity,
            "prompt": question.manifest.prompt,
            "answers": answers.identity,
            "too_few": answers.items.too_few,
            "probe": {"l2": self.l2},
            "words": Embeddings.made_from(question),
            "baselines_version": baselines.VERSION,
        }

    @property
    def config(self) -> dict[str, Any]:
        return {"l2": self.l2, "layers": self.inputs["layers"]}

    def can_keep(self) -> bool:
        return bool(self.inputs["too_few"]) or (any(self.folder.glob(WEIGHTS)) and not has_damaged_weights(self.folder))

    def prepare(self) -> None:
        for cache in [] if self.inputs["too_few"] else self.answers.caches:
            cache.check_whole()

    def assemble(self, logger: Logger | None) -> Outcome:
        answers, prompt = self.answers, self.inputs["prompt"]
        compared, folds = _baselines(answers), []
        tables = {name: rows.query("split == 'test'") for name, rows in compared.items()}
        scores = [score for rows in tables.values() for score in method_scores(rows, prompt)]
        predictions = shown = answers.items.table.iloc[:0]
        if not self.inputs["too_few"]:
            probes = fit_probes(answers.caches, answers.items, self.l2, self.device, f"{self.subject}: error probes")
            chosen, predictions, folds = probes.rows.query("chosen"), probes.rows.query("split == 'test'"), probes.folds
            tables["validation"] = validation_table([chosen.assign(method="probe"), *compared.values()])
            scores, shown = [*probe_scores(predictions, prompt), *scores], chosen.drop(columns="chosen")
        withdraw(self.folder)
        SavedProbes(folds, self.inputs | {"states": answers.caches[0].manifest.inputs}).write(self.folder)
        return Outcome(scores, predictions, tables, shown)


def _baselines(answers: Answers) -> dict[str, pd.DataFrame]:
    """Fit what the probe is compared with. The untrained model is itself a baseline, and has none."""
    if answers.result.subject.setting.random_weights or not (answers.table["split"] == "test").any():
        return {}
    confidence = {"confidence": confidence_predictions(answers)}
    return confidence if answers.items.too_few else confidence | {"baselines": error_baselines(answers)}
