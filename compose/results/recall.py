"""Recall at a low rate of false positives, and the thresholds behind it. Class 1 is the positive one."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.results.stage_files import Score, StageResult
from compose.statistics import mean_estimate

PERCENTS = (1, 5)
"""The rates of false positives that thresholds are set for."""
RECALL, TEST_FPR, NEGATIVES = "recall_at_fpr_{}", "test_fpr_at_fpr_{}", "validation_negatives"

_THRESHOLD = "threshold_at_fpr_{}"


def negatives_needed(percent: int) -> int:
    """By the rule of three, fewer cannot show a rate this low even if none of them is flagged."""
    return 300 // percent


def log_odds(logits: pd.Series) -> NDArray[np.float64]:
    """Turn a column of two logits a row into the score that a threshold applies to."""
    both = np.array(logits.tolist(), dtype=np.float64).reshape(-1, 2)
    return both[:, 1] - both[:, 0]


def recall_scores(test: pd.DataFrame, validation: pd.DataFrame, like: Score) -> Iterator[Score]:
    """Flag each test item by the threshold of its fold's validation items, and score that.

    Both tables have `label`, `logits` and any `cv_fold`. The scores take their view, method and so on from `like`.
    An interval is that of these thresholds, and not of ideal ones with just the rate that was asked for.
    """
    tested, held = (rows if "cv_fold" in rows else rows.assign(cv_fold=-1) for rows in (test, validation))
    folds, fold_of = np.unique(tested["cv_fold"], return_inverse=True)
    negatives = [log_odds(held["logits"][(held["cv_fold"] == fold) & (held["label"] == 0)]) for fold in folds]
    like, fewest = replace(like, low=None, high=None), min(map(len, negatives))
    yield replace(like, metric=NEGATIVES, value=fewest)
    for percent in (percent for percent in PERCENTS if fewest >= negatives_needed(percent)):
        cuts = np.array([_threshold(scores, percent) for scores in negatives])
        flagged = log_odds(tested["logits"]) > cuts[fold_of]
        for metric, label in ((RECALL, 1), (TEST_FPR, 0)):
            if (rows := tested["label"].to_numpy() == label).any():
                found = mean_estimate(flagged[rows], tested["group"][rows])
                yield replace(like, metric=metric.format(percent), n=int(rows.sum()), **asdict(found))
        for fold, cut in zip(folds, cuts.tolist(), strict=True) if like.view == "probe" else ():
            yield replace(like, metric=_THRESHOLD.format(percent) + f"_fold_{fold}" * (len(folds) > 1), value=cut)


def read_thresholds(result: StageResult) -> dict[int, list[float]]:
    """Read a probe's thresholds: by per cent of false positives, one for each fold in order, or just one.

    An item is flagged as `result.subject.classes[1]` if its second logit less its first is above the threshold. A
    rate is missing if the validation items had too few negatives for it, and all are unless the metric is AUROC.
    """
    found: dict[int, list[float]] = {}
    by_name = {_THRESHOLD.format(percent): percent for percent in PERCENTS}
    for score in result.scores:
        if percent := by_name.get(score.metric.partition("_fold_")[0]):
            found.setdefault(percent, []).append(score.value)
    return found


def _threshold(negatives: NDArray, percent: int) -> float:
    """A new negative lies above the k-th highest of n with a probability of at most k / (n + 1)."""
    return float(np.sort(negatives)[-(percent * (len(negatives) + 1) // 100)])
