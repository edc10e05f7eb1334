from pathlib import Path

import pytest

from compose.results import Headline, Score, StageResult, StoredRun, Subject

SUBJECT = Subject("tiny", "", "", "task", "default", "accuracy", ("no", "yes"), "", "weights", "items")


def stage(name, view, *scores):
    made = [Score(view, method, "accuracy", value, 10, "2", layer) for method, layer, value in scores]
    return StageResult(Path(name), SUBJECT, {}, made)


LINEAR = stage("probes", "probe", ("linear", 1, 0.9), ("linear", 2, 0.7), ("linear_best", 2, 0.7))
OWN = stage("probes-mlp", "probe", ("mlp", 1, 0.95), ("mlp_best", 1, 0.95))
TRANSFER = stage("transfer-other", "probe", ("transfer:other_best", 1, 0.99))
COSINE = stage("cosine", "similarity", ("cosine", 10, 0.6), ("cosine", 2, 0.8), ("cosine_centred", 12, 0.9))
ANSWERS = stage("logprob", "behaviour", ("logprob", None, 0.5))


@pytest.mark.parametrize(
    ("results", "method", "layer", "value"),
    [
        ([TRANSFER, OWN, LINEAR, ANSWERS], "linear", 2, 0.7),
        ([TRANSFER, OWN], "mlp", 1, 0.95),
        ([ANSWERS, COSINE], "cosine", 10, 0.6),
    ],
)
def test_the_test_items_choose_neither_the_probe_nor_its_layer(results, method, layer, value):
    headline = Headline.leading(results)
    score = headline.score("accuracy")
    assert (headline.method, score.layer, score.value) == (method, layer, value)
    assert headline.score("auroc") is headline.score("accuracy", "size=big") is None


def test_a_transfer_and_the_answers_never_lead():
    assert Headline.leading([TRANSFER, ANSWERS]) is None
    assert (Headline(TRANSFER).method, Headline(ANSWERS).method) == ("transfer:other", "")


def test_the_probe_meets_the_template_that_it_read_or_else_the_mean():
    assert [Headline(LINEAR).prompt_among(asked) for asked in (["1", "2"], ["1"])] == ["2", "mean"]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_rows_give_the_headline_score(name):
    headlines = map(Headline, StoredRun.open(Path(__file__).parents[1] / name / "run").results)
    scored = [(headline.rows(), score) for headline in headlines if (score := headline.score("accuracy"))]
    assert len(scored) >= 8
    for rows, score in scored:
        right = rows["correct"] if "correct" in rows else rows["prediction"] == rows["label"]
        assert (len(rows), right.mean()) == (score.n, pytest.approx(score.value))
