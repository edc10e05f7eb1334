"""Scores, means and ratios with their intervals."""

from collections.abc import Sequence
from math import nan

import numpy as np
from numpy.typing import ArrayLike, NDArray

from compose.statistics import quantities, tallies
from compose.statistics.bootstrap import Groups, Tally
from compose.statistics.intervals import Bounds, Estimate, interval


def estimate(
    metric: str,
    labels: ArrayLike,
    groups: ArrayLike,
    predictions: Sequence[ArrayLike],
    weights: Sequence[float] | None = None,
    level: float = 0.95,
    folds: Sequence[NDArray | None] | None = None,
) -> Estimate:
    """Estimate a weighted sum of one metric over several predictions of the same items.

    Args:
        metric: `accuracy`, `balanced_accuracy`, `weighted_f1`, or `auroc`, which is NaN on a single class. Numbers
            have `r2` and `spearman`, which are NaN where what they need does not vary.
        labels: [n] class numbers.
        groups: [n] names. Items that share one are resampled together.
        predictions: Each is [n] class numbers (-1 if unreadable), or [n, classes] logits for `auroc`.
        weights: One per prediction. The default gives their mean, and (1, -1) a paired difference.
        level: The share of such intervals that should hold the truth.
        folds: For each prediction, None or the [n] folds within which `auroc` ranks it.
    """
    factors = np.full(len(predictions), 1 / len(predictions)) if weights is None else np.asarray(weights, float)
    grouped = Groups.of(groups)
    each = zip(predictions, folds or [None] * len(predictions), strict=True)
    parts = [part for one, within in each if (part := _tally(metric, labels, one, grouped, within))]
    if len(parts) < len(predictions):
        return Estimate(nan)
    if metric not in quantities.METRICS:
        bounds = float(factors.clip(max=0).sum()), float(factors.clip(min=0).sum())
        return interval(parts, factors, grouped, level, bounds)
    found = interval(parts, factors, grouped, level, None)
    if found.low is None or found.high is None or (factors < 0).any():
        return found
    return Estimate(found.value, max(found.low, -1.0) if metric == "spearman" else found.low, min(found.high, 1.0))


def metric_value(metric: str, labels: ArrayLike, prediction: ArrayLike, folds: NDArray | None = None) -> float:
    """Compute one metric of one prediction, as `estimate` does but with no interval. It is cheap enough for a loop."""
    whole = Groups(np.zeros(np.size(labels), np.intp), 1, 1)
    tally = _tally(metric, labels, prediction, whole, folds)
    return tally.value if tally else nan


def chance_value(metric: str, labels: ArrayLike, classes: ArrayLike) -> float:
    """Return the accuracy, balanced accuracy or weighted F1 of the expected counts of a uniform guess.

    For accuracy, `classes` may give each item's own number of options. No guess has an `r2` above that of the mean.
    """
    if metric in quantities.METRICS:
        return 0.0
    recall = float(np.mean(1 / np.asarray(classes)))
    if metric != "weighted_f1":
        return recall
    # A guess has a class's share as its precision, and 1 / classes as its recall.
    share = np.bincount(np.asarray(labels, int)) / np.size(labels)
    return float(share @ (2 * share * recall / (share + recall)))


def best_guess_value(labels: ArrayLike) -> float:
    """Return the highest weighted F1 of any guess that ignores the item. F1 can pay for a mix of answers."""
    share = np.sort(np.bincount(np.asarray(labels, int)) / np.size(labels))[::-1]
    while True:
        # Class shares p answered at rates q score the sum of 2p^2 q / (p + q), whose slopes are equal at these rates.
        rate = share**1.5 * (1 + share.sum()) / (share**1.5).sum() - share
        if rate[-1] > 0:
            return float((2 * share**2 * rate / (share + rate)).sum())
        share = share[:-1]  # the rarest class is not worth answering


def mean_estimate(
    values: ArrayLike, groups: ArrayLike, level: float = 0.95, *, bounds: Bounds | None = None
) -> Estimate:
    """Estimate the mean of [n] numbers.

    Give `bounds` where the numbers have a least and a greatest possible value, such as (-1, 1) for a difference of
    shares: only then does a sample with no spread get an interval of some width. Booleans have (0, 1).
    """
    values, grouped = np.asarray(values), Groups.of(groups)
    bounds = bounds or ((0.0, 1.0) if values.dtype == bool else None)
    return interval([tallies.mean(values, grouped)], np.ones(1), grouped, level, bounds)


def ratio_estimate(numerators: ArrayLike, denominators: ArrayLike, groups: ArrayLike, level: float = 0.95) -> Estimate:
    """Estimate the ratio of two sums of [n] numbers: NaN if the second is zero, and unbounded if it might be."""
    above, below, grouped = np.asarray(numerators, float), np.asarray(denominators, float), Groups.of(groups)
    if below.sum() == 0:
        return Estimate(nan)
    tally, base = tallies.ratio(above, below, grouped), mean_estimate(below, groups, level)
    if not (base.above(0) or base.below(0)):
        return Estimate(tally.value)
    return interval([tally], np.ones(1), grouped, level, None)


def _tally(
    metric: str, labels: ArrayLike, prediction: ArrayLike, groups: Groups, folds: NDArray | None
) -> Tally | None:
    """There is none where the metric is undefined: numbers that it needs do not vary, or no two classes meet."""
    if metric in quantities.METRICS:
        true, predicted = np.asarray(labels, float), np.asarray(prediction, float)
        varies = np.ptp(true) and (metric != "spearman" or np.ptp(predicted))
        return quantities.METRICS[metric](true, predicted, groups) if varies else None
    labels = np.asarray(labels, int)
    if metric != "auroc":
        return tallies.METRICS[metric](labels, np.asarray(prediction, int), groups)
    parts = [labels] if folds is None else [labels[folds == fold] for fold in np.unique(folds)]
    if all(len(np.unique(part)) < 2 for part in parts):
        return None
    return tallies.auroc(labels, np.asarray(prediction, float), groups, folds)
