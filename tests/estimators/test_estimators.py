"""The estimators on plain arrays, against scikit-learn's checks and its own models."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from compose import ComposeError
from compose.estimators.solver import Centred
from probes import Classifier, Logistic, MeanDifference, Ridge
from tests.estimators.nearest_mean import NearestMean

L2 = [1e-3, 1e-1, 10.0]


def problem(n=150, width=6, classes=2):
    """Three layers on uneven scales, of which the second shows the class best."""
    rng = np.random.default_rng(0)
    y, x = np.arange(n) % classes, rng.normal(size=(n, 3, width))
    x[np.arange(n), :, y] += (0, 2, 0.7)
    return x * np.geomspace(0.1, 300, width) + 5, y


def peer(l2, n):
    model = linear_model.LogisticRegression(C=1 / (l2 * n), solver="newton-cholesky", tol=1e-10)
    return make_pipeline(StandardScaler(), model)


@parametrize_with_checks([Logistic(l2=(0.01, 1.0), cv=2), Ridge(), MeanDifference(), NearestMean()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("names", [["no", "yes"], [True, False], [7, -1, 3], ["b", "c", "a", "d"]])
def test_logistic_is_scikit_learns_for_any_labels(names):
    x, y = problem(classes=len(names))
    x, labels = x[:, 1], np.array(names)[y]
    ours, theirs = Logistic(0.05).fit(x, labels.tolist()), peer(0.05, len(x)).fit(x, labels)
    assert ours.classes_.tolist() == sorted(names) and (ours.predict(x) == theirs.predict(x)).all()
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-3)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=3e-3)
    np.testing.assert_allclose(ours.coef_ * theirs[0].scale_, theirs[1].coef_, atol=1e-3)
    assert ours.intercept_.shape == theirs[1].intercept_.shape
    np.testing.assert_allclose((x @ ours.coef_.T + ours.intercept_).squeeze(), ours.decision_function(x), atol=1e-9)


@pytest.mark.parametrize("rows", [12, 200])
def test_ridge_is_scikit_learns_at_every_layer_and_strength(rows):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(3, rows, 20)) @ rng.normal(size=(20, 20)), rng.normal(1990, 30, rows)
    x -= x.mean(axis=1, keepdims=True)
    found = Ridge(L2).solve(Centred(torch.tensor(x)), torch.tensor(y))
    expected = [[linear_model.Ridge(rows * l2).fit(one, y).coef_ for l2 in L2] for one in x]
    np.testing.assert_allclose([[one["weight"][0] for one in states] for states in found], expected, atol=1e-7)
    raw = x[0] + 9
    ours, theirs = Ridge(0.1).fit(raw, y), make_pipeline(StandardScaler(), linear_model.Ridge(rows * 0.1)).fit(raw, y)
    np.testing.assert_allclose([ours.predict(raw), raw @ ours.coef_ + ours.intercept_], [theirs.predict(raw)] * 2)


@pytest.mark.parametrize("is_number", [False, True])
def test_held_out_rows_choose_the_layer_and_strength_as_a_grid_search_does(is_number):
    (x, y), cv = problem(width=40), KFold(3)  # so wide that the weakest penalty fits the training rows best
    if is_number:
        ours, model, grid = Ridge(L2, cv), linear_model.Ridge(), {"ridge__alpha": [100 * l2 for l2 in L2]}
    else:
        ours, model, grid = Logistic(L2, cv), peer(1, 1)[1], {"logisticregression__C": [0.01 / l2 for l2 in L2]}
    scoring = "neg_mean_squared_error" if is_number else "neg_log_loss"
    pipeline = make_pipeline(StandardScaler(), model)
    searches = [GridSearchCV(pipeline, grid, scoring=scoring, cv=cv).fit(x[:, layer], y) for layer in range(3)]
    assert ours.fit(x, y).layer_ == np.argmax([search.best_score_ for search in searches]) == 1
    assert ours.state_["l2"] == L2[searches[1].best_index_] != L2[0]
    alone = type(ours)(L2[searches[1].best_index_]).fit(x[:, 1], y)
    np.testing.assert_allclose(ours.coef_, alone.coef_, rtol=1e-2, atol=1e-4)


def test_groups_keep_a_layer_that_knows_them_by_heart_from_winning():
    rng, groups = np.random.default_rng(0), np.arange(160) // 8
    y, x = groups % 2, rng.normal(size=(160, 2, 30))
    x[:, 0] = rng.normal(size=(20, 30))[groups] + 0.05 * x[:, 0]
    x[:, 1, 0] += 3 * y
    assert Logistic().fit(x, y).layer_ == 0
    assert Logistic().fit(x, y, groups=[f"g{group}" for group in groups]).layer_ == 1
    assert Logistic(cv=[(groups < 10, groups >= 10), (groups >= 10, groups < 10)]).fit(x, y).layer_ == 1
    nested = cross_val_score(Logistic(0.1), x, y, groups=groups, cv=GroupKFold(3), params={"groups": groups})
    assert nested.mean() > 0.65


def test_a_class_that_a_fold_lacks_is_harmless():
    x, y = problem()
    y[:2] = -1, 5
    with pytest.warns(UserWarning, match="least populated"):
        probe = Logistic(0.01).fit(x, y)
    assert (probe.layer_, probe.classes_.tolist()) == (1, [-1, 0, 1, 5])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tensors_are_read_as_arrays_are_and_left_alone(dtype, device):
    x, y = problem()
    given = torch.tensor(x, dtype=dtype, device=device, requires_grad=True)
    before, labels = given.detach().clone(), torch.tensor(y, dtype=dtype, device=device)
    plain = before.cpu().double().numpy()
    ours = Logistic(0.1).fit(given, labels, groups=torch.arange(len(y), device=device))
    expected = peer(0.1, len(y)).fit(plain[:, 1], y).predict_proba(plain[:, 1])
    np.testing.assert_allclose([ours.predict_proba(given), ours.predict_proba(plain)], [expected] * 2, atol=1e-3)
    assert torch.equal(given, before)


def test_scores_in_a_pipeline_are_scikit_learns():
    x, y = problem()
    ours, theirs = make_pipeline(StandardScaler(), Logistic(0.1)), peer(0.1, 120)
    found = [cross_val_score(model, x[:, 2], y, scoring="neg_log_loss") for model in (ours, theirs)]
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: Logistic().fit(x[None], y), r"\[n, layers, width\]"),
        (lambda x, y: Logistic().fit(torch.tensor(x).log(), y), "NaN"),
        (lambda x, y: Logistic().fit(x, y * 0), "one class"),
        (lambda x, y: Ridge([0.1, 0]).fit(x, y), "positive"),
        (lambda x, y: Logistic(1).fit(x, y, groups=y * 0), "nothing to hold out"),
        (lambda x, y: Logistic(1, GroupKFold(2)).fit(x, y, groups=y), "no held-out row"),
        (lambda x, y: Ridge(cv=[(range(100), range(99, 150))]).fit(x, y), "also trains on"),
        (lambda x, y: Ridge(cv=[(range(100), range(100, 150))]).fit(x, y, groups=y), "also trains on"),
        (lambda x, y: Ridge().fit(x, y).predict(x[:, 1]), r"Give \[3, 6\]"),
        (lambda x, y: Ridge().fit(x[:, 0, :3], y).predict(x), r"Give \[3\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ComposeError, match=message):
        call(*problem())


class Giving(Classifier):
    def __init__(self, candidates):
        self.candidates_given = candidates

    def solve(self, rows, y):
        return self.candidates_given


PLAIN = {"weight": torch.zeros(2, 6), "bias": torch.zeros(2)}


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([[]], "one or more candidates for each layer"),
        ([PLAIN], "one or more candidates for each layer"),
        ([[PLAIN | {"k": 3}]], "dict of tensors"),
        ([[PLAIN | {"mean": torch.ones(6)}]], 'parameter "mean"'),
        ([[{"weight": torch.zeros(1, 6), "bias": torch.zeros(1)}]], r"Give \[1, 2\] finite"),
        ([[PLAIN | {"bias": torch.zeros(2).log()}]], "finite"),
        ([[PLAIN | {"converged": torch.tensor(False)}]], "did not converge"),
    ],
)
def test_a_faulty_estimator_is_explained(candidates, message):
    x, y = problem()
    with pytest.raises(ComposeError, match=message):
        Giving(candidates).fit(x[:, 0].astype(np.float32), y)


def test_an_estimator_that_is_not_linear_has_no_weights():
    assert not hasattr(NearestMean().fit(*problem()), "coef_")


def test_the_names_are_listed_and_load_on_first_use():
    code = (
        "import probes, sys; assert {'Logistic', 'Ridge', 'fit_linear'} <= set(dir(probes)); "
        "assert 'torch' not in sys.modules; from probes import *; "
        "assert not {'datasets', 'jsonargparse', 'lightning', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_huge_column_hides_no_small_one_and_a_constant_one_gets_no_weight(dtype):
    random, y = np.random.default_rng(0), np.arange(200) % 2
    x = np.column_stack([y, random.normal(1e7, 1e5, 200), np.full(200, 0.1)]).astype(dtype)
    with torch.autocast("cpu"):
        probe = Logistic().fit(x, y)
        assert probe.score(x, y) == 1 and probe.coef_[0, 2] == 0 and Ridge().fit(x, y).score(x, y) > 0.99


def test_weights_of_rows_are_not_taken_for_groups():
    with pytest.raises(TypeError):
        Logistic().fit(np.eye(4), [0, 1, 0, 1], np.ones(4))
