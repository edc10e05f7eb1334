import numpy as np
import probelab
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from probes import MeanDifference


def uneven(classes):
    """Features of very different sizes, which standardising would turn the direction of, and unequal classes."""
    rng = np.random.default_rng(0)
    y = rng.choice(classes, 300, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    return (rng.normal(size=(300, 6)) + rng.normal(size=(classes, 6))[y]) * np.geomspace(0.2, 5, 6) + 40, y


def test_its_scores_are_probelabs_up_to_a_positive_factor():
    x, y = uneven(2)
    rows = probelab.Activations.from_tensor(torch.tensor(x - 40, dtype=torch.float32), dims="bh")
    ours, theirs = MeanDifference().fit(x, y), probelab.probes.MassMean(device="cpu").fit(rows, torch.tensor(y))
    (factor, *others) = ours.coef_[0] / (x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0))
    assert factor > 0 and np.allclose(others, factor)
    np.testing.assert_allclose(ours.decision_function(x), factor * theirs.predict_logits(rows).numpy(), atol=1e-3)


def test_its_probabilities_are_those_of_two_equal_gaussians_along_the_direction():
    x, y = uneven(2)
    ours = MeanDifference().fit(x, y)
    along = x @ ours.coef_.T
    plain = LinearDiscriminantAnalysis(solver="lsqr").fit(along, y)
    without_prior = plain.decision_function(along) - np.log(y.mean() / (1 - y.mean()))
    np.testing.assert_allclose(ours.decision_function(x), without_prior, atol=1e-6)


@pytest.mark.parametrize("classes", [3, 7])
def test_of_many_classes_the_nearest_mean_wins(classes):
    x, y = uneven(classes)
    assert (MeanDifference().fit(x, y).predict(x) == NearestCentroid().fit(x, y).predict(x)).all()


def test_a_layer_that_never_varies_loses_to_one_that_separates_perfectly():
    y = np.arange(40) % 2
    x = np.stack([np.full((40, 3), 7.0), y[:, None] * np.ones(3)], axis=1)
    probe = MeanDifference().fit(x, y)
    assert probe.layer_ == 1 and probe.score(x, y) == 1
    assert np.allclose(MeanDifference().fit(x[:, 0], y).predict_proba(x[:, 0]), 0.5)
