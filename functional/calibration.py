"""One bias per class, which takes a model's liking for an answer out of its log-probabilities.

With two classes every threshold is tried. With more, the classes take turns, which may end at a local optimum.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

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
    needed = needed[order]
    reached = _as_items_switch(metric, labels[order], others.argmax(axis=1)[order], label, len(biases))
    beyond = 2 * (np.ptp(needed) or 1.0)
    edges = np.concatenate([[needed[0] - beyond], needed, [needed[-1] + beyond]])
    reached[edges[:-1] == edges[1:]] = -np.inf  # no bias parts two items with equal margins
    best = np.flatnonzero(np.isclose(reached, reached.max(), rtol=0, atol=1e-12))
    cut = best[len(best) // 2]
    return float(edges[cut : cut + 2].mean()), round(float(reached[cut]), 12)


def _as_items_switch(metric: str, labels: Ints, before: Ints, to: int, classes: int) -> Floats:
    """The metric [n + 1] as the items, one by one, leave their predictions `before` for the class `to`.

    It is a sum of a term for each class, and a switch changes only two of those.
    """
    true = np.bincount(labels, minlength=classes)

    def term(of: Ints | int, right: NDArray, predicted: NDArray) -> Floats:
        if metric == "weighted_f1":
            return true[of] * 2 * right / np.maximum(true[of] + predicted, 1) / len(labels)
        recalls = np.maximum(true[of], 1) * np.count_nonzero(true)  # answers have balanced accuracy as their AUROC
        return right / {"accuracy": len(labels), "balanced_accuracy": recalls, "auroc": recalls}[metric]

    was_right = (before == labels).astype(int)
    right, predicted = np.bincount(before, was_right, classes), np.bincount(before, minlength=classes)
    left_right = right[before] - _running(was_right, before)
    left = predicted[before] - _running(np.ones_like(before), before)
    lost = term(before, left_right + was_right, left + 1) - term(before, left_right, left)
    gained = term(to, (labels == to).cumsum(), np.arange(1, len(labels) + 1))
    return term(np.arange(classes), right, predicted).sum() + np.append(0, gained - lost.cumsum())


def _running(values: Ints, kinds: Ints) -> Ints:
    """Each item's value plus those of the earlier items of its kind."""
    order = np.argsort(kinds, kind="stable")
    totals, sums = np.append(0, values[order].cumsum()), np.empty_like(values)
    sums[order] = totals[1:] - totals[kinds[order].searchsorted(kinds[order])]
    return sums
