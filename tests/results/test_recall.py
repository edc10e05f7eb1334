"""AUROC as the headline, and recall at few false positives, against scikit-learn and on planted scores."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import recall_score, roc_auc_score, roc_curve

from compose import ComposeError
from compose.results import Score, StageResult
from compose.results.recall import read_thresholds, recall_scores
from compose.statistics import estimate, metric_value
from compose.tasks import load_task

LIKE = Score("probe", "linear_best", "", 0.0, 0)


def two_logits(scores):
    return np.c_[np.zeros(len(scores)), scores]


def planted(random, negatives, positives, together=1):
    """Negatives are standard normal, and positives 2.5 higher. Half of the variance is shared within a group."""
    labels = np.repeat([0, 1], [negatives, positives])
    groups = np.arange(len(labels)) // together
    scores = (random.normal(size=len(labels))[groups] + random.normal(size=len(labels))) / np.sqrt(2) + 2.5 * labels
    return pd.DataFrame({"label": labels, "group": groups, "score": scores, "logits": list(two_logits(scores))})


def scored(test, validation):
    return {score.metric: score for score in recall_scores(test, validation, LIKE)}


@pytest.mark.parametrize("percent", [1, 5])
def test_the_threshold_is_on_the_validation_items_roc_curve_and_is_applied_to_the_test_items(percent):
    random = np.random.default_rng(0)
    test, validation = planted(random, 700, 200), planted(random, 450, 100)
    found = scored(test, validation)
    rates, _, cuts = roc_curve(validation["label"], validation["score"], drop_intermediate=False)
    cut = cuts[rates.searchsorted(rates[rates <= percent / 100].max())]
    assert found[f"threshold_at_fpr_{percent}"].value == cut
    flagged = test["score"] > cut
    assert found[f"recall_at_fpr_{percent}"].value == pytest.approx(recall_score(test["label"], flagged))
    assert found[f"test_fpr_at_fpr_{percent}"].value == pytest.approx(
        1 - recall_score(test["label"], flagged, pos_label=0)
    )
    assert (found[f"recall_at_fpr_{percent}"].n, found[f"test_fpr_at_fpr_{percent}"].n) == (200, 700)


@pytest.mark.parametrize(("negatives", "percents"), [(0, []), (30, []), (59, []), (60, [5]), (299, [5]), (300, [1, 5])])
def test_too_few_negatives_give_no_recall_and_no_threshold(tmp_path, negatives, percents):
    random = np.random.default_rng(0)
    found = scored(planted(random, 1000, 100), planted(random, negatives, 500))
    assert found["validation_negatives"].value == negatives
    assert [percent for percent in (1, 5) if f"recall_at_fpr_{percent}" in found] == percents
    assert list(read_thresholds(StageResult(tmp_path, None, {}, list(found.values())))) == percents


def test_equal_scores_flag_nothing():
    rows = planted(np.random.default_rng(0), 400, 100).assign(logits=[np.zeros(2)] * 500)
    assert [scored(rows, rows)[metric].value for metric in ("recall_at_fpr_5", "test_fpr_at_fpr_5")] == [0, 0]


def test_each_fold_has_a_threshold_on_its_own_scale(tmp_path):
    random = np.random.default_rng(0)
    test, validation = planted(random, 200, 100), planted(random, 100, 20)
    alone = scored(test, validation)

    def folds(rows):
        moved = rows.assign(cv_fold=1, logits=list(two_logits(10 * rows["score"] + 50)))
        return pd.concat([moved, rows.assign(cv_fold=0)])

    found, cut = scored(folds(test), folds(validation)), alone["threshold_at_fpr_5"].value
    assert found["recall_at_fpr_5"].value == pytest.approx(alone["recall_at_fpr_5"].value)
    assert read_thresholds(StageResult(tmp_path, None, {}, list(found.values()))) == {5: [cut, 10 * cut + 50]}


@pytest.mark.parametrize("together", [1, 5])
def test_the_intervals_hold_the_true_rates_of_the_threshold(together):
    random, covered, rates = np.random.default_rng(0), [], []
    for _ in range(250):
        found = scored(planted(random, 300, 100, together), planted(random, 300, 0, together))
        for percent in (1, 5):
            cut = found[f"threshold_at_fpr_{percent}"].value
            truths = {f"recall_at_fpr_{percent}": norm.sf(cut - 2.5), f"test_fpr_at_fpr_{percent}": norm.sf(cut)}
            covered.append([found[name].low <= truth <= found[name].high for name, truth in truths.items()])
            rates.append(norm.sf(cut))
    coverage, mean_rates = np.reshape(covered, (-1, 4)).mean(axis=0), np.reshape(rates, (-1, 2)).mean(axis=0)
    assert (coverage >= [0.92, 0.85, 0.92, 0.92]).all()  # with about three false positives, in groups, it is 90%
    assert mean_rates == pytest.approx([0.01, 0.05], abs=0.005)


def test_auroc_within_folds_is_their_mean_whatever_their_scales():
    random, folds = np.random.default_rng(0), np.arange(600) % 4
    rows = planted(random, 400, 200).assign(fold=folds)
    wanted = np.mean([roc_auc_score(part["label"], part["score"]) for _, part in rows.groupby("fold")])
    logits = two_logits(rows["score"] * 3.0**folds + 20 * folds)
    found = estimate("auroc", rows["label"], rows["group"], [logits], folds=[folds])
    pooled = estimate("auroc", rows["label"], rows["group"], [two_logits(rows["score"])])
    assert found.value == pytest.approx(wanted)
    assert found.high - found.low == pytest.approx(pooled.high - pooled.low, rel=0.2)
    assert roc_auc_score(rows["label"], logits[:, 1]) < wanted - 0.1


def test_a_fold_of_one_class_has_no_part_in_the_auroc():
    labels, logits = np.array([0, 0, 1, 1, 0, 0]), two_logits([1, 3, 2, 4, 9, 9])
    assert metric_value("auroc", labels, logits, np.array([0, 0, 0, 0, 1, 1])) == 0.75
    assert np.isnan(metric_value("auroc", labels, logits, labels))


def task(folder, labels, keys):
    rows = pd.DataFrame({"text": [f"text {i}" for i in range(60)], "label": np.resize(labels, 60)})
    rows.to_csv(folder / "rows.csv", index=False)
    (folder / "task.yaml").write_text(
        f'source: {{files: rows.csv}}\nlabel: label\nprobe_text: "{{{{ text }}}}"\n{keys}'
    )
    return load_task(str(folder / "task.yaml"))


@pytest.mark.parametrize(
    ("labels", "keys", "positive"),
    [
        (["harmful", "safe"], "", "harmful"),
        (["harmful", "harmless"], "", "harmful"),
        (["hate", "not hate"], "", "hate"),
        (["Deceptive", "honest"], "", "Deceptive"),
        (["1", "0"], "classes: [1, 0]", "1"),
        (["yes", "no"], 'prompts: [{context: "{{ text }}?", choices: {yes: " Yes", no: " No"}}]', "yes"),
        (["cat", "dog"], "classes: [dog, cat]", "cat"),
        (["yes", "no"], "positive: No", "no"),
    ],
)
def test_the_positive_class_has_the_number_1(tmp_path, labels, keys, positive):
    found = task(tmp_path, labels, f"metric: auroc\n{keys}")
    assert found.classes[1] == positive
    assert (found.items["label"] == (found.cells["label"] == positive)).all()


@pytest.mark.parametrize(
    ("labels", "keys", "said"),
    [
        (["a", "b", "c"], "metric: auroc", "needs two classes, and the task has 3"),
        (["a", "b", "c"], "metric: auroc\nclasses: [a, b, c]", "needs two classes, and the task has 3"),
        (["1", "2", "3"], "metric: auroc\nkind: number", "this kind of task is r2"),
        (["a", "b"], "metric: auroc\npositive: c", "Name one of the classes: a, b"),
        (["a", "b"], "positive: a", "set `metric: auroc`"),
    ],
)
def test_anything_else_is_refused(tmp_path, labels, keys, said):
    with pytest.raises(ComposeError, match=said):
        task(tmp_path, labels, keys)
