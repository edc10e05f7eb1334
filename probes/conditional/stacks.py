"""A stack combines readers' scores into a code for the labels. Its weights are not negative."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import log_softmax

from probes.conditional.folds import Folds
from probes.conditional.targets import Target

_DOUBT = 0.01
"""So much of a blind guess is mixed into every code, or one confident mistake could decide the mean."""
_BIASED_CLASSES = 8
_FREE = 1e-2
_STEPS = 30
_TAILS = 4


def stacked(scores: Sequence[NDArray], target: Target, folds: Folds) -> tuple[NDArray, NDArray]:
    """Code each tested label under the other folds' stack of scores [tested, cases, columns].

    The results [items] are its bits, and whether it is the stack's first guess, which is NaN for a number.
    """
    nats, right = np.full((2, len(target.labels)), np.nan)
    for outer, fit, test in folds.stacks:
        x = np.stack([target.logits(score[outer]) for score in scores], axis=2).astype(float)
        x /= np.sqrt((x[fit] ** 2).mean(axis=(0, 1))).clip(min=1e-12)
        if target.is_number:
            nats[test] = _of_numbers(x, target, fit, test)
            continue
        p, labels, options = _of_classes(x, target, fit, test), target.labels[test], target.offered[test].sum(axis=1)
        nats[test] = -np.log((1 - _DOUBT) * p[np.arange(len(p)), labels] + _DOUBT / options)
        right[test] = p.argmax(axis=1) == labels
    return nats / np.log(2), right


def _of_numbers(x: NDArray, target: Target, fit: NDArray, test: NDArray) -> NDArray:
    """Code the error of a linear stack under Student's t, whose tails forgive an outlier."""
    x, y = x[:, 0] - x[fit, 0].mean(axis=0), target.labels - target.labels[fit].mean()
    errors = y - x @ non_negative(x[fit].T @ x[fit] + np.eye(x.shape[1]), x[fit].T @ y[fit])
    scale = np.sqrt(np.mean(errors[fit] ** 2))
    for _ in range(_STEPS):
        squares = errors[fit] ** 2 + _DOUBT
        scale = np.sqrt(np.mean(squares * (_TAILS + 1) / (_TAILS + squares / (scale**2 + 1e-12))))
    return -stats.t.logpdf(errors[test], _TAILS, scale=scale)


def _of_classes(x: NDArray, target: Target, fit: NDArray, test: NDArray) -> NDArray:
    """Give the probabilities [tested items, classes] of a logistic stack."""
    offered, labels, penalties = target.offered, target.labels, np.ones(x.shape[2])
    prior = np.where(offered, 0, -np.inf)
    if target.options is None:
        counts = np.bincount(labels[fit], minlength=offered.shape[1])
        prior = prior + np.log(counts + 0.5)
        biases = np.eye(len(counts))[:, np.argsort(-counts, kind="stable")[: min(_BIASED_CLASSES, len(counts) - 1)]]
        x = np.dstack([x, np.broadcast_to(np.hstack([biases, -biases]), (*offered.shape, 2 * biases.shape[1]))])
        penalties = np.append(penalties, np.full(2 * biases.shape[1], _FREE))
    weights = _softmax_weights(x[fit], prior[fit], labels[fit], penalties)
    return np.exp(log_softmax(prior[test] + x[test] @ weights, axis=1))


def _softmax_weights(x: NDArray, prior: NDArray, labels: NDArray, penalties: NDArray) -> NDArray:
    """Fit a weight for each column of [items, classes, columns], by Newton's method."""
    right, flat = (np.arange(len(x)), labels), x.reshape(-1, x.shape[2])

    def judged(weights: NDArray) -> tuple[float, NDArray]:
        logs = log_softmax(prior + (flat @ weights).reshape(prior.shape), axis=1)
        return penalties @ weights**2 / 2 - logs[right].sum(), np.exp(logs)

    weights = np.zeros(x.shape[2])
    loss, p = judged(weights)
    for _ in range(_STEPS):
        expected = (p[:, None] @ x)[:, 0]
        curvature = (flat.T * p.ravel()) @ flat - expected.T @ expected + np.diag(penalties)
        slope = (expected - x[right]).sum(axis=0) + penalties * weights
        step, before = non_negative(curvature, curvature @ weights - slope) - weights, loss
        while (found := judged(weights + step))[0] > before + 1e-9:
            step /= 2
        weights, (loss, p) = weights + step, found
        if before - loss < 1e-2:
            break
    return weights


def non_negative(curvature: NDArray, pull: NDArray) -> NDArray:
    """Minimise w'·curvature·w / 2 - pull'·w over w ≥ 0."""
    lower = np.linalg.cholesky(curvature)
    return nnls(lower.T, solve_triangular(lower, pull, lower=True, check_finite=False), maxiter=50 * len(pull))[0]
