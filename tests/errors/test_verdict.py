"""The verdict on planted errors, with all of its evidence and with parts of it missing."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.audit.errors import probe_errors, run_planted
from benchmarks.audit.planted_answers import PlantedAnswers
from compose.report.blocks import Paragraph, ReportTable
from compose.report.comparison import Comparison
from compose.report.plots.saving import Figure
from compose.report.sections.errors import errors
from compose.results import StageResult, StoredRun
from compose.results.stage_files import write_table
from compose.verdicts import judge, needs_control
from compose.verdicts.errors.rules import CLAIMS
from probes.errors.answers import Answers
from probes.errors.baselines import error_baselines

SMALL = (160, 80, 160)


def verdict_on(folder):
    return next(v for v in judge(StoredRun.open(folder.parents[2])).verdicts if v.subject.model == "model")


def test_self_knowledge_is_found_and_reported(finished):
    judged = judge(StoredRun.open(finished.parents[2]))
    row = judged.table.iloc[0]
    assert (list(row.index[-2:]), row["errors"]) == (["errors", "errors_sentence"], "knows_when_wrong")
    table = judged.run.table.query("model == 'model' and condition == 'default'").drop_duplicates("method")
    value, baseline = table.set_index("method")["value"], table.set_index("method")["prompt"]["errors_over_baseline"]
    assert all(f"{value[method]:.3f}" in row["errors_sentence"] for method in ("probe", "confidence", baseline))
    assert value["errors_over_confidence"] == pytest.approx(value["probe"] - value["confidence"])
    assert value["errors_over_untrained"] == pytest.approx(value["probe"] - value["random_weights"])
    assert not needs_control(finished)


def test_the_report_shows_the_verdict_a_figure_and_every_rung(folder):
    shutil.rmtree(folder.parents[2] / "other")
    verdict, figure, table = errors(Comparison.of([StoredRun.open(folder.parents[2])])).blocks[1].blocks
    assert [type(block) for block in (verdict, figure, table)] == [Paragraph, Figure, ReportTable]
    assert verdict.text == verdict_on(folder).errors_sentence and b"by confidence" in figure.images.wide.svg
    names = [row.cells[0].text for row in table.rows]
    assert names[:2] == ["Its states at the answer, layer 5", "Its confidence"]
    assert {"The states of other", "The untrained architecture"} < set(names) and all(
        r.cells[2] for r in table.rows[1:]
    )


def test_with_no_other_model_it_says_that_none_was_tested(folder):
    shutil.rmtree(folder.parents[2] / "other")
    shutil.rmtree(folder / "other-models")
    verdict = verdict_on(folder)
    assert verdict.errors == "predicts_errors"
    assert "was not tested" in verdict.errors_sentence and "knows when" not in verdict.errors_sentence


@pytest.mark.parametrize(
    "lost",
    [
        "errors/predictions.parquet",
        "errors/baselines.parquet",
        "errors/confidence.parquet",
        "errors/validation.parquet",
        "other-models/result.json",
        "other-models/validation.parquet",
        "../random-weights-3/errors/result.json",
    ],
)
def test_a_missing_file_is_incomplete_evidence(folder, lost):
    (folder / lost).unlink()
    verdict = verdict_on(folder)
    assert (verdict.errors, "the evidence is incomplete" in verdict.errors_sentence) == ("cannot_tell", True)
    assert "incomplete_evidence" in verdict.flags


def test_a_model_that_was_not_asked_about_its_answers_is_not_said_to_hide_its_errors(folder):
    for name in ("confidence", "validation"):
        path = folder / "errors" / f"{name}.parquet"
        table = pd.read_parquet(path)
        write_table(path, table[table["method"] != "p_true"])
    verdict = verdict_on(folder)
    assert verdict.errors == "cannot_tell" and 'lacks its probability of "true"' in verdict.errors_sentence
    assert not needs_control(folder)


def test_a_control_that_read_other_answers_is_none(folder, planted):
    probe_errors(replace(planted, seed=1).write(folder.parents[2], draw=2))
    assert (needs_control(folder), needs_control(folder, "errors"), needs_control(folder, "probes")) == (
        True,
        True,
        False,
    )


def test_a_label_probe_is_not_self_knowledge(tmp_path):
    folder = run_planted(PlantedAnswers({}, sizes=SMALL, one_answer=1.0), tmp_path, None)
    verdict, scores = verdict_on(folder), StageResult.read(folder / "errors").scores
    assert next(score.value for score in scores if score.method == "probe") > 0.95
    assert (verdict.errors, verdict.errors_summary) == ("only_difficulty", "errors follow the label")
    assert not folder.with_name("random-weights").exists()


def test_errors_that_the_answers_text_gives_away_are_not_put_down_to_hard_questions(tmp_path):
    planted = PlantedAnswers({"private": 3.5}, sizes=SMALL)
    planted.table.loc[~planted.table["right"], "output"] = "no idea"
    verdict = verdict_on(run_planted(planted, tmp_path, None))
    assert (verdict.errors, verdict.errors_summary) == ("only_difficulty", "nothing beyond baselines")


def test_the_better_judge_of_difficulty_does_not_know_itself(tmp_path):
    verdict = verdict_on(
        run_planted(PlantedAnswers({"difficulty": 4}, sizes=(160, 240, 240), noise=0.1), tmp_path, 1.5)
    )
    assert verdict.errors == "predicts_errors"
    assert "may only be the better judge" in verdict.errors_sentence


def test_nor_does_one_whose_confidence_widens_its_lead(tmp_path):
    """Each model's states hold its own confidence, so each leads on its own errors, though neither holds more."""
    verdict = verdict_on(run_planted(PlantedAnswers({"difficulty": 2.5, "confidence": 2.5}, seed=2), tmp_path, 0.9))
    assert verdict.errors == "predicts_errors"
    assert "may add as much to the states of other" in verdict.errors_sentence


def test_errors_that_follow_confidence_are_not_hidden(tmp_path):
    folder = run_planted(PlantedAnswers({"confidence": 3.5}, sizes=SMALL), tmp_path, None)
    assert verdict_on(folder).errors == "in_confidence"


def test_an_open_comparison_is_named_with_the_groups_that_would_settle_it(tmp_path):
    verdict = verdict_on(run_planted(PlantedAnswers({"private": 1}, sizes=(60, 30, 40)), tmp_path, None))
    assert verdict.errors not in CLAIMS and "more independent test groups than these 40" in verdict.errors_sentence


def test_words_that_give_the_label_away_show_which_choices_are_wrong(tmp_path):
    answers = Answers.read(PlantedAnswers({}, sizes=(80, 40, 40), one_answer=0.5).write(tmp_path))
    answers.table["question"] += np.where(answers.table["label"], " good", " bad")
    rows = error_baselines(answers).query("method == 'text_label' and split == 'test'")
    assert (rows["prediction"] == rows["label"]).all()


@pytest.mark.parametrize(("base", "has_confidence"), [(-30, False), (-3.2, True)])
def test_too_few_right_answers_get_no_probe(tmp_path, base, has_confidence):
    folder = run_planted(PlantedAnswers({}, base=base, sizes=(80, 40, 160)), tmp_path, None)
    verdict, methods = verdict_on(folder), {score.method for score in StageResult.read(folder / "errors").scores}
    assert verdict.errors == "too_few" and "among the training items" in verdict.errors_sentence
    assert ("confidence" in methods, list(folder.glob("errors/weights*"))) == (has_confidence, [])
    assert errors(Comparison.of([StoredRun.open(tmp_path)])).blocks[1].blocks[0].text == verdict.errors_sentence
