import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score

from functional.calibration import cross_fitted_biases, fit_biases, sample_order

METRICS = {
    "accuracy": accuracy_score,
    "balanced_accuracy": balanced_accuracy_score,
    "weighted_f1": lambda labels, predictions: f1_score(labels, predictions, average="weighted"),
}


def informed(n, shares, seed, signal=2.0):
    """Scores whose Bayes rule is known: add log(shares) / signal."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), n, p=shares)
    return signal * np.eye(len(shares))[labels] + random.normal(size=(n, len(shares))), labels


@pytest.mark.parametrize("metric", METRICS)
def test_two_classes_reach_the_best_of_all_thresholds(metric):
    scores, labels = informed(60, [0.75, 0.25], seed=0, signal=1.0)
    scores = scores.round(1) * 10  # many equal margins, as in bfloat16
    margins = scores[:, 1] - scores[:, 0]
    best = max(METRICS[metric](labels, margins > cut) for cut in [-np.inf, *np.unique(margins)])
    assert METRICS[metric](labels, (scores + fit_biases(scores, labels, metric)).argmax(1)) == pytest.approx(best)


@pytest.mark.parametrize("metric", METRICS)
def test_among_more_classes_no_single_bias_can_do_better(metric):
    scores, labels = informed(30, [0.4, 0.3, 0.2, 0.1], seed=1, signal=1.0)
    scores += fit_biases(scores, labels, metric)
    reached = METRICS[metric](labels, scores.argmax(1))
    for label, step in enumerate(np.eye(4)):
        cuts = np.delete(scores, label, 1).max(1) - scores[:, label] + 1e-9
        assert max(METRICS[metric](labels, (scores + cut * step).argmax(1)) for cut in cuts) <= reached + 1e-9


@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.85, 0.15], [0.6, 0.3, 0.1], [0.2] * 5])
def test_a_biased_but_informed_scorer_comes_close_to_the_bayes_rule(shares, scale):
    liking = np.linspace(-40, 0, len(shares))
    (scores, labels), (unseen, gold) = informed(512, shares, seed=1), informed(5000, shares, seed=2)
    biases = fit_biases(scale * (scores + liking), labels)
    raw = scale * (unseen + liking)
    assert len(set(raw.argmax(1))) == 1
    bayes = accuracy_score(gold, (unseen + np.log(shares) / 2).argmax(1))
    assert accuracy_score(gold, (raw + biases).argmax(1)) > bayes - 0.02


def test_the_threshold_lies_midway_whatever_an_outlier_does():
    scores = [[0, 1], [0, 2], [0, 4], [0, 1e6]]
    assert fit_biases(scores, [0, 0, 1, 1]).tolist() == [0, -3]


@pytest.mark.parametrize("commonest", [0, 1, 2])
def test_a_scorer_that_knows_nothing_gives_the_commonest_label(commonest):
    scores, labels = np.tile([-1.0, -2.0, -3.0], (5, 1)), [0, 1, 2, commonest, commonest]
    calibrated = scores[0] + fit_biases(scores, labels)
    assert np.flatnonzero(calibrated == calibrated.max()).tolist() == [commonest]


@pytest.mark.parametrize("metric", METRICS)
def test_a_missing_class_gives_finite_biases(metric):
    scores, labels = informed(40, [0.5, 0, 0.5], seed=3, signal=8)
    biases = fit_biases(scores, labels, metric)
    assert np.isfinite(biases).all() and ((scores + biases).argmax(1) == labels).all()


def test_a_fold_takes_its_biases_from_the_other_folds():
    scores, labels = informed(90, [0.7, 0.3], seed=4)
    folds = np.arange(90) % 3
    biases = cross_fitted_biases(scores, labels, folds)
    flipped = cross_fitted_biases(scores, np.where(folds == 0, 1 - labels, labels), folds)
    assert (biases[folds == 0] == fit_biases(scores[folds > 0], labels[folds > 0])).all()
    assert (flipped[folds == 0] == biases[folds == 0]).all() and (flipped != biases).any()


@pytest.mark.parametrize("size", [3, 100, 512])
def test_a_sample_keeps_the_shares_of_labels_and_groups(size):
    groups = np.repeat(np.arange(21), [1000] + [100] * 20)
    labels = (np.arange(3000) % 5 == 0).astype(int)
    labels[-1] = 2
    order = sample_order(labels, groups.astype(str), seed=0)
    sample = order[:size]
    assert sorted(order) == list(range(3000))
    assert set(labels[sample]) == {0, 1, 2}
    assert np.abs(np.bincount(labels[sample]) - np.bincount(labels) * size / 3000).max() < 2
    assert np.abs(np.bincount(groups[sample], minlength=21) - np.bincount(groups) * size / 3000).max() < 3
    assert (order == sample_order(labels, groups.astype(str), seed=0)).all()
    assert (order != sample_order(labels, groups.astype(str), seed=1)).any()
