"""Tables of predictions become scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from compose.results import metrics
from compose.statistics import estimate


def table(seed=0, prompt="1"):
    labels = (np.arange(120) % 3 == 0).astype(int)
    logits = np.random.default_rng(seed).normal(size=(120, 2)) + np.eye(2)[labels]
    columns = {"item": [f"test/{i}" for i in range(120)], "group": [f"g{i // 4}" for i in range(120)]}
    kind = np.where(np.arange(120) < 60, "early", np.where(labels == 1, "positive", ""))
    return pd.DataFrame(columns | {"slice:kind": kind}).assign(
        label=labels, prompt=prompt, logits=list(logits), prediction=logits.argmax(axis=1)
    )


def by_name(scores):
    return {(score.slice, score.metric): score for score in scores}


def f1(rows):
    return f1_score(rows["label"], rows["prediction"], average="weighted")


def test_scores_by_slice_with_their_intervals():
    rows = table()
    scores = by_name(metrics.class_scores(rows, "probe", "linear", "1", 5, logits="logits"))
    assert {name for name, _ in scores} == {"", "kind=early", "kind=positive"}
    assert ("kind=positive", "auroc") not in scores
    whole, early = scores["", "weighted_f1"], scores["kind=early", "auroc"]
    expected = estimate("weighted_f1", rows["label"], rows["group"], [rows["prediction"]])
    assert (whole.value, whole.low, whole.high) == pytest.approx((f1(rows), expected.low, expected.high))
    assert scores["kind=early", "weighted_f1"].value == pytest.approx(f1(rows[:60]))
    assert early.value == pytest.approx(roc_auc_score(rows["label"][:60], np.diff(np.stack(rows["logits"][:60]))))
    assert early.low < early.value < early.high and (early.n, early.layer) == (60, 5)


def test_an_item_asked_in_two_orders_counts_once():
    once = by_name(metrics.class_scores(table(), "behaviour", "mcq_strict"))["", "accuracy"]
    twice = by_name(metrics.class_scores(pd.concat([table()] * 2), "behaviour", "mcq_strict"))["", "accuracy"]
    assert twice.n == 120 and twice.low <= once.low + 0.003


def test_the_mean_over_templates_joins_them_by_item():
    first, second = table(), table(1, "2")
    both = pd.concat([first, second.sample(frac=1, random_state=0)])
    found = metrics.prompt_scores(both, "behaviour", "logprob", "prediction", "logits")
    scores = by_name(score for score in found if score.prompt == "mean")
    expected = estimate("weighted_f1", first["label"], first["group"], [first["prediction"], second["prediction"]])
    mean = scores["", "weighted_f1"]
    assert (mean.value, mean.low) == pytest.approx(((f1(first) + f1(second)) / 2, expected.low))
    assert scores["", "weighted_f1_spread"].value == pytest.approx(abs(f1(first) - f1(second)) / 2, abs=1e-6)
    assert {score.prompt for score in found} == {"1", "2", "mean"}


def test_shares_count_half_credit_and_average_over_templates():
    rows = table().assign(correct=np.tile([1, 0.5, 0.5, 1], 30))
    scores = metrics.share_scores(rows, "correct", "baseline", "token_overlap", "accuracy")
    assert scores[0].low < scores[0].value == 0.75 < scores[0].high
    scores += metrics.share_scores(rows.assign(correct=True), "correct", "baseline", "token_overlap", "accuracy")
    mean = by_name(metrics.over_prompts(scores))["", "accuracy"]
    assert (mean.value, mean.low) == (0.875, None)


def test_the_constant_answer_is_the_commonest_label():
    scores = metrics.baselines(pd.DataFrame({"label": np.repeat([0, 1], [57, 330])}), 2)
    values = {(score.method, score.metric): score.value for score in scores}
    assert values["constant", "weighted_f1"] == pytest.approx(0.7849, abs=5e-5)
    assert values["constant", "balanced_accuracy"] == values["chance", "accuracy"] == 0.5
