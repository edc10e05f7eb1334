"""Running a stage, and checking its scores against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

from compose.results import StageResult


def finished(stage, job):
    stage.run(job)
    return StageResult.read(job.folder / stage.folder)


def values(result, method, prompt="mean", slice=""):
    wanted = (method, prompt, slice)
    return {score.metric: score.value for score in result.scores if (score.method, score.prompt, score.slice) == wanted}


def assert_scored_as_by_sklearn(result, method, column):
    """In each template, in their mean and spread, and on a slice: all from the test rows of the predictions."""
    test = result.predictions().query("split == 'test'")
    for name, part in [("", test), ("noun=dog", test[test["slice:noun"] == "dog"])]:
        each = {prompt: _by_sklearn(rows["label"], rows[column]) for prompt, rows in part.groupby("prompt")}
        across = {metric: [scores[metric] for scores in each.values()] for metric in each["1"]}
        mean = {metric: np.mean(found) for metric, found in across.items()}
        spread = {f"{metric}_spread": np.std(found) for metric, found in across.items()}
        for prompt, expected in (each | {"mean": mean | spread}).items():
            found = values(result, method, prompt, name)
            assert {metric: found[metric] for metric in expected} == pytest.approx(expected, abs=1e-6)
    whole = [score for score in result.scores if (score.method, score.slice) == (method, "")]
    assert {score.n for score in whole} == {test["item"].nunique()}
    assert all(score.low <= score.value <= score.high for score in whole if score.metric == "accuracy")


def _by_sklearn(labels, predictions):
    return {
        "accuracy": accuracy_score(labels, predictions),
        "balanced_accuracy": recall_score(labels, predictions, labels=np.unique(labels), average="macro"),
        "weighted_f1": f1_score(labels, predictions, average="weighted"),
    }
