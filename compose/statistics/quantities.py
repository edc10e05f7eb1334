"""The metrics of predicted numbers as tallies."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from compose.statistics import tallies
from compose.statistics.bootstrap import Groups, Tally


def r2(labels: NDArray, predictions: NDArray, groups: Groups) -> Tally:
    """Tally the share of the labels' variance that the predictions explain. The labels must vary."""
    deviations = (labels - labels.mean()) ** 2
    return tallies.ratio(deviations - (labels - predictions) ** 2, deviations, groups)


def spearman(labels: NDArray, predictions: NDArray, groups: Groups) -> Tally:
    """Tally the rank correlation, as the mean of each item's influence on it. Both sides must vary.

    An item acts through its own ranks and by moving those of the others, so no resample is ranked again.
    """
    even = np.full(len(labels), 1 / len(labels))
    ranks = [0.5 - _weight_above(values, even) for values in (labels, predictions)]
    u, v = (rank / rank.std() for rank in ranks)
    rho = float(np.mean(u * v))
    influence = u * v - rho * (u**2 + v**2) / 2
    influence += _weight_above(labels, even * (v - rho * u)) / ranks[0].std()
    influence += _weight_above(predictions, even * (u - rho * v)) / ranks[1].std()
    return tallies.mean(rho + influence - influence.mean(), groups)


METRICS: dict[str, Callable[[NDArray, NDArray, Groups], Tally]] = {"r2": r2, "spearman": spearman}


def _weight_above(values: NDArray, weights: NDArray) -> NDArray:
    """For each value, the sum of the weights of the values above it. An equal one counts half."""
    level = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(level, weights)
    return (totals.sum() - totals.cumsum() + totals / 2)[level]
