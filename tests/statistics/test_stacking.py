"""The stack against scikit-learn, and against the information that was planted."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from compose.statistics.stacking import stacked_bits

N = 8000


def logits(*margins):
    return np.stack([np.c_[np.zeros(len(margin)), margin] for margin in margins], axis=2)


def bits(labels, *margins):
    stack = logits(*margins)
    return stacked_bits(stack[:N], labels[:N], stack[N:], labels[N:]).mean()


@pytest.fixture
def planted():
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, 2 * N))
    return (random.random(2 * N) < expit(first + 1.5 * second - 0.5)).astype(int), first, second


def test_the_bits_are_those_of_logistic_regression(planted):
    labels, *margins = planted
    for used in (margins[:1], margins):
        x = np.transpose(used)
        predicted = LogisticRegression().fit(x[:N], labels[:N]).predict_proba(x[N:])
        assert bits(labels, *used) == pytest.approx(log_loss(labels[N:], predicted) / np.log(2), abs=0.003)


def test_the_scale_of_a_classifier_does_not_matter(planted):
    labels, first, second = planted
    assert bits(labels, first / 1000, 50 * second) == pytest.approx(bits(labels, first, second), abs=1e-4)


def test_a_copy_and_an_inverted_classifier_add_nothing(planted):
    labels, first, second = planted
    for other in (first, -second):
        assert bits(labels, first, other) == pytest.approx(bits(labels, first), abs=1e-3)


def test_a_cleaner_copy_of_a_noisy_baseline_adds_nothing():
    random = np.random.default_rng(1)
    cue = random.choice([-1.0, 1.0], 2 * N)
    labels = ((cue > 0) ^ (random.random(2 * N) < 0.15)).astype(int)
    noisy = cue * random.uniform(0.05, 2, 2 * N)
    assert bits(labels, noisy, cue) == pytest.approx(bits(labels, noisy), abs=1e-3)
