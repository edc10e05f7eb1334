"""The verdict on planted errors, with all of its evidence and with parts of it missing."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from compose.report.comparison import Comparison
from compose.report.sections.errors import errors
from compose.report.statements import statements
from compose.results import StageResult, StoredRun
from compose.verdicts import CLAIMS, judge, needs_control
from probes.errors.answers import Answers
from probes.errors.baselines import error_baselines
from tests.errors.planted_answers import PlantedAnswers, probe_errors, run_planted

SMALL = (160, 80, 160)


def verdict_on(folder):
    return next(v for v in judge(StoredRun.open(folder.parents[2])).verdicts if v.subject.model == "model")


def test_self_knowledge_is_found_and_reported(finished):
    judged = judge(StoredRun.open(finished.parents[2]))
    row = judged.table.iloc[0]
    assert row["errors"] == "beyond_outputs" and not needs_control(finished, "errors")
    assert "the untrained architecture, other models' states and the model's confidence" in row["errors_sentence"]
    table = judged.run.table.query("model == 'model' and condition == 'default'").drop_duplicates("method")
    value = table.set_index("method")["value"]
    assert f"{value['errors_beyond_confidence']:.2f} bits" in row["errors_sentence"]
    assert value["errors_over_confidence"] == pytest.approx(value["probe"] - value["confidence"])
    assert value["errors_over_untrained"] == pytest.approx(value["probe"] - value["random_weights"])


def test_the_report_shows_the_verdict_a_figure_and_every_baseline(folder):
    shutil.rmtree(folder.parents[2] / "other")
    comparison = Comparison.of([StoredRun.open(folder.parents[2])])
    assert statements(comparison.tasks[0])[0].sentence == verdict_on(folder).errors_sentence
    table, figure = errors(comparison).blocks[1].blocks
    assert b"by confidence" in figure.images.wide.svg
    names = [row.cells[0].text for row in table.rows]
    assert names[:2] == ["Its states at the answer, layer 5", "Its confidence"]
    assert {"The states of other", "The untrained architecture"} < set(names)
    assert all(row.cells[2] for row in table.rows[1:])


def test_a_claim_waits_for_a_model_that_has_answered_since(folder, planted):
    replace(planted, model="third").write(folder.parents[2])
    verdict = verdict_on(folder)
    assert verdict.errors == "cannot_tell" and "have yet to meet other models' states" in verdict.errors_sentence
    assert "incomplete_evidence" in verdict.flags


@pytest.mark.parametrize(
    "lost", ["error-comparison/predictions.parquet", "error-comparison/result.json", "answers/predictions.parquet"]
)
def test_a_missing_file_leaves_no_claim(folder, lost):
    (folder / lost).unlink()
    assert "beyond_outputs" not in [v.errors for v in judge(StoredRun.open(folder.parents[2])).verdicts]


@pytest.mark.parametrize("lost", ["predictions", "baselines", "confidence", "validation"])
def test_a_missing_table_of_the_error_probe_is_flagged(folder, lost):
    (folder / "errors" / f"{lost}.parquet").unlink()
    assert "incomplete_evidence" in verdict_on(folder).flags


def test_a_model_that_was_not_asked_about_its_answers_is_not_said_to_hide_its_errors(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    planted.table["p_true"] = np.nan
    verdict = verdict_on(run_planted(planted, tmp_path, None))
    assert verdict.errors == "beyond_words" and 'its probability of "true"' in verdict.errors_next_step
    assert "other models" not in verdict.errors_sentence


def test_a_control_that_read_other_answers_is_none(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    replace(planted, seed=1).write(tmp_path, draw=1)
    folder = probe_errors(planted.write(tmp_path))
    assert (needs_control(folder, "errors"), needs_control(folder, "probes")) == (True, False)
    assert verdict_on(folder).errors == "cannot_tell"


def test_a_label_probe_is_not_self_knowledge(tmp_path):
    folder = run_planted(PlantedAnswers({}, sizes=SMALL, one_answer=1.0), tmp_path, None)
    assert next(score.value for score in StageResult.read(folder / "errors").scores if score.method == "probe") > 0.95
    verdict = verdict_on(folder)
    assert verdict.errors == "only_words", verdict.errors_sentence
    assert not folder.with_name("random-weights").exists()


def test_errors_that_the_answers_text_gives_away_are_only_words(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    planted.table.loc[~planted.table["right"], "output"] = "no idea"
    assert verdict_on(run_planted(planted, tmp_path, None)).errors == "only_words"


def test_difficulty_that_another_models_states_share_is_not_claimed(tmp_path):
    verdict = verdict_on(run_planted(PlantedAnswers({"difficulty": 3.5}, sizes=SMALL), tmp_path))
    assert verdict.errors not in CLAIMS and not verdict.errors_finding.adds, verdict.errors_sentence
    assert "other models' states" in verdict.errors_sentence


def test_errors_that_follow_confidence_are_not_hidden(tmp_path):
    verdict = verdict_on(run_planted(PlantedAnswers({"confidence": 3.5}, sizes=SMALL), tmp_path, None))
    assert verdict.errors == "in_outputs", verdict.errors_sentence


def test_words_that_give_the_label_away_show_which_choices_are_wrong(tmp_path):
    answers = Answers.read(PlantedAnswers({}, sizes=(80, 40, 40), one_answer=0.5).write(tmp_path))
    answers.table["question"] += np.where(answers.table["label"], " good", " bad")
    rows = error_baselines(answers).query("method == 'text_label' and split == 'test'")
    assert (rows["prediction"] == rows["label"]).all()


@pytest.mark.parametrize(("base", "has_confidence"), [(-30, False), (-3.6, True)])
def test_too_few_right_answers_get_no_probe(tmp_path, base, has_confidence):
    folder = run_planted(PlantedAnswers({}, base=base, sizes=(80, 40, 160)), tmp_path, None)
    verdict, methods = verdict_on(folder), {score.method for score in StageResult.read(folder / "errors").scores}
    assert verdict.errors == "cannot_tell" and "too few items" in verdict.errors_sentence
    assert ("confidence" in methods, list(folder.glob("errors/weights*"))) == (has_confidence, [])
    comparison = Comparison.of([StoredRun.open(tmp_path)])
    assert statements(comparison.tasks[0])[0].sentence == verdict.errors_sentence
    assert bool(errors(comparison)) == has_confidence
