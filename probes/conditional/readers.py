"""Ridge regressions from one view to the labels, for every pair of folds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from probes.conditional.folds import FOLDS, Folds
from probes.conditional.stacks import non_negative
from probes.conditional.views import NARROW, View, telling

_TOWARDS_EVEN = 0.1
_PENALTIES = (0.02, 0.2, 2.0, 20.0, 200.0)


def read(view: View, values: NDArray, folds: Folds, *, screened: bool = False) -> NDArray:
    """Score every case [pairs, cases, columns] with the reader that saw the labels of neither fold of the pair.

    The inner folds choose the penalty for each tested fold and, if `screened`, whether a few columns do better.
    """
    offered, errors = {}, {}
    for pair in {tuple(sorted(pair)) for pair in folds.pairs}:
        train = folds.training(*pair)
        centred = values - values[train].mean(axis=0)
        scores = _ridges(view, centred[train], train)
        if screened and view.width > NARROW:
            scores += _ridges(
                View.of(view.features[:, telling(view.features[train], centred[train])]), centred[train], train
            )
        for outer, inner in (pair, pair[::-1]):
            offered[outer, inner] = scores
            errors[outer, inner] = [((score - centred)[folds.fold == inner] ** 2).sum() for score in scores]
    best = [np.sum([errors[k, j] for j in range(FOLDS) if j != k], axis=0).argmin() for k in range(folds.tested)]
    return np.stack([offered[outer, inner][best[outer]] for outer, inner in folds.pairs])


def averaged(scores: Sequence[NDArray], values: NDArray, folds: Folds) -> NDArray:
    """Average the layers' scores [pairs, cases, columns], with more weight on those that do better on the inner folds.

    No layer is chosen: between two good ones, rounding would decide.
    """
    unseen, weights = np.stack(list(map(folds.unseen, scores)), axis=-1), []
    for outer in range(folds.tested):
        inner = folds.fold != outer
        x, y = (
            unseen[outer, inner].reshape(-1, len(scores)).astype(float),
            (values[inner] - values[inner].mean(axis=0)).ravel(),
        )
        products = x.T @ x
        found = (
            non_negative(products + (_TOWARDS_EVEN * products.diagonal().max() + 1e-9) * np.eye(len(scores)), x.T @ y)
            + 1e-6
        )
        weights.append(found / found.sum())
    by_pair = np.array(weights, np.float32)[[outer for outer, _ in folds.pairs]]
    return np.einsum("pl,lpnc->pnc", by_pair, np.stack(scores))


def solve(matrix: NDArray, right: NDArray, penalty: float = 0.0) -> NDArray:
    """Solve a positive semi-definite system, with a penalty on its diagonal."""
    penalised = matrix.copy()
    penalised.flat[:: len(matrix) + 1] += penalty
    return cho_solve(cho_factor(penalised.T, overwrite_a=True, check_finite=False), right, check_finite=False)


def _ridges(view: View, values: NDArray, train: NDArray) -> list[NDArray]:
    """Give the scores [cases, columns] under each penalty, from the smaller of the two equal systems."""
    if view.width > len(values):
        basis = view.kernel[train].T
        matrix, right = basis[train], values
    else:
        basis, seen = view.features, view.features[train]
        matrix, right = seen.T @ seen, seen.T @ values
    scores = [basis @ solve(matrix, right, penalty) for penalty in _PENALTIES]
    return [score - score[train].mean(axis=0) for score in scores]
