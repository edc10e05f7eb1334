"""A small classifier on the model's log-probabilities of an item's own tokens. It never sees which tokens they are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from probes.items import Fold, Items
from probes.solver import STRENGTHS, Centred, scaling

METHOD = "token_probabilities"

_PLACES = 12
_LOWEST = 4
_SUMMARY = 8
"""The first features are the sum, the mean, the minimum, the count and the last four log-probabilities."""
_ROUNDING = 1e-3
_FLOOR = -100.0


def token_probability_predictions(items: Items, rows: Sequence[NDArray]) -> pd.DataFrame:
    """Fit the classifier on each fold, and return a row for each of its validation and test items."""
    x = torch.from_numpy(features(rows, items.rows_each))
    tables = [items.held_out(fold, _logits(items, fold, x)) for fold in items.folds]
    return pd.concat(tables).sort_index(kind="stable").assign(method=METHOD)


def features(rows: Sequence[NDArray], rows_each: int) -> NDArray[np.float32]:
    """Describe each row's log-probabilities by a few dozen numbers: [rows, features]."""
    rows = [np.maximum(row, _FLOOR) for row in rows]
    x = np.array([_describe(row) for row in rows], np.float32)
    if rows_each == 1:
        return x
    parted = [_where_they_part(rows[start : start + rows_each]) for start in range(0, len(rows), rows_each)]
    by_item = np.concatenate([x.reshape(len(parted), rows_each, -1), parted], axis=2, dtype=np.float32)
    # Only an item's candidates compete, and items differ far more than their candidates do.
    return (by_item - by_item.mean(axis=1, keepdims=True)).reshape(len(x), -1)


def _describe(row: NDArray) -> NDArray:
    row, count = row if len(row) else np.zeros(1), len(row)
    last, first, ordered = _first(row[::-1], _PLACES), _first(row, _PLACES), np.sort(row)
    by_place = np.concatenate([last, first, _first(ordered, _LOWEST), ordered[-1:]])
    summary = [row.sum(), row.mean(), ordered[0], count]
    spread = [row.std(), ordered[len(row) // 2], row.argmin() / len(row), np.exp(row).mean()]
    # The logarithm tells a probability of 0.9 from one of 0.999, which are nearly the same in nats.
    return np.concatenate([summary, by_place, spread, np.log(_ROUNDING + np.abs(by_place))])


def _where_they_part(candidates: Sequence[NDArray]) -> NDArray:
    """Take each candidate's log-probabilities from the first token at which those of an item's candidates differ."""
    shortest = min(map(len, candidates))
    differ = np.ptp([row[:shortest] for row in candidates], axis=0) > _ROUNDING
    start = int(np.append(differ, True).argmax())
    return np.array([_first(row[start:], _LOWEST) for row in candidates])


def _first(values: NDArray, count: int) -> NDArray:
    return np.concatenate([values[:count], np.zeros(max(0, count - len(values)))])


def _logits(items: Items, fold: Fold, x: Tensor) -> Tensor:
    """Validation items choose the strength, and between all the features and the summary, which needs fewer items."""
    train, y = items.rows(fold.train), items.targets(items.labels[fold.train])
    mean, inverse_std = scaling(x[train])
    x, offered = (x - mean) * inverse_std, []
    for part in (x[:, :_SUMMARY], x):
        fit = Centred.of(part[train][None]).solve(y, STRENGTHS)
        weight, bias = fit.weight[0].view(len(STRENGTHS), -1, part.shape[1]), fit.bias[0].view(len(STRENGTHS), 1, -1)
        logits = part[items.rows(fold.held_out)] @ weight.mT + bias
        offered += list(torch.nn.functional.pad(logits, (1, 0)) if logits.shape[2] == 1 else logits)
    return items.chosen(fold, offered)
