"""Each metric as a function of sums over groups."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from compose.statistics.bootstrap import Groups, Tally


def ratio(numerators: NDArray, denominators: NDArray, groups: Groups) -> Tally:
    """Tally the sum of the [n] numerators over the sum of the [n] denominators."""
    overall = numerators.sum() / denominators.sum()
    return Tally(
        np.hstack([groups.sums(numerators), groups.sums(denominators)]),
        lambda totals: _divide(totals[..., 0], totals[..., 1], overall),
        np.full(len(numerators), 1 / len(numerators)),
        (numerators - overall * denominators) / denominators.mean(),
    )


def mean(values: NDArray, groups: Groups) -> Tally:
    """Tally the mean of [n] numbers."""
    return ratio(values.astype(float), np.ones(len(values)), groups)


def accuracy(labels: NDArray, predictions: NDArray, groups: Groups) -> Tally:
    """Tally the share of the predictions that equal their labels."""
    return mean(predictions == labels, groups)


def balanced_accuracy(labels: NDArray, predictions: NDArray, groups: Groups) -> Tally:
    """Tally the mean recall of the classes that occur."""
    return _mean_of_means(predictions == labels, np.unique(labels, return_inverse=True)[1], groups)


def weighted_f1(labels: NDArray, predictions: NDArray, groups: Groups) -> Tally:
    """Tally each class's F1, weighted by its number of items. A negative prediction names no class."""
    classes = int(max(labels.max(), predictions.max())) + 1
    sums = [
        groups.sums(predictions == labels, labels, classes),
        groups.sums(np.ones(len(labels)), labels, classes),
        groups.sums(predictions >= 0, predictions.clip(0), classes),
    ]

    def score(totals: NDArray) -> NDArray:
        right, true, predicted = np.split(totals, 3, axis=-1)
        return (true * _divide(2 * right, true + predicted, 0.0)).sum(axis=-1) / true.sum(axis=-1)

    # The derivatives of a class's term by its three counts say what each item adds to the score.
    right, true, predicted = (part.sum(axis=0) for part in sums)
    scale = _divide(2.0, true + predicted, 0.0)
    adds = (predictions == labels) * (true * scale)[labels] + (right * predicted * scale**2 / 2)[labels]
    adds -= (predictions >= 0) * (right * true * scale**2 / 2)[predictions]
    return Tally(np.hstack(sums), score, np.full(len(labels), 1 / len(labels)), adds - adds.mean())


def auroc(labels: NDArray, logits: NDArray, groups: Groups, folds: NDArray | None = None) -> Tally:
    """Tally the mean AUROC of each class that occurs against the rest. Two classes must occur.

    The area is the mean placement of either side: the share of the other side that an item is rightly ordered
    with. To first order, a resample moves the area by the sum of the moves of those two means (DeLong et al.,
    1988), so nothing is ranked again.

    With `folds`, whose logits may be on different scales, an item is ordered only with those of its own fold.
    Predicted classes [n] in place of logits give a curve with one corner, whose area is their balanced accuracy.
    """
    if logits.ndim == 1:
        return balanced_accuracy(labels, logits, groups)
    present = np.unique(labels)
    sides, margins = [], logits - _of_the_others(logits)
    for label in present[-1:] if logits.shape[1] == 2 else present:  # two columns have the same area
        margin, positive = margins[:, label], labels == label
        placement = _placements(margin, positive, np.zeros(len(labels)) if folds is None else folds)
        sides.append(_mean_of_means(placement, positive.astype(int), groups))
    area = np.mean([side.value for side in sides])

    def score(totals: NDArray) -> NDArray:
        parts = np.split(totals, len(sides), axis=-1)
        return 2 * np.mean([side.score(part) for side, part in zip(sides, parts, strict=True)], axis=0) - area

    shares = np.mean([side.shares for side in sides], axis=0)
    adds = 2 * np.mean([side.shares * side.residuals for side in sides], axis=0)
    return Tally(np.hstack([side.sums for side in sides]), score, shares, adds / shares)


METRICS: dict[str, Callable[[NDArray, NDArray, Groups], Tally]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "weighted_f1": weighted_f1,
    "auroc": auroc,
}


def _of_the_others(logits: NDArray) -> NDArray:
    """For each of [n, classes], the log-sum-exp of its row's other logits."""
    padded = np.pad(logits, ((0, 0), (1, 1)), constant_values=-np.inf)
    before, after = np.logaddexp.accumulate(padded, axis=1), np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1]
    return np.logaddexp(before[:, :-2], after[:, 2:])


def _mean_of_means(values: NDArray, stratum: NDArray, groups: Groups) -> Tally:
    """The mean within each stratum (0, 1, ..., none empty), averaged. One that a resample lacks keeps its mean."""
    sizes = np.bincount(stratum)
    means = np.bincount(stratum, values) / sizes
    return Tally(
        np.hstack([groups.sums(terms, stratum, len(sizes)) for terms in (values, np.ones(len(values)))]),
        lambda totals: _divide(totals[..., : len(sizes)], totals[..., len(sizes) :], means).mean(axis=-1),
        1 / (len(sizes) * sizes[stratum]),
        values - means[stratum],
    )


def _placements(margin: NDArray, positive: NDArray, folds: NDArray) -> NDArray:
    """For each item, the share of its fold's other side that it is rightly ordered with."""
    placement = np.full(len(margin), np.nan)
    for fold in np.intersect1d(folds[positive], folds[~positive]):
        above, below = positive & (folds == fold), ~positive & (folds == fold)
        placement[above] = _share_below(margin[above], margin[below])
        placement[below] = 1 - _share_below(margin[below], margin[above])
    # A fold of one class has no pairs. Its items get their side's mean, and the others stand in for their spread.
    for side in (positive, ~positive):
        if 0 < (placed := np.isfinite(placement[side]).mean()) < 1:
            mean = np.nanmean(placement[side])
            placement[side] = mean + np.nan_to_num(placement[side] - mean) / placed
    return placement


def _share_below(values: NDArray, others: NDArray) -> NDArray:
    """For each value, the share of `others` below it. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / (2 * len(others))


def _divide(above: NDArray | float, below: NDArray, otherwise: NDArray | float) -> NDArray:
    return np.where(below == 0, otherwise, above / np.where(below == 0, 1, below))
