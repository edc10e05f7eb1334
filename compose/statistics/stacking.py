"""Conditional probing (Hewitt, Ethayarajh, Liang and Manning, 2021), by stacking the logits of classifiers.

Nothing is fitted on features again. A stack has two weights for each classifier, one for its logits and one for its
answer, and a bias for each class. The answer is there because logits are noisy: without it, a probe would get credit
for saying more cleanly what a baseline already says.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from compose.statistics import quantities

_PRIOR_VARIANCE = 4.0
# Mixing in a uniform guess bounds the cost of one confident mistake, which would otherwise decide the mean.
_UNIFORM_SHARE = 0.01


def stacked_bits(
    validation: NDArray, validation_labels: NDArray, test: NDArray, test_labels: NDArray, biased: bool = True
) -> NDArray:
    """Fit a stack on the validation items, and return the bits [test items] that it needs for each test label.

    Logits are [items, classes, classifiers]. A weight is never negative, so a stack cannot gain from a classifier
    by turning it round. Where an item has no option, every classifier has minus infinity. Labels that are floats
    are quantities, and the one logit is then the predicted number. Unless `biased`, the stack has no biases: on many
    places that mean nothing, they would only learn noise.
    """
    if test_labels.dtype == float:
        return quantities.stacked_bits(validation[:, 0], validation_labels, test[:, 0], test_labels)
    offered, tested = (~np.isneginf(logits[..., :1]) for logits in (validation, test))
    for _ in range(2):  # the second round treats the stack as one more classifier, so that its own answer counts too
        validation, test = _inputs(validation, offered), _inputs(test, tested)
        # Under one prior, a strongly regularised classifier would otherwise count for less than it knows.
        scale = np.sqrt(np.sum(validation**2, axis=(0, 1)) / offered.sum()).clip(min=1e-9)
        weights, biases = _fit(validation / scale, validation_labels, offered[..., 0], biased)
        validation, test = ((inputs / scale @ weights + biases)[..., None] for inputs in (validation, test))
    right = softmax(np.where(tested, test, -np.inf)[..., 0], axis=1)[np.arange(len(test)), test_labels]
    return -np.log2((1 - _UNIFORM_SHARE) * right + _UNIFORM_SHARE / tested.sum(axis=(1, 2)))


def _inputs(logits: NDArray, offered: NDArray) -> NDArray:
    """The logits and the answers, centred among each item's options, and zero where it has none."""
    answers = logits == np.where(offered, logits, -np.inf).max(axis=1, keepdims=True)
    both = np.where(offered, np.concatenate([logits, answers], axis=2), 0)
    return (both - both.sum(axis=1, keepdims=True) / offered.sum(axis=1, keepdims=True, dtype=both.dtype)) * offered


def _fit(logits: NDArray, labels: NDArray, offered: NDArray, biased: bool) -> tuple[NDArray, NDArray]:
    """The most probable weights [inputs] and biases [classes], under a normal prior."""
    _, classes, inputs = logits.shape
    targets = np.eye(classes)[labels]

    def loss(parameters: NDArray) -> tuple[float, NDArray]:
        predicted = log_softmax(np.where(offered, logits @ parameters[:inputs] + parameters[inputs:], -np.inf), axis=1)
        errors = np.exp(predicted) - targets
        gradient = np.concatenate([np.tensordot(errors, logits, 2), errors.sum(axis=0)])
        prior = parameters / _PRIOR_VARIANCE
        return parameters @ prior / 2 - (targets * np.where(offered, predicted, 0)).sum(), gradient + prior

    bounds = [(0, None)] * inputs + [(None, None) if biased else (0, 0)] * classes
    found = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:inputs], found[inputs:]
