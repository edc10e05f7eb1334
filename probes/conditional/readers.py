"""Ridge regressions from one view to the labels, for every pair of folds."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import ThreadpoolController

from probes.conditional.folds import FOLDS, Folds
from probes.conditional.stacks import non_negative
from probes.conditional.views import NARROW, View, telling

_TOWARDS_EVEN = 0.1
_MOST_THREADS = 8
_PENALTIES = (0.02, 0.2, 2.0, 20.0, 200.0)


def read(view: View, values: NDArray, folds: Folds, *, screened: bool = False) -> NDArray:
    """Score every case [pairs, cases, columns] with the reader that saw the labels of neither fold of the pair.

    The inner folds choose the penalty for each tested fold and, if `screened`, whether a few columns do better.
    """
    offered, errors, members = {}, {}, folds.fold == np.arange(FOLDS)[:, None]
    # The readers share each fold's products of the features, unless those of the cases are fewer.
    is_narrow = view.width <= len(values) * (FOLDS - 2) / FOLDS
    grams = [own.T @ own for own in map(view.features.__getitem__, members)] if is_narrow else []
    squares = members.astype(np.float32) @ view.features**2 if screened and view.width > NARROW else None
    for pair in {tuple(sorted(pair)) for pair in folds.pairs}:
        train, others = folds.training(*pair), [k for k in range(FOLDS) if k not in pair]
        centred = values - values[train].mean(axis=0)
        seen = centred * train[:, None]
        if is_narrow:
            scores = _ridges(view.features, np.sum([grams[k] for k in others], 0), view.features.T @ seen, train)
        else:
            basis = view.kernel[train]
            scores = _ridges(basis.T, basis.compress(train, axis=1), centred[train], train)
        if squares is not None:
            few = View.of(view.features[:, telling(view.features, seen, squares[others].sum(axis=0))]).features
            scores += _ridges(few, few[train].T @ few[train], few.T @ seen, train)
        for outer, inner in (pair, pair[::-1]):
            offered[outer, inner] = scores
            errors[outer, inner] = [((score - centred)[folds.fold == inner] ** 2).sum() for score in scores]
    best = [np.sum([errors[k, j] for j in range(FOLDS) if j != k], axis=0).argmin() for k in range(folds.tested)]
    return np.stack([offered[outer, inner][best[outer]] for outer, inner in folds.pairs])


def read_each(views: Iterable[View], values: NDArray, folds: Folds, *, screened: bool = False) -> list[NDArray]:
    """Read several views, one on each of BLAS's threads. Its own would gain next to nothing on systems this small."""
    blas = ThreadpoolController().select(user_api="blas")
    threads = max((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1), ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        return list(pool.map(partial(read, values=values, folds=folds, screened=screened), views))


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
    return cho_solve(
        cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False), right, check_finite=False
    )


def _ridges(basis: NDArray, matrix: NDArray, right: NDArray, train: NDArray) -> list[NDArray]:
    """Give the scores [cases, columns] under each penalty, from a system whose solution weighs the `basis`."""
    scores = basis @ np.hstack([solve(matrix, right, penalty) for penalty in _PENALTIES])
    return np.split(scores - scores[train].mean(axis=0), len(_PENALTIES), axis=1)
