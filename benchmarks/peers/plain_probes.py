"""Linear probes with scikit-learn, with their controls and intervals. Each strength starts from the stronger one."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

STRENGTHS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)

_STUDY_TOLERANCE = 1e-4


def fit_path(x: Sequence[Any], y: NDArray, l2: Sequence[float], solver: str, tolerance: float) -> NDArray:
    """Fit x [layers, n, width]. The result is [layers, l2, width + 1]: the weights, and the bias last."""
    found = np.empty((len(x), len(l2), x[0].shape[1] + 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # convergence is judged by the objective
        for layer, features in enumerate(x):
            model = LogisticRegression(solver=solver, tol=tolerance, max_iter=10_000, warm_start=True)
            for place in np.argsort(l2)[::-1]:
                model.set_params(C=1 / (l2[place] * len(y))).fit(features, y)
                found[layer, place] = np.append(model.coef_[0], model.intercept_)
    return found


def objectives(x: NDArray, y: NDArray, l2: Sequence[float], found: NDArray) -> NDArray:
    """Compute the objective [layers, l2] in float64."""
    values = []
    for features, own in zip(x, found.astype(np.float64), strict=True):
        logits = own[:, :-1] @ features.T.astype(np.float64) + own[:, -1:]
        loss = np.logaddexp(0, np.where(y == 1, -logits, logits)).mean(axis=1)
        values.append(loss + np.array(l2) / 2 * np.square(own[:, :-1]).sum(axis=1))
    return np.array(values)


def standardised(x: NDArray, splits: NDArray) -> NDArray:
    train = x[splits == "train"]
    return (x - train.mean(axis=0)) / (train.std(axis=0) + 1e-3)


def fit_and_choose(x: Any, y: NDArray, splits: NDArray) -> tuple[NDArray, float]:
    """Predict the test items at the strength that is best on the validation items, and return that too."""
    [found] = fit_path([x[splits == "train"]], y[splits == "train"], STRENGTHS, "newton-cg", _STUDY_TOLERANCE)
    predicted = (x @ found[:, :-1].T + found[:, -1]).T > 0
    chosen = (predicted == y)[:, splits == "validation"].mean(axis=1).argmax()
    return predicted[chosen, splits == "test"], STRENGTHS[chosen]


def controls(x: NDArray, items: pd.DataFrame, strength: float) -> tuple[float, float]:
    """Compute a probe's accuracy on random labels for the groups, and the online code length of the true ones."""
    rng = np.random.default_rng(0)
    train = rng.permutation(np.flatnonzero(items["split"] == "train"))
    x, y, groups = x[train], items["label"].to_numpy()[train], pd.factorize(items["group"].to_numpy()[train])[0]

    def later_margins(labels: NDArray, n: int, stop: int) -> NDArray:
        if len(set(labels[:n])) < 2:
            return np.zeros(stop - n)
        [[found]] = fit_path([x[:n]], labels[:n], [strength * len(x) / n], "newton-cg", _STUDY_TOLERANCE)
        return (x[n:stop] @ found[:-1] + found[-1]) * (2 * labels[n:stop] - 1)

    control = later_margins(rng.integers(2, size=groups.max() + 1)[groups], len(x) * 4 // 5, len(x))
    ends = sorted({max(4, len(x) >> halved) for halved in range(11)})
    nats = sum(np.logaddexp(0, -later_margins(y, n, stop)).sum() for n, stop in pairwise(ends))
    return float((control > 0).mean()), ends[0] + nats / np.log(2)


def intervals(values: NDArray, groups: pd.Series) -> NDArray:
    """Bootstrap the mean of each row of [methods, items] over whole groups, for 95% intervals [2, methods]."""
    member = pd.get_dummies(groups).to_numpy(float)
    drawn = np.random.default_rng(0).multinomial(member.shape[1], np.full(member.shape[1], 1 / member.shape[1]), 2000)
    return np.percentile(values @ member @ drawn.T / (member.sum(axis=0) @ drawn.T), [2.5, 97.5], axis=1)
