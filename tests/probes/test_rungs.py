"""The validation rows and the token probabilities, which are written beside a probe."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from compose.activations.pruning import mark_pruned, unprune
from compose.activations.saved_probes import SavedProbes
from compose.activations.token_log_probabilities import part_paths, write_part
from compose.estimators.strengths import STRENGTHS
from compose.results import StageResult
from probes.token_probabilities import features
from tests.probes.caches import embeddings_of, kept, logits_of, planted, probed, probing, score, table, write_cache


def write_log_probabilities(cache, rows):
    for path, index in zip(part_paths(cache), np.array_split(cache.items.index, len(part_paths(cache))), strict=True):
        write_part(path, cache.manifest, index, rows and [np.float32(rows[row]) for row in index])


def surprising(rights, place, rng):
    """Rows of many lengths, in which the token at `place` is less likely where the row is not right."""
    rows = [-rng.exponential(2, size=rng.integers(8, 15)) for _ in rights]
    for row, right in zip(rows, rights, strict=True):
        row[place] = rng.uniform(-1, 0) - 2 * (not right)
    return rows


def crossed(n=240):
    return table(n).assign(split="test", cv_fold=np.arange(n) // 4 % 5)


@pytest.mark.parametrize("place", [2, -6])
def test_one_token_at_a_place_from_either_end_gives_the_label_away(tmp_path, place):
    items = table(400)
    cache = write_cache(tmp_path, items, planted(items["label"], [3]))
    write_log_probabilities(cache, surprising(items["label"], place, np.random.default_rng(0)))
    result = probed(cache, baselines=True)
    found = score(result, "token_probabilities")
    assert (found.view, found.prompt, found.n) == ("behaviour", "", 100) and found.value > 0.95
    assert list(result.predictions("token_probabilities")) == list(result.predictions("baselines"))
    assert score(result, "linear", "train_items").value == 200
    assert set(result.predictions("validation")["cv_fold"]) == {-1}


def test_the_probability_of_a_named_word_is_found_wherever_it_stands(tmp_path):
    items, rng = table(400), np.random.default_rng(0)
    texts, rows = [rng.permutation(30) for _ in range(400)], -rng.uniform(0, 3, size=(400, 31))
    for row, text, label in zip(rows, texts, items["label"], strict=True):
        row[1 + text.argmin()] = -1 - label
    cache = write_cache(tmp_path, items, planted(items["label"], [3]))
    write_log_probabilities(cache, list(rows))
    embeddings_of([0] * 400, [[0]], np.eye(30)).write(cache, "words")
    assert score(probed(cache, baselines=True), "token_probabilities").value < 0.7
    embeddings_of(np.arange(400), texts, np.eye(30)).write(cache, "words", whole_text=True)
    assert score(probed(cache, baselines=True), "token_probabilities").value > 0.95


def test_the_classifier_is_scikit_learns_and_test_labels_choose_nothing(tmp_path):
    items, rng = table(classes=3), np.random.default_rng(0)
    rows, found = [-rng.exponential(1 + label, size=rng.integers(20)) for label in items["label"]], []
    for labels in (items["label"], items["label"].mask(items["split"] == "test", 0)):
        cache = write_cache(tmp_path / str(len(found)), items.assign(label=labels), planted(labels, [3]))
        write_log_probabilities(cache, rows)
        found.append(logits_of(probed(cache, baselines=True).predictions("token_probabilities")))
    np.testing.assert_array_equal(*found)
    x = features(rows, np.ones(len(rows), int)).astype(float)
    x = StandardScaler().fit(x[:120]).transform(x)
    offered = [
        LogisticRegression(C=1 / (120 * l2), max_iter=1000).fit(part[:120], items["label"][:120]).predict_proba(part)
        for part in (x[:, :8], x)
        for l2 in STRENGTHS
    ]
    ours = np.exp(found[0]) / np.exp(found[0]).sum(axis=1, keepdims=True)
    assert min(np.abs(theirs[180:] - ours).max() for theirs in offered) < 5e-3


def test_candidates_are_told_apart_where_they_first_differ(tmp_path):
    items, rng = table(400), np.random.default_rng(0)
    rows = items.loc[items.index.repeat(2)].assign(candidate=[0, 1] * 400).reset_index(drop=True)
    right = (rows["label"] == rows["candidate"]).to_numpy()
    shared = [-rng.exponential(5, size=rng.integers(15, 30)) for _ in range(400)]
    values = [[*shared[row // 2], right[row] - 2.0, *-rng.exponential(5, size=15)] for row in range(800)]
    cache = write_cache(tmp_path, rows, planted(right.astype(int), [3]), kind="candidates")
    write_log_probabilities(cache, values)
    assert score(probed(cache, baselines=True), "token_probabilities").value > 0.95


def test_validation_rows_are_those_that_chose_each_folds_layer(tmp_path):
    items = crossed()
    cache = write_cache(tmp_path, items, planted(items["label"], signal=(1, 1, 1)))
    write_log_probabilities(cache, surprising(items["label"], 0, np.random.default_rng(0)))
    result = probed(cache, baselines=True)
    rows = result.predictions("validation")
    assert list(rows) == ["item", "group", "label", "cv_fold", "method", "prediction", "logits"]
    assert rows["method"].value_counts().to_dict() == dict.fromkeys(["probe", "surface", "token_probabilities"], 240)
    tested_in = items.set_index("item")["cv_fold"]
    assert ((rows["cv_fold"] + 1) % 5 == rows["item"].map(tested_in)).all()
    test = result.predictions("baselines")
    assert (test["cv_fold"] == test["item"].map(tested_in)).all()
    for number, probes in enumerate(SavedProbes.read(result.folder).folds):
        state, index = probes.by_layer[probes.best_layer], np.flatnonzero(items["cv_fold"] == (number + 1) % 5)
        x = (cache.take([probes.best_layer], index)[0] - state["mean"]) * state["inverse_std"]
        ours = logits_of(rows[(rows["method"] == "probe") & (rows["cv_fold"] == number)])
        np.testing.assert_allclose(ours, x @ state["weight"].T + state["bias"], atol=1e-5)
    assert score(result, "linear", "train_items").value == 144


def test_missing_log_probabilities_are_announced_and_later_added_without_the_states(tmp_path, caplog):
    items = table()
    cache = write_cache(tmp_path, items, planted(items["label"], [3]))
    result = probed(cache, baselines=True, control=True)
    assert result.inputs["token_probabilities"] is None and "gets no token_probabilities" in caplog.text
    validation = result.predictions("validation")
    for path in (*cache.folder.glob("shard*"), result.folder / "validation.parquet"):
        path.unlink()

    def renewed(rows):
        write_log_probabilities(cache, rows)
        assert kept(probing(cache, baselines=True, control=True))
        return StageResult.read(result.folder)

    without = renewed(None)
    assert without.inputs["token_probabilities"] == "not available" and without.scores == result.scores
    pd.testing.assert_frame_equal(without.predictions("validation"), validation)
    assert score(renewed(surprising(items["label"], -1, np.random.default_rng(0))), "token_probabilities").value > 0.9


def test_baselines_of_an_older_version_or_a_deleted_file_are_fitted_again(tmp_path):
    items = table()
    cache = write_cache(tmp_path, items, planted(items["label"], [3]))
    result = probed(cache, baselines=True)
    (result.folder / "baselines.parquet").unlink()
    assert kept(probing(cache, baselines=True)) and len(result.predictions("baselines")) == 60
    content = json.loads((result.folder / "result.json").read_text())
    del content["inputs"]["baselines_version"]
    (result.folder / "result.json").write_text(json.dumps(content | {"scores": []}))
    assert kept(probing(cache, baselines=True)) and StageResult.read(result.folder) == result


def test_a_cross_validated_result_without_validation_rows_gets_them_once_its_states_are_back(tmp_path, caplog):
    items = crossed()
    cache = write_cache(tmp_path, items, planted(items["label"], (0, 3)))
    result = probed(cache)
    validation, weights = result.predictions("validation"), result.folder / "weights-fold-0.safetensors"
    written = weights.stat().st_mtime_ns
    (result.folder / "validation.parquet").unlink()
    mark_pruned(cache.folder)
    assert kept(probing(cache)) and "predictions of the validation items" in caplog.text
    unprune(cache.folder)
    assert kept(probing(cache)) and weights.stat().st_mtime_ns == written
    np.testing.assert_allclose(logits_of(result.predictions("validation")), logits_of(validation), atol=1e-5)


def test_a_rows_features_do_not_depend_on_the_other_rows():
    rng = np.random.default_rng(0)
    rows = [-rng.exponential(size=length) for length in rng.choice([0, 1, 5, 20], 40)]
    together = features(rows, np.ones(40, int))
    np.testing.assert_array_equal(together, np.vstack([features([row], np.ones(1, int)) for row in rows]))
    np.testing.assert_allclose(together[:, [0, 3]], [[row.sum(), len(row)] for row in rows], rtol=1e-6)
