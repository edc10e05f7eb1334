"""The baseline of a task that is not probed: how far its candidates alone give the right one away."""

import pandas as pd

from compose.job import Job
from compose.results import StageResult, metrics
from compose.results.stage_files import withdraw
from compose.storage import fingerprint, write_lock
from compose.tasks import sampling
from compose.tasks.probed import candidate_texts
from compose.tracking.logger import log_scores, tracked
from probes.baselines import CANDIDATES_ONLY, VERSION, candidate_predictions
from probes.items import Items

FOLDER = "baselines"

_FEWEST_FOLDS = 3


def write_candidates_baseline(job: Job) -> None:
    """Cross-validate `candidates_only` over the items of an unprobed task, which has no training split."""
    task, subject, folder = job.task, job.subject, job.folder / FOLDER
    if CANDIDATES_ONLY not in task.kind.baselines or subject.setting.random_weights:
        return
    rows = candidate_texts(task)
    inputs = {"candidates": fingerprint(rows.to_numpy().tolist()), "seed": task.seed, "baselines_version": VERSION}
    job.refuse_to_replace(old := StageResult.read(folder))
    if old and (old.inputs, old.subject) == (inputs, subject) and (folder / "predictions.parquet").is_file():
        return
    folds = sampling.folds(sampling.strata(task.items), pd.factorize(task.items["group"])[0], task.seed)
    if folds.max() + 1 < _FEWEST_FOLDS:  # one each to train, to choose and to test
        withdraw(folder)
        return
    rows = rows.assign(cv_fold=folds[pd.factorize(rows["item"])[0]])
    with write_lock(folder), tracked(job.wandb, job.out, subject, FOLDER, job.config) as logger:
        items = Items(rows, task.classes, task.metric, task.kind)
        test = candidate_predictions(items, rows["text"].tolist()).query("split == 'test'")
        scores = metrics.class_scores(test, len(task.classes), "baseline", CANDIDATES_ONLY, logits="logits")
        StageResult(folder, subject, inputs, scores).write(test, job.config)
        log_scores(logger, subject, scores, test)
