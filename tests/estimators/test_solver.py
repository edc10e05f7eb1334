import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from compose.errors import ComposeError
from compose.models.onednn import has_onednn
from probes import fit_linear

L2 = [1e-3, 1e-1, 10.0]


def problem(n, width, classes, offset=0.0):
    """Two layers of correlated features on uneven scales."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, n, width)) @ (rng.normal(size=(width, width)) * np.geomspace(1, 0.05, width))
    x -= x.mean(axis=1, keepdims=True)
    y = (x[0] @ rng.normal(size=(width, classes)) / width + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return (x + offset).astype(np.float32), y


def objective(x, y, weight, bias, l2):
    weight = np.atleast_2d(np.asarray(weight, np.float64))
    logits = x @ weight.T + np.asarray(bias, np.float64)
    logits = np.pad(logits, [(0, 0), (1, 0)]) if len(weight) == 1 else logits
    return (logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]).mean() + l2 / 2 * (weight**2).sum()


@pytest.mark.parametrize(
    ("n", "width", "classes", "offset"),
    [
        (300, 12, 2, 0),
        (300, 12, 4, 0),
        (300, 12, 2, 50),
        (300, 12, 3, 50),
        (40, 90, 2, 1),
        (400, 150, 2, 0),
        (700, 4, 34, 0),
    ],
)
def test_objective_and_weights_are_scikit_learns(n, width, classes, offset):
    x, y = problem(n, width, classes, offset)
    given = torch.tensor(x)
    fit = fit_linear(given, torch.tensor(y), L2)
    assert fit.converged.all()
    assert fit.weight.shape == ((2, 3, width) if classes == 2 else (2, 3, classes, width))
    assert np.array_equal(given, x)
    for layer, states in enumerate(x.astype(np.float64)):
        for place, l2 in enumerate(L2):
            peer = LogisticRegression(C=1 / (l2 * n), solver="newton-cholesky", tol=1e-10).fit(states, y)
            ours = objective(states, y, fit.weight[layer, place], fit.bias[layer, place], l2)
            assert ours == pytest.approx(objective(states, y, peer.coef_, peer.intercept_, l2), abs=1e-6)
            np.testing.assert_allclose(fit.weight[layer, place], peer.coef_.squeeze(), atol=2e-2)


def test_large_rows_have_the_same_fit_through_onednn_as_in_float64(monkeypatch):
    monkeypatch.setattr("compose.estimators.solver.suits_this_cpu", has_onednn)
    x, y = problem(2700, 200, 2)
    fit, exact = fit_linear(x, y, L2), fit_linear(x.astype(np.float64), y, L2)
    assert fit.converged.all() and fit.iterations <= exact.iterations + 2
    np.testing.assert_allclose(fit.weight, exact.weight, atol=2e-3)


def test_a_layer_is_solved_as_it_is_alone_even_beside_a_constant_one():
    x, y = problem(200, 10, 2)
    x[0] = 70_000
    both, alone = fit_linear(x, y, L2), fit_linear(x[1:], y, L2)
    assert both.converged.all() and not both.weight[0].any()
    np.testing.assert_allclose(both.bias[0].sigmoid(), y.mean(), atol=1e-5)
    np.testing.assert_allclose(both.weight[1], alone.weight[0], atol=1e-3)


def test_separable_classes_converge():
    x, _ = problem(200, 10, 2)
    assert fit_linear(x, x[0, :, 0] > 0, [1e-6]).converged.all()


def test_an_unfinished_problem_is_marked():
    assert not fit_linear(*problem(200, 10, 2), [1e-3], max_iterations=1).converged.any()


@pytest.mark.parametrize(
    ("x", "y", "l2", "message"),
    [
        (torch.ones(4, 2), [0, 1, 0, 1], [1], r"\[layers, n, width\]"),
        (torch.ones(1, 4, 2), [0, 2, 0, 2], [1], "every class"),
        (torch.ones(1, 4, 2), [0, 0, 0, 0], [1], "at least two"),
        (torch.ones(1, 4, 2), [0, 1, 0, 1], [0], "positive"),
        (torch.tensor([[[1.0], [torch.nan]]]), [0, 1], [1], "NaN"),
    ],
)
def test_bad_input_is_named(x, y, l2, message):
    with pytest.raises(ComposeError, match=message):
        fit_linear(x, y, l2)


def test_axes_are_found_again_where_float32_gives_nan_without_raising(monkeypatch):
    x, y = problem(200, 10, 2)
    expected, eigh = fit_linear(x, y, L2), torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda m: [p * (1 if p.itemsize == 8 else torch.nan) for p in eigh(m)])
    np.testing.assert_allclose(fit_linear(x, y, L2).weight, expected.weight, atol=1e-3)
