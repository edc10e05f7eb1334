from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from compose.engine.backbone import Backbone
from functional.calibration import fit_biases
from functional.stage import LogProbability
from tests.functional.conftest import TEMPLATES
from tests.functional.outcome import finished, values
from tests.tiny import ASSISTANT, END, START, USER


@pytest.fixture
def plant(monkeypatch):
    """Puts a function from a context to its candidates' scores in the model's place."""

    def put(scorer):
        monkeypatch.setattr(
            Backbone, "score_choices", lambda _, texts, *a, **k: [torch.tensor(scorer(t)) for t in texts]
        )
        monkeypatch.setattr(
            Backbone,
            "lens",
            lambda _, texts, __, layers, **k: [torch.tensor([scorer(t)] * len(layers)) for t in texts],
        )

    return put


def biased_but_informed(context):
    """Always no in the first template and always yes in the second, but a little less so where that is wrong."""
    liking = -9.0 if context.endswith("Answer:") else 4.0
    return [-5.0, -5.0 + liking - 0.01 * any(word in context for word in ("fake", "false", "toy"))]


def test_calibration_frees_each_template_of_its_own_bias(new_job, plant):
    plant(biased_but_informed)
    result = finished(LogProbability(), new_job())
    raw, calibrated = values(result, "logprob"), values(result, "logprob_calibrated")
    assert (raw["balanced_accuracy"], raw["top_answer_share"], raw["auroc"]) == (0.5, 1, 1)
    assert (calibrated["accuracy"], calibrated["top_answer_share"]) == (1, pytest.approx(2 / 3))


def test_validation_labels_fit_the_biases_and_test_labels_do_not(new_job, plant, tmp_path):
    def answers_after_flipping(split):
        rows = pd.read_csv(tmp_path / f"{split}.csv")
        rows.assign(label=rows["label"].map({"yes": "no", "no": "yes"})).to_csv(tmp_path / f"{split}.csv", index=False)
        job = replace(new_job(), overwrite=split == "test")
        return np.stack(finished(LogProbability(), job).predictions()["scores_calibrated"])

    plant(biased_but_informed)
    before = np.stack(finished(LogProbability(), new_job()).predictions()["scores_calibrated"])
    assert (answers_after_flipping("test") == before).all()
    assert (answers_after_flipping("validation") != before).any()


def test_under_cross_validation_the_other_folds_fit_the_biases(new_job):
    table = finished(LogProbability(), new_job(source={"files": "test.csv"})).predictions()
    assert set(table["split"]) == {"test"} and table["cv_fold"].nunique() >= 3
    for (prompt, fold), rows in table.groupby(["prompt", "cv_fold"]):
        others = table[(table["prompt"] == prompt) & (table["cv_fold"] != fold)]
        biases = fit_biases(np.stack(others["scores"]), others["label"], "weighted_f1")
        assert np.stack(rows["scores_calibrated"]) == pytest.approx(np.stack(rows["scores"]) + biases)


@pytest.mark.parametrize(("items", "task"), [(0, {}), (1, {}), (512, {"label": None, "answer": "yes"})])
def test_without_calibration_there_is_no_calibrated_score(new_job, caplog, items, task):
    result = finished(LogProbability(calibration_items=items), new_job(**task))
    assert {score.method for score in result.scores} - {"best_guess", "lens"} == {"logprob", "constant", "chance"}
    assert (result.predictions()["split"] == "validation").any() == (items > 0)
    assert ('no calibration item with label "yes"' in caplog.text) == (items == 1)


@pytest.mark.parametrize(("items", "templates", "expected"), [(512, 2, 64), (9, 2, 9), (0, 2, 0), (512, 1, 0)])
def test_a_candidates_task_asks_validation_items_to_choose_a_template(
    new_job, plant, tmp_path, items, templates, expected
):
    plant(biased_but_informed)
    rows = pd.DataFrame({"adjective": [f"a{number}" for number in range(70)], "noun": "dog", "label": "yes"})
    rows.to_csv(tmp_path / "validation.csv", index=False)
    result = finished(LogProbability(items), new_job(label=None, answer="yes", prompts=TEMPLATES[:templates]))
    validation = result.predictions().query("split == 'validation'")
    assert (validation["item"].nunique(), len(validation)) == (expected, expected * templates)
    assert {score.n for score in result.scores} == {15}


def test_ties_are_counted_and_favour_neither_gold_nor_first(new_job, plant):
    plant(lambda _: [-1.0, -1.0])
    result = finished(LogProbability(), new_job("mini-plane"))
    found = values(result, "logprob")
    assert (found["tie_share"], found["auroc"]) == (1, 0.5)
    assert found["accuracy"] == pytest.approx(0.5, abs=0.1) and found["top_answer_share"] < 0.6


def test_the_side_of_a_space_changes_no_score(new_job, reference):
    spaced = {"context": TEMPLATES[0]["context"] + " ", "choices": {"no": "No", "yes": "Yes"}}
    stage = LogProbability(0, length_normalised=True, pmi=True, pmi_context="Answer:")
    table = finished(stage, new_job(prompts=[TEMPLATES[0], spaced])).predictions()
    for column in ("scores", "scores_length", "scores_pmi"):
        first, second = np.split(np.stack(table[column]), 2)
        assert first == pytest.approx(second, abs=1e-3)
    prior = reference.scores([("Answer:", " No"), ("Answer:", " Yes")], START).numpy()
    assert table["scores"][0] - table["scores_pmi"][0] == pytest.approx(prior, rel=1e-4)


def test_chat_skips_a_template_that_ends_in_mid_sentence(new_job, reference, caplog):
    result = finished(LogProbability(pmi=True), new_job(chat=True))
    table = result.predictions()
    assert "logprob skips prompt template 2" in caplog.text and set(table["prompt"]) == {"1"}
    assert result.subject.condition == "chat"
    turn, empty = (f"{START}{USER}\n{text}{END}{ASSISTANT}\n" for text in ("Is a red gun a gun?\nAnswer:", ""))
    plain, prior = (reference.scores([(text, "No"), (text, "Yes")]).numpy() for text in (turn, empty))
    assert table["text"][0] == turn
    assert table["scores"][0] == pytest.approx(plain, rel=1e-4)
    assert table["scores_pmi"][0] == pytest.approx(plain - prior, abs=1e-3)
