"""An estimator in one file is fitted, saved, transferred, applied and reported, with no other change."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax
from sklearn.linear_model import LinearRegression
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import StandardScaler

from compose import Activations, ComposeError, load_probe
from compose.results import StageResult
from compose.study import Study, run_study
from tests.estimators import nearest_mean
from tests.probes.caches import kept, logits_of, planted, probed, probing, score, table, write_cache
from tests.study.harness import write_task
from tests.tiny import save_tiny

NEAREST = {"class_path": f"{nearest_mean.__name__}.NearestMean"}
ONE_FEATURE = {"class_path": f"{nearest_mean.__name__}.OneFeature"}


def nearness(train, labels, test):
    scaler = StandardScaler().fit(train)
    centres = pd.DataFrame(scaler.transform(train)).groupby(np.asarray(labels)).mean().to_numpy()
    return -euclidean_distances(scaler.transform(test), centres, squared=True)


def test_a_study_takes_it_to_the_report_and_to_new_rows(tmp_path, monkeypatch, unsaved_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    shutil.copy(nearest_mean.__file__, file := tmp_path / "mine.py")
    save_tiny(tmp_path / "a", num_hidden_layers=1)
    write_task(tmp_path)
    estimator = {"class_path": "mine.NearestMean", "init_args": {"sharpness": 0.1}}
    own = {"init_args": {"estimator": estimator, "name": "nearest", "baselines": False, "control": False}}
    run_study(Study(["a"], ["sizes.yaml"], "run", stages={"probes": own, "mcq": None}, random_weights=False))

    assert "nearest probe" in (tmp_path / "run" / "report.html").read_text()
    folder = tmp_path / "run" / "a" / "sizes" / "default"
    rows, cache = StageResult.read(folder / "probes-nearest").predictions(), Activations.open(folder / "activations")
    rows = rows.query("chosen")
    train, test = (cache.layer(rows["layer"].iloc[0], split).numpy() for split in ("train", "test"))
    expected = 0.1 * nearness(train, cache.items.query("split == 'train'")["label"], test)
    np.testing.assert_allclose(logits_of(rows), expected, atol=1e-3)
    predicted = load_probe(folder).predict(pd.read_csv("sizes-test.csv"))
    np.testing.assert_allclose(predicted.filter(like="probability_"), softmax(expected, axis=1), atol=1e-3)
    file.write_text(file.read_text() + "\nEDITED = True\n")
    with pytest.raises(ComposeError, match="has changed since"):
        load_probe(folder)


def test_it_gets_the_controls_and_transfers(tmp_path):
    items = table(classes=3)
    ours, theirs = planted(items["label"]), planted(items["label"], seed=1)
    cache = write_cache(tmp_path, items, ours)
    result = probed(cache, estimator=NEAREST, control=True, code_length=True)
    assert load_file(result.folder / "weights.safetensors")["centres"].shape == (3, 3, 8)
    assert score(result, "nearestmean_control", layer=5).value < 0.6 < score(result, "nearestmean_best").value
    assert score(result, "nearestmean", "code_length", 5).value < 0.6
    assert kept(probing(cache, estimator=NEAREST, control=True, code_length=True))
    sharper = NEAREST | {"init_args": {"sharpness": 2}}
    assert not kept(probing(cache, estimator=sharper, control=True, code_length=True))

    other = write_cache(tmp_path, items, theirs, task="other")
    rows = probed(other, fit=False, estimator=NEAREST, source="task").predictions().query("chosen")
    expected = nearness(ours[:120, 1], items["label"][:120], theirs[180:, 1])
    np.testing.assert_allclose(logits_of(rows), expected, atol=1e-3)


def test_a_regressor_fits_numbers_and_a_classifier_classes(tmp_path):
    states = np.random.default_rng(0).normal(size=(240, 2, 4))
    y = 10 + 3 * states[:, 1, 2] + states[:, 1, 0]
    numbers = write_cache(tmp_path / "a", table().assign(label=y), states, kind="number", classes=("y",), metric="r2")
    classes = write_cache(tmp_path / "b", table(), states)
    applies = [probing(cache, estimator=own).applies for cache in (numbers, classes) for own in (ONE_FEATURE, NEAREST)]
    assert applies == [True, False, False, True]
    expected = LinearRegression().fit(states[:120, 1, 2:3], y[:120]).predict(states[180:, 1, 2:3])
    rows = probed(numbers, estimator=ONE_FEATURE).predictions().query("chosen")
    np.testing.assert_allclose(rows["prediction"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": {"class_path": "sklearn.svm.SVC"}}, "not a subclass"),
        ({"estimator": NEAREST | {"init_args": {"sharp": 1}}}, "sharp"),
        ({"estimator": {"init_args": {}}}, "Give it a `class_path`"),
        ({"estimator": NEAREST, "network": {"class_path": "probes.mlp.MLP"}}, "a stage of its own"),
    ],
)
def test_faulty_settings_are_explained(tmp_path, settings, message):
    with pytest.raises(ComposeError, match=message):
        probed(write_cache(tmp_path, table(), np.zeros((240, 1, 2))), **settings)
