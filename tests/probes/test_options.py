"""Items with different numbers of options: nothing may see the places at which an item has none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from compose.targets import RightOption
from probes.controls import control_labels
from probes.items import Items
from probes.settings import Training
from tests.probes.caches import logits_of, planted, probed, score, table, write_cache

CLASSES = tuple(f"option {place}" for place in range(1, 7))


def uneven(n):
    """A row for each option of items that have two, three or six, and whether it is the right one."""
    counts = np.resize([2, 3, 6], n)
    items = table(n, per_group=1).assign(n_options=counts, label=np.random.default_rng(1).integers(counts))
    rows = items.loc[items.index.repeat(counts)].reset_index(drop=True)
    return rows, (rows.groupby("item").cumcount() == rows["label"]).to_numpy()


def test_the_probe_ranks_each_items_own_options_as_scikit_learn_does(tmp_path):
    rows, is_right = uneven(240)
    states = planted(is_right.astype(int), signal=(1,))
    texts = [f"{'sure' if flag else 'hardly'} so" for flag in is_right]
    cache = write_cache(tmp_path, rows.assign(text=texts), states, kind="options", classes=CLASSES)
    result = probed(cache, l2=[0.1], control=True, code_length=True, baselines=True)

    train, test = (rows["split"] == split for split in ("train", "test"))
    x = StandardScaler().fit(states[train, 0]).transform(states[:, 0])
    margins = LogisticRegression(C=10 / train.sum(), tol=1e-8).fit(x[train], is_right[train]).decision_function(x[test])
    ours = logits_of(result.predictions().query("split == 'test'"))
    np.testing.assert_allclose(ours[np.isfinite(ours)], margins, atol=2e-3)
    by_item = [part for _, part in pd.DataFrame({"y": is_right[test], "m": margins}).groupby(rows["item"][test].values)]
    pairs = np.mean([roc_auc_score(part["y"], part["m"]) for part in by_item])
    assert score(result, "linear_best", "pairwise_accuracy").value == pytest.approx(pairs)
    assert score(result, "linear_best").value == pytest.approx(np.mean([p["y"][p["m"].idxmax()] for p in by_item]))
    assert score(result, "chance").value == pytest.approx((1 / 2 + 1 / 3 + 1 / 6) / 3)
    assert score(result, "surface").value == 1
    assert result.predictions("code")["uniform_bits"].sum() == pytest.approx(40 * np.log2(2 * 3 * 6))
    assert all(np.isfinite(found.value) for found in result.scores)
    assert not {"auroc", "balanced_accuracy", "weighted_f1"} & {found.metric for found in result.scores}


def test_a_network_chooses_among_the_options_that_there_are(tmp_path):
    rows, is_right = uneven(120)
    cache = write_cache(tmp_path, rows, planted(is_right.astype(int), signal=(9,)), kind="options", classes=CLASSES)
    training = Training(learning_rate=0.1, max_epochs=3)
    assert score(probed(cache, network={"class_path": "probes.mlp.MLP"}, training=training), "mlp_best").value == 1


def test_the_control_task_keeps_the_right_option_only_by_chance():
    items = Items(uneven(6000)[0], RightOption(CLASSES), "accuracy")
    labels = control_labels(items, np.arange(6000), seed=0)
    assert (labels < items.n_options).all()
    kept = pd.Series(labels == items.labels).groupby(items.n_options).mean()
    np.testing.assert_allclose(kept, 1 / kept.index, atol=0.03)
