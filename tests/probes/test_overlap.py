"""A transferred probe's scores without the test items that it was fitted on."""

import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

from compose.report import summary
from compose.report.comparison import Comparison
from compose.report.sections.transfer import transfer
from compose.report.statements import TRANSFER, statements
from compose.results import StoredRun
from compose.results.transfers import TransferScores
from probes.overlap import TaskItems, met_in
from tests.probes.caches import logits_of, planted, probed, score, table, write_cache
from tests.probes.test_transfer import applied


def items(texts, splits, groups=None, values=None):
    names = [f"rows/{place + 1}" for place in range(len(texts))]
    rows = pd.DataFrame({"item": names, "text": texts, "split": splits, "group": groups or names})
    return TaskItems(rows, dict(zip(names, values, strict=True)) if values else {})


def seen(source, target):
    return [bool(folds) for folds in met_in(source, target).values()]


def test_an_item_is_recognised_under_another_template_but_not_by_its_place():
    source = items(["Lyon is in Peru.", "Oslo is in Mali.", "Rome is in Fiji."], ["train", "validation", "test"])
    texts = [
        f"True? {city} is not in {land}." for city, land in map(str.split, ["Peru Lyon", "OSLO Mali", "Rome Fiji"])
    ]
    assert seen(source, items(texts, "test")) == [False, True, False]


def test_an_item_is_recognised_by_any_of_its_groups():
    source = items(["a", "b"], ["train", "test"], ["Lyon", "Rome"], [["Lyon", "Oslo"], ["Rome", "Bern"]])
    assert seen(source, items(["c", "d", "e"], "test", ["oslo", "Bern", "Kyiv"])) == [True, False, False]


def test_seen_items_cannot_hide_an_inverted_probe(tmp_path):
    fitted, tested = table(), table(seed=1, per_group=1)
    probed(write_cache(tmp_path, fitted, planted(fitted["label"], [4]), task="source"))
    is_new = np.arange(240) >= 216
    tested["group"] = np.where(is_new, "new " + tested["group"], [f"g{row % 40}" for row in range(240)])
    cache = write_cache(tmp_path, tested, planted((tested["label"] + is_new) % 2, [4], seed=1), task="target")
    result = probed(cache, source="source")
    found, rows = TransferScores.of(result.scores, "transfer:source"), result.predictions()
    assert rows["seen"].tolist() == (~is_new[180:]).tolist() and found.seen_share == pytest.approx(0.6)
    margins = np.diff(logits_of(rows))[:, 0]
    assert found.by_metric["auroc"].value == pytest.approx(roc_auc_score(rows["label"], margins))
    assert found.standing("auroc").value == pytest.approx(roc_auc_score(rows["label"][36:], margins[36:]))
    assert found.by_metric["auroc"].value > 0.5 and score(result, "transfer:source_best", "inverted").value == 1
    comparison = Comparison.of([StoredRun.open(tmp_path)])
    (inverted,) = (said for task in comparison.tasks for said in statements(task) if said.topic == TRANSFER)
    assert inverted.entry.subject.task == "target" and "fitted on source" in inverted.sentence
    assert not inverted.warnings and "are left out" in transfer(comparison).blocks[1].caption


def test_a_target_that_was_seen_whole_has_no_clean_score(tmp_path):
    fitted = table()
    probed(write_cache(tmp_path, fitted, planted(fitted["label"], [4]), task="source"))
    tested = fitted.assign(split=fitted["split"][::-1].to_numpy())
    result = probed(write_cache(tmp_path, tested, planted(tested["label"], [4]), task="target"), source="source")
    assert TransferScores.of(result.scores, "transfer:source").may_be_inflated


def test_a_cross_validated_source_answers_with_the_fold_that_held_the_item_out(tmp_path):
    fitted = table().assign(split="test", cv_fold=np.arange(240) // 4 % 3)
    source = probed(write_cache(tmp_path, fitted, planted(fitted["label"], [2]), task="source"))
    cache = write_cache(tmp_path, table(seed=1), planted(table(seed=1)["label"], [2], seed=1), task="target")
    unseen = probed(cache, source="source").predictions("unseen").set_index("item").loc[fitted["item"][180:]]
    by_fold = [applied(path, 0, cache.layer(0, "test")) for path in sorted(source.folder.glob("*.safetensors"))]
    np.testing.assert_allclose(logits_of(unseen), np.array(by_fold)[fitted["cv_fold"][180:], range(60)], atol=1e-5)


def test_a_held_out_item_has_no_say_in_the_layer_that_reads_it(tmp_path):
    fitted = table().assign(split="test", cv_fold=np.arange(240) // 4 % 3)
    is_first = (fitted["cv_fold"] == 0).to_numpy()[:, None, None]
    states = np.where(is_first, planted(fitted["label"], [0, 6]), planted(fitted["label"], [4, 2]))
    source = probed(write_cache(tmp_path, fitted, states, task="source"))
    chosen = [int(load_file(path)["best_layer"]) for path in sorted(source.folder.glob("*.safetensors"))]
    assert len(set(chosen)) == 2
    unseen = probed(write_cache(tmp_path, fitted, states, task="target"), source="source").predictions("unseen")
    assert unseen["layer"].tolist() == [chosen[fold] for fold in unseen["cv_fold"]]
    own = source.predictions().query("chosen").set_index("item").loc[unseen["item"]]
    np.testing.assert_allclose(logits_of(unseen), logits_of(own), atol=1e-5)


def test_a_transfer_whose_overlap_is_unknown_is_not_shown_as_clean(tmp_path):
    fitted = table()
    probed(source := write_cache(tmp_path, fitted, planted(fitted["label"], [4]), task="source"))
    shutil.rmtree(source.folder)
    probed(write_cache(tmp_path, fitted, planted(fitted["label"], [4]), task="target"), source="source")
    run = StoredRun.open(tmp_path)
    figure = transfer(Comparison.of([run])).blocks[1]
    assert "may be inflated" in figure.caption and figure.images.wide.svg.count("†<".encode()) == 1
    assert "overlap not checked" in summary([run])


def test_the_folds_offsets_on_another_task_do_not_drown_the_ranking(tmp_path):
    fitted = table().assign(split="test", cv_fold=np.arange(240) // 4 % 3)
    states = planted(fitted["label"], [4], width=32)
    probed(write_cache(tmp_path, fitted, states, task="source"))
    states[..., 2:] += 300 * np.random.default_rng(0).normal(size=30)  # alike for all items, so no order changes
    result = probed(write_cache(tmp_path, fitted, states, task="target"), source="source")
    rows = result.predictions("unseen").assign(margin=lambda rows: np.diff(logits_of(rows))[:, 0])
    within = np.mean([roc_auc_score(fold["label"], fold["margin"]) for _, fold in rows.groupby("cv_fold")])
    assert roc_auc_score(rows["label"], rows["margin"]) < 0.8 < within
    assert score(result, "transfer:source_best", "unseen_auroc").value == pytest.approx(within, abs=0.02)
