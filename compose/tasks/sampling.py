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
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold  # slow, and seldom needed

    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    if _MANY_GROUPS < len(first) < len(groups) and np.bincount(group).max() < len(groups) / 100:
        # Placing groups one by one takes minutes, and so many small ones even out by themselves.
        return folds(labels[first], np.arange(len(first)), seed)[group]
    fold = np.zeros(len(labels), dtype=np.int64)
    count = int(min(5, len(first), np.bincount(labels).max()))
    if count < 2:
        return fold
    grouped = len(first) < len(groups)
    splitter = (StratifiedGroupKFold if grouped else StratifiedKFold)(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of a rare class, which the probe names if it matters
        for number, (_, held) in enumerate(splitter.split(labels, labels, groups if grouped else None)):
            fold[held] = number
    return np.unique(fold, return_inverse=True)[1]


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
