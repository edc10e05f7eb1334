"""The test's regressions against scikit-learn's, and what each of them may see."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from probes.conditional.folds import Folds
from probes.conditional.imitation import imitations
from probes.conditional.readers import averaged, read
from probes.conditional.stacks import stacked
from probes.conditional.targets import RidgeTarget
from probes.conditional.views import View

N = 150
GROUPS = np.arange(N) // 3


def dealt(target):
    return Folds.dealt(GROUPS, target.strata, None, target.owners, np.random.default_rng(0))


@pytest.mark.parametrize("width", [10, 300])
def test_a_reader_is_the_ridge_regression_that_the_inner_folds_like_best(width):
    random = np.random.default_rng(0)
    view = View.of(random.normal(size=(N, width)))
    target = RidgeTarget(view.features[:, :5].sum(axis=1) * width**0.5 / 2 + random.normal(size=N))
    folds, y = dealt(target), target.labels

    def fitted(penalty, inner):
        train = ~np.isin(folds.fold, (0, inner))
        scores = (
            Ridge(penalty, fit_intercept=False)
            .fit(view.features[train], y[train] - y[train].mean())
            .predict(view.features)
        )
        scores -= scores[train].mean()
        return scores, np.sum((scores + y[train].mean() - y)[folds.fold == inner] ** 2)

    best = min((0.02, 0.2, 2, 20, 200), key=lambda penalty: sum(fitted(penalty, inner)[1] for inner in range(1, 5)))
    np.testing.assert_allclose(read(view, target.values, folds)[0, :, 0], fitted(best, 1)[0], atol=1e-3)


def test_no_reader_of_a_fold_sees_its_labels():
    random = np.random.default_rng(0)
    layers, target = [View.of(random.normal(size=(N, 20))) for _ in range(3)], RidgeTarget(random.integers(3, size=N))
    folds = dealt(target)
    changed = RidgeTarget(np.where(folds.fold == 2, (target.labels + 1) % 3, target.labels))
    first, second = (
        folds.unseen(averaged([read(view, one.values, folds, screened=True) for view in layers], one.values, folds))
        for one in (target, changed)
    )
    np.testing.assert_array_equal(first[2], second[2])
    assert not np.allclose(first[1], second[1])
    assert all(len(set(folds.fold[group == GROUPS])) == 1 for group in GROUPS)


def test_the_imitation_follows_a_view_but_cannot_learn_a_groups_own_score():
    random = np.random.default_rng(0)
    features, target = random.normal(size=(N, 10)), RidgeTarget(random.integers(2, size=N))
    names, folds = np.eye(N // 3)[GROUPS], dealt(target)
    shown, own = features.sum(axis=1) / 10**0.5, random.normal(size=N // 3)[GROUPS]
    probe = np.tile((shown + own)[None, :, None], (len(folds.pairs), 1, 1)).astype(np.float32)
    predicted = next(imitations(probe, [View.of(features), View.of(names)], [], target, GROUPS, folds))[0][0, :, 0]
    assert np.corrcoef(predicted, shown)[0, 1] > 0.95
    assert abs(np.corrcoef(predicted, own)[0, 1]) < 0.25


def test_a_stack_codes_as_a_logistic_regression_does():
    random = np.random.default_rng(0)
    target = RidgeTarget((random.random(N) < 0.3).astype(int))
    folds, x = dealt(target), target.labels[:, None] + random.normal(size=(N, 2))
    bits, _ = stacked([np.tile(column[None, :, None], (5, 1, 1)) for column in x.T], target, folds)
    test, x = folds.fold == 0, 2 * x / np.sqrt((x[folds.fold != 0] ** 2).mean(axis=0))
    right = (
        LogisticRegression()
        .fit(x[~test], target.labels[~test])
        .predict_proba(x[test])[np.arange(test.sum()), target.labels[test]]
    )
    np.testing.assert_allclose(bits[test], -np.log2(0.99 * right + 0.005), atol=5e-3)


def test_a_stack_of_many_classes_reaches_the_optimum_of_the_exact_curvature(monkeypatch):
    random = np.random.default_rng(0)
    target = RidgeTarget(np.arange(N) % 70)
    scores = [np.tile(size * target.values + random.normal(size=(N, 70)), (5, 1, 1)) for size in (0, 1, 2, 4)]
    bits = stacked(scores, target, folds := dealt(target))[0]
    monkeypatch.setattr("probes.conditional.stacks.MANY_CLASSES", 70)
    assert np.abs(bits - stacked(scores, target, folds)[0]).mean() < 2e-3 and bits.mean() < 0.5
