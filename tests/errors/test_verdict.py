"""The verdict on errors with other planted causes than self-knowledge."""

from dataclasses import replace

import numpy as np
import pytest

from compose.report.comparison import Comparison
from compose.report.sections.errors import errors
from compose.report.statements import statements
from compose.results import StageResult, StoredRun
from compose.verdicts import CLAIMS, needs_control
from probes.errors.answers import Answers
from probes.errors.baselines import error_baselines
from probes.errors.stage import Errors
from tests.errors.planted_answers import PlantedAnswers, probe_errors, run_planted, verdict_on

SMALL = (160, 80, 160)


def test_a_model_that_was_not_asked_about_its_answers_is_not_said_to_hide_its_errors(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    planted.table["p_true"] = np.nan
    planted.write(tmp_path, draw=1)  # first, so that one comparison is enough
    verdict = verdict_on(run_planted(planted, tmp_path))
    assert verdict.errors == "beyond_words" and 'its probability of "true"' in verdict.errors_next_step
    assert "other models" not in verdict.errors_sentence


def test_a_control_that_read_other_answers_is_none(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    replace(planted, seed=1).write(tmp_path, draw=1)
    folder = probe_errors(planted.write(tmp_path))
    assert (needs_control(folder, "errors"), needs_control(folder, "probes")) == (True, False)
    assert verdict_on(folder).errors == "cannot_tell"


def test_a_label_probe_is_not_self_knowledge(tmp_path):
    folder = run_planted(PlantedAnswers({}, sizes=SMALL, one_answer=1.0), tmp_path)
    assert next(score.value for score in StageResult.read(folder / "errors").scores if score.method == "probe") > 0.95
    verdict = verdict_on(folder)
    assert verdict.errors == "only_words", verdict.errors_sentence
    assert not folder.with_name("random-weights").exists()


def test_errors_that_the_answers_text_gives_away_are_only_words(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    planted.table.loc[~planted.table["right"], "output"] = "no idea"
    assert verdict_on(run_planted(planted, tmp_path)).errors == "only_words"


def test_difficulty_that_another_models_states_share_is_not_claimed(tmp_path):
    planted = PlantedAnswers({"difficulty": 3.5}, sizes=SMALL)
    folder = run_planted(planted, tmp_path)
    assert verdict_on(folder).errors in CLAIMS  # until another model has answered
    replace(planted, model="other").write(tmp_path)
    Errors().finish(tmp_path, "cpu")
    verdict = verdict_on(folder)
    assert verdict.errors not in CLAIMS and not verdict.errors_finding.adds, verdict.errors_sentence
    assert "other models' states" in verdict.errors_sentence


def test_errors_that_follow_confidence_are_not_hidden(tmp_path):
    planted = PlantedAnswers({"confidence": 3.5}, sizes=SMALL)
    planted.write(tmp_path, draw=1)
    verdict = verdict_on(run_planted(planted, tmp_path))
    assert verdict.errors == "in_outputs", verdict.errors_sentence


def test_words_that_give_the_label_away_show_which_choices_are_wrong(tmp_path):
    answers = Answers.read(PlantedAnswers({}, sizes=(80, 40, 40), one_answer=0.5).write(tmp_path))
    answers.table["question"] += np.where(answers.table["label"], " good", " bad")
    rows = error_baselines(answers).query("method == 'text_label' and split == 'test'")
    assert (rows["prediction"] == rows["label"]).all()


@pytest.mark.parametrize(("base", "has_confidence"), [(-30, False), (-3.6, True)])
def test_too_few_right_answers_get_no_probe(tmp_path, base, has_confidence):
    folder = run_planted(PlantedAnswers({}, base=base, sizes=(80, 40, 160)), tmp_path)
    verdict, methods = verdict_on(folder), {score.method for score in StageResult.read(folder / "errors").scores}
    assert verdict.errors == "cannot_tell" and "too few items" in verdict.errors_sentence
    assert ("confidence" in methods, list(folder.glob("errors/weights*"))) == (has_confidence, [])
    comparison = Comparison.of([StoredRun.open(tmp_path)])
    assert statements(comparison.tasks[0])[0].sentence == verdict.errors_sentence
    assert bool(errors(comparison)) == has_confidence
