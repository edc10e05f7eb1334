"""Conditional probing (Hewitt, Ethayarajh, Liang and Manning, 2021), by stacking the logits of classifiers.

Nothing is fitted on features again. A stack has two weights for each classifier, one for its logits and one for its
answer, and a bias for each class. The answer is there because logits are noisy: without it, a probe would get credit
for saying more cleanly what a baseline already says.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_PRIOR_VARIANCE = 4.0
# Mixing in a uniform guess bounds the cost of one confident mistake, which would otherwise decide the mean.
_UNIFORM_SHARE = 0.01


def stacked_bits(validation: NDArray, validation_labels: NDArray, test: NDArray, test_labels: NDArray) -> NDArray:
    """Fit a stack on the validation items, and return the bits [test items] that it needs for each test label.

    Logits are [items, classes, classifiers]. A weight is never negative, so a stack cannot gain from a classifier
    by turning it round.
    """
    for _ in range(2):  # the second round treats the stack as one more classifier, so that its own answer counts too
        validation, test = _inputs(validation), _inputs(test)
        # Under one prior, a strongly regularised classifier would otherwise count for less than it knows.
        scale = np.sqrt(np.mean(validation**2, axis=(0, 1))).clip(min=1e-9)
        weights, biases = _fit(validation / scale, validation_labels)
        validation, test = ((inputs / scale @ weights + biases)[..., None] for inputs in (validation, test))
    right = softmax(test[..., 0], axis=1)[np.arange(len(test)), test_labels]
    return -np.log2((1 - _UNIFORM_SHARE) * right + _UNIFORM_SHARE / test.shape[1])


def _inputs(logits: NDArray) -> NDArray:
    both = np.concatenate([logits, logits == logits.max(axis=1, keepdims=True)], axis=2)
    return both - both.mean(axis=1, keepdims=True)


def _fit(logits: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """The most probable weights [inputs] and biases [classes], under a normal prior."""
    _, classes, inputs = logits.shape
    targets = np.eye(classes)[labels]

    def loss(parameters: NDArray) -> tuple[float, NDArray]:
        predicted = log_softmax(logits @ parameters[:inputs] + parameters[inputs:], axis=1)
        errors = np.exp(predicted) - targets
        gradient = np.concatenate([np.tensordot(errors, logits, 2), errors.sum(axis=0)])
        prior = parameters / _PRIOR_VARIANCE
        return parameters @ prior / 2 - (targets * predicted).sum(), gradient + prior

    bounds = [(0, None)] * inputs + [(None, None)] * classes
    found = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:inputs], found[inputs:]
