"""Baselines and outputs imitate the probe's score, which is a far less noisy target than the label.

A reader of the words that has few labels is weak, and a probe would then get credit for what the words hold. The
imitation recovers that. It is a Gaussian process, and each case is predicted from the scores of other groups only.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_lapack_funcs
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.extmath import randomized_svd

from probes.conditional.folds import Folds
from probes.conditional.readers import solve
from probes.conditional.targets import MANY_CLASSES, RidgeTarget
from probes.conditional.views import NARROW, View, curved_kernels, telling

_CASES_TO_WEIGH = 500
_COLUMNS_TO_WEIGH = 8
_STEPS = 6
_LEAST_NOISE = 2e-3
_JITTER = 1e-5
_LEAF, _LEAVES, _ROUNDS = 5, 24, 3


def imitations(
    probe: NDArray, views: Sequence[View], arrays: Sequence[NDArray], target: RidgeTarget, groups: NDArray, folds: Folds
) -> Iterator[list[NDArray]]:
    """Yield predictions [pairs, cases, columns] of the probe's scores: from nearly all other groups, then from half.

    Args:
        probe: [pairs, cases, columns].
        views: What imitates it.
        arrays: Those of the views that were given as arrays [rows, width], which are also read in curved ways.
        target: What the cases are.
        groups: [cases].
        folds: The folds that `probe` was read with.
    """
    scores, features = np.hstack(list(probe)), np.hstack([view.features for view in views])
    kernels = [view.kernel for view in views] + curved_kernels(arrays, target)
    kernels += [(groups[:, None] == groups).astype(np.float32), np.eye(len(groups), dtype=np.float32)]
    weights = _weights(scores, kernels, np.lexsort((groups, folds.block))[-_CASES_TO_WEIGH:])
    inverse = _inverse(_weighted_sum(weights, kernels) + 1)
    of_wide = _weighted_sum(weights[: len(views)] * [view.width > NARROW for view in views], kernels)
    trains = [folds.training(*pair) for pair in folds.pairs]
    squares, seen = np.einsum("ij,ij->j", features, features), probe * np.array(trains)[..., None]
    few = [features[:, telling(features, score, squares)] for score in seen]
    narrow, count = [rows for rows in arrays if rows.shape[1] <= NARROW], scores.shape[1]
    narrow += list(map(np.sign, narrow))
    for blocks, share in ((folds.block, 1), (folds.block % 2, 2)):
        missed, summed = _left_out(inverse, of_wide, np.hstack([scores, *few]), blocks)
        parts = missed[:, :count], missed[:, count:], summed[:, :count]
        own, of_few, wide = (np.split(part, len(probe), axis=1) for part in parts)
        smooth, stepped = list(map(_with_few, probe, own, of_few, trains)), []
        for score, columns, guess, train in zip(probe, few, wide, trains, strict=True):
            given = [*narrow, target.rows(columns), target.rows(_most_varied(guess))]
            stepped.append(_by_tree(score, given, target, train & (target.owners % share == 0)))
        yield [probe - np.stack(own), np.stack(smooth), np.stack(stepped)]


def _weighted_sum(weights: NDArray, kernels: Sequence[NDArray]) -> NDArray:
    total = np.zeros_like(kernels[0])
    for weight, kernel in zip(weights, kernels, strict=False):
        total += weight * kernel
    return total


def _weights(scores: NDArray, kernels: Sequence[NDArray], some: NDArray) -> NDArray:
    """Weigh the kernels, of which the last is noise, by marginal likelihood on `some` cases (MacKay's updates)."""
    values = scores[some][:, np.linspace(0, scores.shape[1] - 1, _COLUMNS_TO_WEIGH).astype(int)]
    values = values / (values.std() + np.float32(1e-12))
    small = np.stack([kernel[np.ix_(some, some)] for kernel in kernels])
    weights = np.full(len(kernels), 1 / len(kernels), np.float32)
    for _ in range(_STEPS):
        inverse = _inverse(np.tensordot(weights, small, 1) + 1)
        solved = inverse @ values
        fit, room = (np.tensordot(small, one, 2) for one in (solved @ solved.T / values.shape[1], inverse))
        weights *= (fit.clip(min=0) / room.clip(min=1e-6)).clip(max=10)
        weights[-1] = max(weights[-1], _LEAST_NOISE * max(1, weights.sum()))
    return weights


def _inverse(matrix: NDArray) -> NDArray:
    factorise, invert = get_lapack_funcs(("potrf", "potri"), (matrix,))
    factor, failed = factorise(matrix)
    if failed:  # rounding in single precision
        return _inverse(matrix + 1e-2 * np.diag(matrix.diagonal()))
    upper = invert(factor, overwrite_c=True)[0]
    return upper + upper.T - np.diag(upper.diagonal())


def _left_out(inverse: NDArray, part: NDArray, values: NDArray, blocks: NDArray) -> tuple[NDArray, NDArray]:
    """Predict each block's values [cases, columns] from the others'. Give the errors, and one kernel's `part`."""
    errors = inverse @ values
    share = part @ errors
    for block in (np.flatnonzero(blocks == number) for number in np.unique(blocks)):
        errors[block] = solve(inverse[np.ix_(block, block)], errors[block], _JITTER)
        share[block] -= part[block] @ (inverse[block].T @ errors[block])
    return errors, share


def _with_few(score: NDArray, missed: NDArray, few_missed: NDArray, train: NDArray) -> NDArray:
    """Predict as if a few columns had no penalty."""
    seen = few_missed[train].astype(float)
    weights = solve(seen.T @ seen, seen.T @ missed[train], 1e-2 * np.sum(seen**2, axis=0).mean() + 1e-12)
    return score - missed + few_missed @ weights.astype(np.float32)


def _by_tree(score: NDArray, given: Sequence[NDArray], target: RidgeTarget, train: NDArray) -> NDArray:
    """Follow a score that has steps, as where the states hold the sign of an output."""
    x, wanted = np.hstack(given).astype(np.float32), target.rows(score)
    seen, predicted = np.isin(target.row_owners, target.owners[train]), np.zeros_like(wanted)
    # Of options, only the differences are known. What an item's options share is filled in from the last round.
    for _ in range(1 if target.options is None else _ROUNDS):
        filled = wanted + predicted - target.rows(target.cases(predicted))
        tree = DecisionTreeRegressor(min_samples_leaf=_LEAF, max_leaf_nodes=_LEAVES, random_state=0)
        leaves = tree.fit(x[seen], _main_axes(filled[seen]), check_input=False).apply(x, check_input=False)
        members = np.arange(tree.tree_.node_count)[:, None] == leaves[seen]
        predicted = (members @ filled[seen].astype(float) / members.sum(axis=1, keepdims=True).clip(min=1))[leaves]
    return target.cases(predicted).astype(np.float32)


def _most_varied(scores: NDArray) -> NDArray:
    """Keep more classes than a tree has splits: those whose scores vary most."""
    return scores[:, np.sort(np.argsort(-scores.var(axis=0))[:MANY_CLASSES])]


def _main_axes(scores: NDArray) -> NDArray:
    """Sum up many classes' scores for choosing a tree's splits, in as many axes as its leaves could span."""
    if scores.shape[1] <= MANY_CLASSES:
        return scores
    axes, lengths, _ = randomized_svd(scores - scores.mean(axis=0), _LEAVES, n_iter=2, random_state=0)
    return axes * lengths
