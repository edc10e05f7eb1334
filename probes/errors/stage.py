"""The stage that probes whether a model's answers were right."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from compose.activations import Embeddings
from compose.activations.saved_probes import SavedProbes
from compose.errors import ComposeError
from compose.estimators.strengths import STRENGTHS, check_strengths
from compose.job import Cost, Job
from compose.results import StageResult
from compose.results.agreement import resting_on
from compose.results.stage_files import withdraw
from compose.storage import write_lock
from compose.tracking.logger import log_scores, tracked
from compose.tracking.settings import Wandb
from compose.verdicts.errors import ERRORS
from probes import baselines
from probes.errors.answers import Answers
from probes.errors.baselines import error_baselines
from probes.errors.confidence import confidence_predictions
from probes.errors.fitting import fit_probes
from probes.errors.other_models import compare_models
from probes.errors.scores import method_scores, probe_scores, validation_table
from probes.stage import default_accelerator


@dataclass(frozen=True)
class Errors:
    """This stage of a study probes the states of the stage `answers` for whether each answer was right.

    Args:
        l2: The regularisation strengths, of which validation items choose one for each position and layer.
    """

    l2: list[float] = field(default_factory=lambda: list(STRENGTHS))

    folder = ERRORS
    runs_on_control = True

    def __post_init__(self) -> None:
        check_strengths(self.l2)

    def run(self, job: Job) -> None:
        if answers := Answers.read(job.folder):
            self.probe(answers, job.folder / ERRORS, job.wandb, job.model.spec.device)

    def cost(self, job: Job) -> Cost:
        if job.alias:
            raise ComposeError(f'the stage "{job.alias}" would write the same files as `{ERRORS}`. Keep one of them.')
        return Cost()

    def finish(self, out: Path, device: str) -> None:
        """Once the models have run, train each one's states on the others' errors."""
        compare_models(out, _fitting_device(device))

    def probe(self, answers: Answers, folder: Path, wandb: Wandb, device: str) -> None:
        """Write the result into `folder`, unless the one there still stands."""
        subject, inputs = answers.result.subject, self._inputs(answers, folder)
        old = StageResult.read(folder)
        if old and (old.inputs, old.subject) == (inputs, subject) and (inputs["too_few"] or _has_weights(folder)):
            return
        config = {"l2": self.l2, "layers": inputs["layers"]}
        for cache in [] if inputs["too_few"] else answers.caches:
            cache.check_whole()
        with write_lock(folder), tracked(wandb, folder.parents[3], subject, folder.name, config) as logger:
            rungs, probes = _rungs(answers), None
            tables = {name: rows.query("split == 'test'") for name, rows in rungs.items()}
            scores = [score for rows in tables.values() for score in method_scores(rows, inputs["prompt"])]
            predictions = shown = answers.items.table.iloc[:0]
            if not inputs["too_few"]:
                title = f"{subject}: error probes"
                probes = fit_probes(answers.caches, answers.items, self.l2, _fitting_device(device), title)
                chosen, predictions = probes.rows.query("chosen"), probes.rows.query("split == 'test'")
                tables["validation"] = validation_table([chosen.assign(method="probe"), *rungs.values()])
                scores, shown = [*probe_scores(predictions, inputs["prompt"]), *scores], chosen.drop(columns="chosen")
            withdraw(folder)
            made_from = inputs | {"states": answers.caches[0].manifest.inputs}
            SavedProbes(probes.folds if probes else [], made_from).write(folder)
            StageResult(folder, subject, inputs, scores).write(predictions, config, **tables)
            log_scores(logger, subject, scores, shown)

    def _inputs(self, answers: Answers, folder: Path) -> dict[str, Any]:
        question = answers.caches[0]
        return resting_on(folder, answers.result) | {
            "layers": question.layers,
            "activations": answers.states_identity,
            "prompt": question.manifest.prompt,
            "answers": answers.identity,
            "too_few": answers.items.too_few,
            "probe": {"l2": self.l2},
            "words": Embeddings.made_from(question),
            "baselines_version": baselines.VERSION,
        }


def _rungs(answers: Answers) -> dict[str, pd.DataFrame]:
    """Fit what the probe is compared with. The untrained model is itself a baseline, and has none."""
    if answers.result.subject.setting.random_weights or not (answers.table["split"] == "test").any():
        return {}
    confidence = {"confidence": confidence_predictions(answers)}
    return confidence if answers.items.too_few else confidence | {"baselines": error_baselines(answers)}


def _has_weights(folder: Path) -> bool:
    try:
        return bool(SavedProbes.read(folder).folds)
    except ComposeError:
        return False


def _fitting_device(device: str) -> str:
    chosen = default_accelerator() if device == "auto" else device
    return chosen if chosen.startswith("cuda") else "cpu"
