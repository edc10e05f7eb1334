"""The metrics that choose layers and biases, and the choice among tied candidates."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, roc_auc_score

from compose.results import metrics
from compose.statistics import metric_value
from compose.statistics.choices import UNREADABLE, choose


def test_a_constant_answer_on_addone_scores_the_published_figure():
    labels, answers = np.repeat([0, 1], [330, 57]), np.zeros(387, int)
    assert metric_value("weighted_f1", labels, answers) == pytest.approx(0.7849, abs=5e-5)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 2], [3]])
def test_unreadable_answers_and_missing_classes(present):
    rng = np.random.default_rng(0)
    labels, answers = rng.choice(present, 200), rng.integers(UNREADABLE, 4, 200)
    expected = {
        "accuracy": accuracy_score(labels, answers),
        "balanced_accuracy": balanced_accuracy_score(labels, answers),
        "weighted_f1": f1_score(labels, answers, average="weighted", zero_division=0),
    }
    assert {metric: metric_value(metric, labels, answers) for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1, 1e4], ids=["logits in [0, 1]", "margins that a sigmoid would tie"])
def test_auroc_is_that_of_the_margin(scale):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    logits = scale * (rng.random((200, 2)) + np.eye(2)[labels] / 3) * 0.75
    expected = roc_auc_score(labels, logits[:, 1] - logits[:, 0])
    assert metric_value("auroc", labels, logits) == pytest.approx(expected)


def test_auroc_of_several_classes_is_the_mean_of_each_against_the_rest():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    logits = rng.normal(size=(200, 3)) + np.eye(3)[labels]
    expected = roc_auc_score(labels, softmax(logits, axis=1), multi_class="ovr")
    assert metric_value("auroc", labels, logits) == pytest.approx(expected)
    assert np.isnan(metric_value("auroc", np.ones(200), logits))


@pytest.mark.parametrize("prompts", [1, 3, 6, 7, 10])
def test_a_perfect_score_is_1_and_inside_its_interval(prompts):
    labels = np.arange(30) % 3
    table = pd.DataFrame({"label": labels, "prediction": labels, "group": range(30), "logits": list(np.eye(3)[labels])})
    asked = pd.concat([table.assign(item=range(30), prompt=str(prompt)) for prompt in range(prompts)])
    scores = metrics.prompt_scores(asked, "behaviour", "logprob", "prediction", "logits")
    scores = [score for score in scores if not score.metric.endswith("_spread")]
    assert len(scores) == 4 * (prompts + 1)
    assert all(score.low < score.value == score.high == 1 for score in scores)


def test_ties_are_counted_and_favour_no_option():
    scores = np.tile([-1.0, -5.0, -1.0], (2000, 1))
    scores[0] = [-3, -2, -4]
    keys = [f"test/{i}" for i in range(2000)]
    chosen, tied = choose(scores, keys)
    assert (chosen[0], tied.sum()) == (1, 1999)
    assert set(chosen[1:]) == {0, 2} and np.mean(chosen == 0) == pytest.approx(0.5, abs=0.04)
    assert choose(scores[::-1], keys[::-1])[0].tolist() == chosen[::-1].tolist()
