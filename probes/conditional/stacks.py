"""A stack combines readers' scores into a code for the labels. Its weights are not negative."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn.preprocessing import normalize

from probes.conditional.folds import Folds
from probes.conditional.targets import MANY_CLASSES, RidgeTarget

_DOUBT = 0.01
"""So much of a blind guess is mixed into every code, or one confident mistake could decide the mean."""
_BIASED_CLASSES = 8
_FREE = 1e-2
_STEPS = 30
_TAILS = 4
_DRAWN = 48


def stacked(scores: Sequence[NDArray], target: RidgeTarget, folds: Folds) -> tuple[NDArray, NDArray]:
    """Code each tested label under the other folds' stack of scores [tested, cases, columns].

    The results [items] are its bits, and whether it is the stack's first guess, which is NaN for a number.
    """
    nats, right = np.full((2, len(target.labels)), np.nan)
    for outer, fit, test in folds.stacks:
        logits = [target.logits(score[outer]) for score in scores]
        if target.is_number:
            nats[test] = _of_numbers(np.hstack(logits).astype(float), target, fit, test)
            continue
        p = _of_classes(logits, target, fit, test)
        labels, options = target.labels[test], target.offered[test].sum(axis=1)
        nats[test] = -np.log((1 - _DOUBT) * p[np.arange(len(p)), labels] + _DOUBT / options)
        right[test] = p.argmax(axis=1) == labels
    return nats / np.log(2), right


def _of_numbers(x: NDArray, target: RidgeTarget, fit: NDArray, test: NDArray) -> NDArray:
    """Code the error of a linear stack under Student's t, whose tails forgive an outlier."""
    x /= np.sqrt((x[fit] ** 2).mean(axis=0)).clip(min=1e-12)
    x, y = x - x[fit].mean(axis=0), target.labels - target.labels[fit].mean()
    errors = y - x @ non_negative(x[fit].T @ x[fit] + np.eye(x.shape[1]), x[fit].T @ y[fit])
    scale = np.sqrt(np.mean(errors[fit] ** 2))
    for _ in range(_STEPS):
        squares = errors[fit] ** 2 + _DOUBT
        scale = np.sqrt(np.mean(squares * (_TAILS + 1) / (_TAILS + squares / (scale**2 + 1e-12))))
    return -stats.t.logpdf(errors[test], _TAILS, scale=scale)


def _of_classes(logits: Sequence[NDArray], target: RidgeTarget, fit: NDArray, test: NDArray) -> NDArray:
    """Give the probabilities [tested items, classes] of a logistic stack of logits [items, classes]."""
    prior, labels = np.where(target.offered, 0, -np.inf), target.labels[fit]
    biases = np.zeros((0, prior.shape[1]))
    if target.options is None:
        counts = np.bincount(labels, minlength=prior.shape[1])
        prior = prior + np.log(counts + 0.5)
        commonest = np.eye(len(counts))[np.argsort(-counts, kind="stable")[: min(_BIASED_CLASSES, len(counts) - 1)]]
        biases = np.vstack([commonest, -commonest])
    x = np.stack([one[fit] for one in logits], dtype=np.float32 if prior.shape[1] > MANY_CLASSES else float)
    scales = np.sqrt([np.vdot(one, one) / one.size for one in x]).clip(min=1e-12)
    x /= scales[:, None, None]
    weights, of_biases = np.split(_softmax_weights(x, biases, prior[fit], labels), [len(x)])
    summed = sum(weight * one[test] for weight, one in zip(weights / scales, logits, strict=True))
    return softmax(prior[test] + summed + of_biases @ biases, axis=1)


def _softmax_weights(x: NDArray, biases: NDArray, prior: NDArray, labels: NDArray) -> NDArray:
    """Fit by Newton's method a weight for each of `x` [columns, items, classes], then each of `biases` [k, classes]."""
    items, penalties = np.arange(len(labels)), np.repeat([1, _FREE], [len(x), len(biases)])

    def columns(rows: NDArray, classes: NDArray) -> NDArray:
        return np.vstack([x.reshape(len(x), -1).take(rows * prior.shape[1] + classes, axis=1), biases[:, classes]])

    def judged(weights: NDArray) -> tuple[float, NDArray]:
        summed = np.tensordot(weights[: len(x)].astype(x.dtype), x, 1)
        summed += prior + weights[len(x) :] @ biases
        summed -= summed.max(axis=1, keepdims=True)
        right, totals = summed[items, labels], np.exp(summed, out=summed).sum(axis=1, dtype=float)
        summed /= totals[:, None].astype(x.dtype)
        return penalties @ weights**2 / 2 + np.sum(np.log(totals) - right), summed

    weights, observed = np.zeros(len(penalties)), columns(items, labels).sum(axis=1)
    loss, p = judged(weights)
    for _ in range(_STEPS):
        slope = np.append(np.tensordot(x, p), biases @ p.sum(axis=0)) - observed + penalties * weights
        classes, shares = _spread(p)
        drawn = columns(items.repeat(shares.shape[1]), classes.ravel()).reshape(-1, *shares.shape)
        drawn -= np.einsum("kic,ic->ki", drawn, shares)[..., None]
        drawn = np.multiply(drawn, np.sqrt(shares), out=drawn).reshape(len(drawn), -1)
        curvature = drawn @ drawn.T + np.diag(penalties)
        step, before = non_negative(curvature, curvature @ weights - slope) - weights, loss
        while (found := judged(weights + step))[0] > before + 1e-4:
            step /= 2
        weights, (loss, p) = weights + step, found
        if before - loss < 1e-2:
            break
    return weights


def _spread(p: NDArray) -> tuple[NDArray, NDArray]:
    """Give the classes [items, some] over which an item's curvature is taken, and their shares.

    Many classes are sampled, by the roots of their probabilities. The slope stays exact, so the optimum is the same.
    """
    if p.shape[1] <= MANY_CLASSES:
        return np.broadcast_to(np.arange(p.shape[1]), p.shape), p
    roots = normalize(np.sqrt(p, dtype=float), "l1").ravel()
    evenly = (np.arange(_DRAWN) + np.random.default_rng(0).random((len(p), 1))) / _DRAWN
    places = roots.cumsum().searchsorted(np.arange(len(p))[:, None] + evenly)
    return places % p.shape[1], normalize(roots[places], "l1")


def non_negative(curvature: NDArray, pull: NDArray) -> NDArray:
    """Minimise w'·curvature·w / 2 - pull'·w over w ≥ 0."""
    lower = np.linalg.cholesky(curvature)
    return nnls(lower.T, solve_triangular(lower, pull, lower=True, check_finite=False), maxiter=50 * len(pull))[0]
