"""Seeded splits and samples that keep related rows together."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

COMPARED_ITEMS = 2000
COMPARED_OPTIONS = 4
"""Of an item with more options, a verdict compares the right one with a seeded draw of the others."""

_MANY_GROUPS = 5000


def strata(items: pd.DataFrame) -> NDArray[np.int64]:
    """Return what the items' folds are stratified by. A place among many options, or one number, is too rare."""
    if items["label"].dtype == float:
        bins = np.clip(len(items) // 20, 1, 10)
        return ((items["label"].rank(method="min").to_numpy() - 1) * bins // len(items)).astype(np.int64)
    return items["n_options" if "n_options" in items else "label"].to_numpy()


def folds(labels: NDArray, groups: NDArray, seed: int) -> NDArray[np.int64]:
    """Assign each row to one of at most five folds, which keep groups whole and are stratified by label."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    if _MANY_GROUPS < len(first) < len(groups) and np.bincount(group).max() < len(groups) / 100:
        # Placing groups one by one takes minutes, and so many small ones even out by themselves.
        return folds(labels[first], np.arange(len(first)), seed)[group]
    fold = np.zeros(len(labels), dtype=np.int64)
    count = int(min(5, len(first), np.bincount(labels).max()))
    if count < 2:
        return fold
    if len(first) < len(groups):
        return np.unique(_folds_of_groups(labels, group, count, seed)[group], return_inverse=True)[1]
    from sklearn.model_selection import StratifiedKFold  # slow, and seldom needed

    with warnings.catch_warnings(action="ignore"):  # of a rare class, which the probe names if it matters
        for number, (_, held) in enumerate(
            StratifiedKFold(count, shuffle=True, random_state=seed).split(labels, labels)
        ):
            fold[held] = number
    return fold


def _folds_of_groups(labels: NDArray, group: NDArray, count: int, seed: int) -> NDArray[np.int64]:
    """Put each group, the most uneven first, into the fold that leaves the labels most evenly spread.

    These are the folds of scikit-learn's `StratifiedGroupKFold`, which takes seconds because it tries each in turn.
    """
    label, totals = np.unique(labels, return_inverse=True, return_counts=True)[1:]
    sizes = np.zeros((group.max() + 1, len(totals)))  # [groups, labels]
    np.add.at(sizes, (group, label), 1)
    order = np.random.RandomState(seed).permutation(len(sizes))
    held, into, fold = np.zeros((count, len(totals))), np.eye(count)[:, :, None], np.zeros(len(sizes), dtype=np.int64)
    for at in order[np.argsort(-sizes[order].std(axis=1), kind="stable")]:
        spread = ((held + into * sizes[at]) / totals).std(axis=1).mean(axis=1).tolist()
        rows, best = held.sum(axis=1).tolist(), 0
        for other in range(1, count):
            is_close = abs(spread[other] - spread[best]) <= 1e-8 + 1e-5 * spread[best]
            if spread[other] < spread[best] or (is_close and rows[other] < rows[best]):
                best = other
        fold[at] = best
        held[best] += sizes[at]
    return fold


def first_groups(labels: NDArray, groups: NDArray, rows: int, seed: int) -> Mask:
    """Choose whole groups in a seeded order, until they hold `rows` rows and as many of the labels as that allows."""
    chosen = np.zeros(len(labels), dtype=bool)
    wanted = min(rows, len(np.unique(labels)))
    order = np.random.default_rng(seed).permutation(len(labels))
    while not chosen.all():
        new = ~np.isin(labels, labels[chosen]) if len(np.unique(labels[chosen])) < wanted else None
        if new is None and chosen.sum() >= rows:
            break
        chosen |= groups == groups[order[(~chosen if new is None else new)[order].argmax()]]
    return chosen


def sample_units(units: NDArray, at_most: int, seed: int) -> Mask:
    """Choose at most `at_most` rows, taking all the rows of a unit or none."""
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    return np.isin(unit, order[sizes[order].cumsum() <= at_most])


def mixed_order(labels: NDArray, seed: int) -> NDArray[np.int64]:
    """Shuffle the rows into an order that takes one of every label before a second of any."""
    order = np.random.default_rng(seed).permutation(len(labels))
    turn = pd.Series(order).groupby(labels[order]).cumcount()
    return order[np.argsort(turn.to_numpy(), kind="stable")]


def comparison_costs(options: NDArray) -> NDArray:
    """Count how many items each stands for in a comparison: one for each wrong option, or one if it has none."""
    return options.clip(2, COMPARED_OPTIONS) - 1


def spread_sample(groups: NDArray, costs: NDArray, budget: int, seed: int, held_out: Mask | None = None) -> Mask:
    """Choose rows whose `costs` stay within the budget, taking one of every group before a second of any.

    Rows that are `held_out` get half of the budget, if they can fill it.
    """
    order = mixed_order(groups, seed)
    if held_out is not None:
        order = order[np.argsort(pd.Series(order).groupby(held_out[order]).cumcount().to_numpy(), kind="stable")]
    return np.isin(np.arange(len(groups)), order[costs[order].cumsum() <= budget])
