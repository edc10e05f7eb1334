"""One bias per class, which takes a model's liking for an answer out of its log-probabilities.

With two classes every threshold is tried. With more, the classes take turns, which may end at a local optimum.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from compose.statistics.bootstrap import Groups
from compose.statistics.tallies import METRICS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def fit_biases(scores: ArrayLike, labels: ArrayLike, metric: str = "accuracy") -> Floats:
    """Fit the [classes] biases to add to [n, classes] scores, so that their argmax does best in `metric`.

    The metric itself is maximised. A likelihood would read the margins as log-odds, and so answer the
    commonest class throughout when they are tiny, however well they rank the items. Each step moves one
    bias to its exact optimum, which settles two classes; more take turns until none gains. The first bias is 0.
    """
    values, gold = np.asarray(scores, dtype=np.float64), np.asarray(labels, dtype=np.int64)
    # Start where the typical items of the classes balance: single moves can stall far from there.
    centred = values - values.mean(axis=1, keepdims=True)
    biases = -np.mean([np.median(centred[gold == label], axis=0) for label in np.unique(gold)], axis=0)
    before, reached = -np.inf, -1.0
    while reached > before:
        before = reached
        for label in range(len(biases)):
            biases[label], reached = _best_bias(values, gold, biases, label, metric)
    return biases - biases[0]


def cross_fitted_biases(scores: ArrayLike, labels: ArrayLike, folds: ArrayLike, metric: str = "accuracy") -> Floats:
    """Fit biases for each item on the items of the other folds. The result is [n, classes]."""
    values, gold, fold = np.asarray(scores, dtype=np.float64), np.asarray(labels), np.asarray(folds)
    biases = np.empty_like(values)
    for held in np.unique(fold):
        biases[fold == held] = fit_biases(values[fold != held], gold[fold != held], metric)
    return biases


def sample_order(labels: ArrayLike, groups: ArrayLike, seed: int) -> Ints:
    """Put the items in a seeded order whose every beginning is a miniature of the whole.

    It opens with one item of each label. From there on each label has its share, and each group its share
    of the label. A larger sample therefore holds every smaller one.
    """
    random = np.random.default_rng(seed)
    label, group = (np.unique(np.asarray(values), return_inverse=True)[1] for values in (labels, groups))
    cell = np.unique(label * len(group) + group, return_inverse=True)[1]
    offset = random.random(len(cell))[cell]
    through_cell = (_ranks(cell, random.random(len(cell))) + offset) / np.bincount(cell)[cell]
    through_label = _ranks(label, through_cell) / np.bincount(label)[label]
    return np.lexsort((label, through_label))


def _ranks(kinds: Ints, keys: Floats) -> Floats:
    """Each item's place, by its key, among the items of its kind."""
    return pd.Series(keys).groupby(kinds).rank(method="first").to_numpy() - 1


def _best_bias(scores: Floats, labels: Ints, biases: Floats, label: int, metric: str) -> tuple[float, float]:
    """The best bias for one class while the others stay, and the metric that it reaches."""
    others = np.where(np.arange(len(biases)) == label, -np.inf, scores + biases)
    needed = others.max(axis=1) - scores[:, label]
    order = np.argsort(needed, kind="stable")
    needed, n = needed[order], len(order)
    # As the bias grows, the items switch to this class in this order. Each is tallied before and after its switch.
    predictions = np.append(others.argmax(axis=1)[order], np.full(n, label))
    tally = METRICS[metric](np.tile(labels[order], 2), predictions, Groups(np.arange(2 * n), 2 * n, 2 * n))
    before, after = np.split(tally.sums, 2)
    reached = tally.score(np.vstack([before.sum(axis=0), after - before]).cumsum(axis=0))
    beyond = 2 * (np.ptp(needed) or 1.0)
    edges = np.concatenate([[needed[0] - beyond], needed, [needed[-1] + beyond]])
    reached[edges[:-1] == edges[1:]] = -np.inf  # no bias parts two items with equal margins
    best = np.flatnonzero(np.isclose(reached, reached.max(), rtol=0, atol=1e-12))
    cut = best[len(best) // 2]
    return float(edges[cut : cut + 2].mean()), round(float(reached[cut]), 12)
