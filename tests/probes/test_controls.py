import numpy as np
import pytest
import torch

from compose.targets import Classes
from probes.controls import control_labels, online_code
from probes.items import Items
from tests.probes.caches import planted, probed, score, table, write_cache


def test_control_labels_are_one_a_group_in_the_true_proportions_and_follow_the_seed():
    rows = table(n=400).assign(label=[0, 0, 0, 1] * 100)
    items, train = Items(rows, Classes(("a", "b")), "accuracy"), np.arange(400)
    labels = control_labels(items, train, seed=0)
    assert (labels.reshape(-1, 4).std(axis=1) == 0).all() and labels.mean() == 0.25
    assert np.array_equal(labels, control_labels(items, train, seed=0))
    assert not np.array_equal(labels, control_labels(items, train, seed=1))


def test_selectivity_tells_a_layer_that_knows_the_label_from_one_that_knows_the_group(tmp_path):
    items = table(n=960, per_group=24)
    group = np.arange(960) // 24
    states = planted(items["label"], signal=(0, 5), width=40)
    states[:, 0] += 20 * np.eye(40)[group]
    result = probed(write_cache(tmp_path, items, states), control=True, code_length=True)
    assert score(result, "control", layer=0).value > 0.9 and score(result, "control", layer=5).value < 0.65
    for layer in (0, 5):
        control = result.predictions("control").query(f"layer == {layer}")
        assert len(control) == 96 and control["item"].str.startswith("train/").all()
        expected = score(result, "linear", layer=layer).value - (control["label"] == control["prediction"]).mean()
        assert score(result, "linear", "selectivity", layer).value == pytest.approx(expected)
    assert score(result, "linear", "code_length", 5).value < 0.25
    assert score(result, "linear", "code_length", 0).value > 0.95


def test_online_code_by_hand():
    rows = table(n=16).assign(label=[0] * 15 + [1])
    calls = []

    def learn(labels, stop):
        calls.append((len(labels), stop))
        return torch.tensor([[0.0, -1e4]] * (stop - len(labels)))

    code = online_code(Items(rows, Classes(("a", "b")), "accuracy"), np.arange(16), learn)
    assert calls == [(4, 8), (8, 16)]
    # Three of the four codes follow the certain probe, and one the counts so far, each plus one.
    second = (3 * (4.5 / 5) ** 4 + ((4 * 5 / 6 + 0.5) / 5) ** 4) / 4
    third = (3 * (8.5 / 9) ** 7 * (0.5 / 9) + ((8 * 0.9 + 0.5) / 9) ** 7 * (8 * 0.1 + 0.5) / 9) / 4
    expected = [4, -np.log2(second), -np.log2(third)]
    assert code["bits"].tolist() == pytest.approx(expected) and code["uniform_bits"].sum() == 16


def test_the_controls_bear_a_single_group_and_rare_classes(tmp_path):
    items = table(n=40, per_group=40).assign(label=[0] * 8 + [1, 2] + [0] * 30)
    result = probed(write_cache(tmp_path, items, planted(items["label"])), control=True, code_length=True)
    assert all(np.isfinite(each.value) for each in result.scores)
