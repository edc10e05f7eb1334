import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compose.errors import ComposeError
from tests.probes.caches import LAYERS, logits_of, planted, probed, score, table, write_cache


def peer(x, y, l2):
    model = LogisticRegression(C=1 / (l2 * len(y)), solver="newton-cholesky", tol=1e-10)
    return make_pipeline(StandardScaler(), model).fit(x, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_scores_and_weights_agree_with_scikit_learn(tmp_path, classes):
    items = table(classes=classes)
    states = planted(items["label"]) * np.geomspace(1, 70_000, 8) + 5
    result = probed(write_cache(tmp_path, items, states))
    weights, predictions = load_file(result.folder / "weights.safetensors"), result.predictions()
    train, test = items["split"] == "train", items["split"] == "test"
    assert weights["best_layer"] == score(result, "linear_best").layer == 5
    assert predictions.query("chosen")[["item", "layer"]].to_numpy().tolist() == [[i, 5] for i in items["item"][test]]
    for at, layer in enumerate(LAYERS):
        x, rows = states[test, at], predictions.query(f"layer == {layer} and split == 'test'")
        expected = peer(states[train, at], items["label"][train], weights["l2"][at]).predict_proba(x)
        shares = np.exp(logits_of(rows)) / np.exp(logits_of(rows)).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(shares, expected, atol=2e-3)
        saved = (x - weights["mean"][at]) * weights["inverse_std"][at] @ weights["weight"][at].T + weights["bias"][at]
        np.testing.assert_allclose(logits_of(rows), saved, atol=1e-4)
        f1 = f1_score(rows["label"], rows["prediction"], average="weighted")
        assert score(result, "linear", "weighted_f1", layer).value == pytest.approx(f1)
        if classes == 2:
            area = roc_auc_score(rows["label"], logits_of(rows)[:, 1])
            assert score(result, "linear", "auroc", layer).value == pytest.approx(area)


def test_validation_items_choose_the_strength_and_the_layer(tmp_path):
    items = table()
    states = planted(items["label"], signal=(1, 4, 0), width=40)
    validation, train = items["split"] == "validation", items["split"] == "train"
    states[validation, 1] = states[validation, 2]  # layer 5 is the best on every other split
    weights = load_file(probed(write_cache(tmp_path, items, states)).folder / "weights.safetensors")
    accuracy = {
        l2: peer(states[train, 0], items["label"][train], l2).score(states[validation, 0], items["label"][validation])
        for l2 in (1e-3, 1e-2, 1e-1, 1.0, 10.0)
    }
    assert weights["best_layer"] == 0
    assert accuracy[weights["l2"][0]] == max(accuracy.values()) > min(accuracy.values())


def test_test_items_choose_nothing(tmp_path):
    items = table()
    items["text"] = [f"word{label} and w{row % 7}" for row, label in enumerate(items["label"])]
    states, test = planted(items["label"]), items["split"] == "test"
    other, moved = items.copy(), states.copy()
    other.loc[test, "label"] = np.random.default_rng(1).permutation(items["label"][test])
    moved[test] += 100
    first = probed(write_cache(tmp_path / "a", items, states), baselines=True, control=True)
    second = probed(write_cache(tmp_path / "b", other, moved), baselines=True, control=True)
    np.testing.assert_equal(*(load_file(result.folder / "weights.safetensors") for result in (first, second)))
    np.testing.assert_equal(*(logits_of(result.predictions("baselines")) for result in (first, second)))
    pd.testing.assert_frame_equal(first.predictions("control"), second.predictions("control"))


def test_a_constant_layer_gives_the_constant_answer(tmp_path):
    items = table().assign(label=[0, 0, 0, 1] * 60)
    states = planted(items["label"])
    states[:, 0] = 0.3 * (1 + 1e-7 * items[["label"]].to_numpy())  # rounding, which here gives the label away
    result = probed(write_cache(tmp_path, items, states))
    assert np.isfinite(logits_of(result.predictions())).all()
    assert score(result, "linear", layer=0).value == score(result, "constant").value == 0.75


def test_layers_fitted_in_turn_give_the_same_logits(tmp_path):
    items = table()
    cache = write_cache(tmp_path, items, planted(items["label"]))
    together = logits_of(probed(cache).predictions())
    np.testing.assert_allclose(logits_of(probed(cache, memory_mb=0).predictions()), together, atol=1e-3)


def test_a_class_missing_from_training_is_named_and_one_missing_from_test_is_harmless(tmp_path):
    items = table(classes=3)
    for split in ("test", "train"):
        items.loc[(items["split"] == split) & (items["label"] == 2), "label"] = 0
        cache = write_cache(tmp_path / split, items, planted(items["label"]))
        if split == "test":
            assert all(np.isfinite(each.value) for each in probed(cache).scores)
    with pytest.raises(ComposeError, match='no training item of the class "c2"'):
        probed(cache)


def cross_validated():
    items = table(n=160).assign(split="test", cv_fold=np.arange(160) // 4 % 4)
    states = planted(items["label"], signal=(0, 2, 2))
    states[items["cv_fold"] == 1, 1] *= -1  # fold 0 validates on these, and so must choose layer 10
    states[items["cv_fold"] == 2, 2] *= -1  # and fold 1 layer 5
    return items, states


def test_cross_validation_predicts_each_item_from_other_folds(tmp_path):
    items, states = cross_validated()
    result = probed(write_cache(tmp_path, items, states), baselines=True, control=True)
    chosen = result.predictions().query("chosen").set_index("item")
    assert sorted(chosen.index) == sorted(result.predictions("baselines")["item"]) == sorted(items["item"])
    assert chosen.groupby("cv_fold")["layer"].unique().map(list).tolist()[:2] == [[10], [5]]
    assert score(result, "linear_best").value == pytest.approx((chosen["prediction"] == chosen["label"]).mean())
    for fold in range(4):
        weights = load_file(result.folder / f"weights-fold-{fold}.safetensors")
        at, test = LAYERS.index(weights["best_layer"]), items["cv_fold"] == fold
        train = ~items["cv_fold"].isin([fold, (fold + 1) % 4])
        expected = peer(states[train, at], items["label"][train], weights["l2"][at]).decision_function(states[test, at])
        np.testing.assert_allclose(logits_of(chosen.loc[items["item"][test]])[:, 1], expected, atol=1e-2)


def test_candidates_are_classed_as_right_or_wrong_and_the_best_is_picked(tmp_path):
    items = table(classes=3)
    rows = items.loc[items.index.repeat(3)].reset_index(drop=True).assign(candidate=[0, 1, 2] * len(items))
    right = (rows["candidate"] == rows["label"]).astype(int)
    rows["text"] = np.where(right, "the cats sleep", "the cats sleeps")
    states = planted(right, signal=(0, 3, 1))
    result = probed(write_cache(tmp_path, rows, states, kind="candidates"), baselines=True, control=True)
    chosen, train = result.predictions().query("chosen"), rows["split"] == "train"
    l2 = load_file(result.folder / "weights.safetensors")["l2"][1]
    expected = peer(states[train, 1], right[train], l2).decision_function(states[rows["split"] == "test", 1])
    np.testing.assert_allclose(logits_of(chosen), expected.reshape(-1, 3), atol=3e-2)
    assert score(result, "linear_best").n == 60 and score(result, "linear_best").value > 0.95
    assert score(result, "surface").value == 1
    assert score(result, "control", layer=5).value < 0.7


def test_tied_candidates_favour_no_place(tmp_path):
    items = table(n=400).assign(label=0)
    rows = items.loc[items.index.repeat(2)].reset_index(drop=True).assign(candidate=[0, 1] * len(items))
    cache = write_cache(tmp_path, rows, np.ones((800, 1, 4)), kind="candidates", classes=("a", "b"))
    assert 0.35 < score(probed(cache), "linear_best").value < 0.65
