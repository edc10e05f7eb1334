"""The baseline of a task that is not probed: how far its candidates alone give the right one away."""

from functools import cached_property
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import Logger
from numpy.typing import NDArray

from compose.job import Job, JobWork, Outcome
from compose.results import metrics
from compose.results.stage_files import withdraw
from compose.storage import fingerprint
from compose.tasks import Task, sampling
from compose.tasks.probed import candidate_texts
from probes.baselines import CANDIDATES_ONLY, VERSION, candidate_predictions
from probes.items import Items

FOLDER = "baselines"

_FEWEST_FOLDS = 3  # one each to train, to choose and to test


def has_baseline(task: Task) -> bool:
    """Say whether the task's candidates come from its rows."""
    return CANDIDATES_ONLY in task.target.baselines


class CandidatesBaseline(JobWork):
    """`candidates_only`, cross-validated over the items of an unprobed task, which has no training split."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.for_stage(job.key, ""), FOLDER)  # all of a study's probe stages share it
        self.rows = candidate_texts(job.task)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        candidates = fingerprint(self.rows.to_numpy().tolist())
        return {"candidates": candidates, "seed": self.job.task.seed, "baselines_version": VERSION}

    @property
    def logged_as(self) -> str | None:
        return None if self._folds is None else FOLDER

    def assemble(self, logger: Logger | None) -> Outcome | None:
        if self._folds is None:
            withdraw(self.folder)
            return None
        task, rows = self.job.task, self.rows.assign(cv_fold=self._folds[pd.factorize(self.rows["item"])[0]])
        items = Items(rows, task.target, task.metric)
        test = candidate_predictions(items, rows["text"].tolist()).query("split == 'test'")
        return Outcome(metrics.class_scores(test, "baseline", CANDIDATES_ONLY, logits="logits"), test)

    @cached_property
    def _folds(self) -> NDArray | None:
        task = self.job.task
        folds = sampling.folds(sampling.strata(task.items), pd.factorize(task.items["group"])[0], task.seed)
        return folds if folds.max() + 1 >= _FEWEST_FOLDS else None
