"""The error probe's numbers against scikit-learn's, what its stage fits again, and the verdict on self-knowledge."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from compose import ComposeError, Run, load_probe
from compose.activations import Pruned, prune
from compose.activations.answers import state_folders
from compose.activations.saved_probes import SavedProbes
from compose.report.comparison import Comparison
from compose.report.sections.errors import errors
from compose.report.statements import statements
from compose.results import StageResult, StoredRun
from compose.statistics.abstention import accuracy_by_coverage
from compose.verdicts import judge, needs_control
from probes.errors.answers import Answers
from probes.errors.confidence import confidence_predictions
from probes.errors.fitting import fit_probes
from probes.errors.stage import Errors
from tests.errors.planted_answers import PlantedAnswers, probe_errors, run_planted, verdict_on


@pytest.fixture(scope="module")
def planted():
    """Answers whose errors only the model's own states show."""
    return PlantedAnswers({"private": 3.5}, sizes=(200, 100, 120), per_group=2)


@pytest.fixture(scope="module")
def finished(planted, tmp_path_factory):
    """The subject's folder in a run with another model and the untrained control. It must not be changed."""
    folder = run_planted(planted, out := tmp_path_factory.mktemp("errors"))
    replace(planted, model="other").write(out)
    Errors().finish(out, "cpu")
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    """The same folder, in a copy of the run."""
    return shutil.copytree(finished.parents[2], tmp_path / "run") / finished.relative_to(finished.parents[2])


def margins(rows):
    return np.diff(np.stack(rows["logits"].tolist()))[:, 0]


def side_by_side(answers, layer):
    return torch.cat([cache.layer(layer) for cache in answers.caches], dim=1)


def with_table(answers, table):
    changed = Answers(answers.result)
    vars(changed)["table"] = table
    return changed


def test_every_auroc_equals_scikit_learns(finished):
    result, others = (StageResult.read(finished / name) for name in ("errors", "other-models"))
    probes = result.predictions()
    parts = [probes.assign(method="probe_" + probes["position"]), probes.query("chosen").assign(method="probe")]
    rows = pd.concat([*parts, result.predictions("confidence"), result.predictions("baselines"), others.predictions()])
    scores = [*result.scores, *others.scores]
    assert {score.method for score in scores} == set(rows["method"]) > {"confidence", "other_model:other"}
    for score in scores:
        part = rows[(rows["method"] == score.method) & (score.layer is None or rows["layer"] == score.layer)]
        assert (score.view, score.metric, score.n) == ("errors", "auroc", 120)
        assert score.value == pytest.approx(roc_auc_score(part["label"], margins(part)), abs=1e-9)


def test_a_measure_with_ties_zeros_and_ones_has_its_own_auroc(finished):
    answers = Answers.read(finished)
    table = answers.table.assign(mean_probability=(answers.table["p_true"] * 2).round() / 2, p_true=np.nan)
    rows, test = (
        confidence_predictions(with_table(answers, table)).query("split == 'test'"),
        table.query("split == 'test'"),
    )
    assert set(rows["method"]) == {"confidence", "mean_probability", "least_probability"}
    found = answers.items.judge(
        test.index, torch.tensor(np.stack(rows.query("method == 'mean_probability'")["logits"]))
    )
    assert found[0] == pytest.approx(roc_auc_score(test["right"], test["mean_probability"]))


def test_the_saved_probe_is_scikit_learns_at_the_planted_place(finished):
    (probes,), answers = SavedProbes.read(finished / "errors").folds, Answers.read(finished)
    state, splits = probes.by_layer[probes.best_layer], answers.table["split"].to_numpy()
    assert (probes.best_layer, state["position"]) == (5, 1)
    x = ((side_by_side(answers, 5) - state["mean"]) * state["inverse_std"]).numpy()
    stored = margins(StageResult.read(finished / "errors").predictions().query("chosen"))
    assert x[splits == "test"] @ state["weight"][1].numpy() + state["bias"][1].item() == pytest.approx(stored, abs=1e-4)
    reference = LogisticRegression(C=1 / (200 * state["l2"].item()), tol=1e-8)
    reference.fit(x[splits == "train"].astype(float), answers.table["right"][splits == "train"])
    assert reference.decision_function(x[splits == "test"]) == pytest.approx(stored, abs=0.02)


def test_test_items_choose_nothing(finished):
    answers = Answers.read(finished)
    table = answers.table
    swapped = with_table(answers, table.assign(right=table["right"] ^ (table["split"] == "test")))
    result = StageResult.read(finished / "errors")
    rows = fit_probes(swapped.caches, swapped.items, Errors().l2, "cpu", "").rows.query("chosen and split == 'test'")
    assert margins(rows) == pytest.approx(margins(result.predictions().query("chosen")))
    rows, stored = confidence_predictions(swapped).query("split == 'test'"), result.predictions("confidence")
    assert margins(rows) == pytest.approx(margins(stored))


def test_each_fold_predicts_its_own_test_items(tmp_path):
    answers = Answers.read(PlantedAnswers({"private": 3.5}, sizes=(0, 0, 180), folds=3).write(tmp_path))
    probes = fit_probes(answers.caches, answers.items, [0.1], "cpu", "")
    rows = probes.rows.query("chosen and split == 'test'")
    assert sorted(rows["item"]) == sorted(answers.table["item"])
    assert roc_auc_score(rows["label"], margins(rows)) > 0.8
    for number, fold in enumerate(probes.folds):
        state, tested = fold.by_layer[fold.best_layer], (answers.table["cv_fold"] == number).tolist()
        x = (side_by_side(answers, fold.best_layer)[tested] - state["mean"]) * state["inverse_std"]
        expected = (x @ state["weight"][1] + state["bias"][1]).numpy()
        assert margins(rows.query("cv_fold == @number")) == pytest.approx(expected, abs=1e-4)


def test_a_finished_result_needs_no_states_but_lost_weights_do(folder, caplog):
    before = {path: path.stat().st_mtime_ns for path in folder.parents[2].rglob("result.json")}
    for cache in [*state_folders(folder), *state_folders(folder.parents[2] / "other/task/default")]:
        prune(cache)
    probe_errors(folder)
    Errors().finish(folder.parents[2], "cpu")
    assert {path: path.stat().st_mtime_ns for path in before} == before and not caplog.text
    (folder / "errors" / "weights.safetensors").unlink()
    with pytest.raises(Pruned):
        probe_errors(folder)


def test_a_later_model_joins_the_comparison(folder, planted):
    out, old = folder.parents[2], StageResult.read(folder / "other-models")
    replace(planted, model="third").write(out)
    for cache in (pruned := state_folders(replace(planted, model="pruned").write(out))):
        prune(cache)
    assert set(Errors().finish(out, "cpu")) == set(pruned)
    kept, added = StageResult.read(folder / "other-models").scores
    assert ([kept], added.method) == (old.scores, "other_model:third")


def test_a_comparison_on_other_answers_is_withdrawn(folder, planted):
    probe_errors(replace(planted, base=-30).write(folder.parents[2]))
    Errors().finish(folder.parents[2], "cpu")
    assert StageResult.read(folder / "other-models") is None


def mark_anew(folder, unsettled):
    """Leave the answers at these places unsettled, as a new marking would."""
    result = StageResult.read(folder / "answers")
    table = result.predictions().assign(unsettled=unsettled)
    table["right"] &= ~table["unsettled"]
    replace(result, inputs=result.inputs | {"marking": "sole"}).write(table, {})
    return table


def test_unsettled_answers_are_labels_nowhere(folder):
    for marker in folder.parent.glob("*/answers/result.json"):  # the controls read the model's marks
        table = mark_anew(marker.parents[1], np.arange(420) % 21 == 0)
    with pytest.raises(ComposeError, match="marked anew"):
        load_probe(folder)
    for marker in sorted(folder.parent.glob("*/answers/result.json")):
        probe_errors(marker.parents[1])
    Errors().finish(folder.parents[2], "cpu")
    settled, answers = table[~table["unsettled"]], Answers.read(folder)
    files = [*folder.parent.glob("*/errors/*.parquet"), *folder.glob("other-models/*.parquet")]
    assert len(files) == 8
    for file in files:
        split = "validation" if file.stem == "validation" else "test"
        assert set(pd.read_parquet(file)["item"]) == set(settled["item"][settled["split"] == split]), file
    assert answers.embeddings.words[:, 0].tolist() == (2 * settled.index).tolist()
    (probes,), train = SavedProbes.read(folder / "errors").folds, settled.index[settled["split"] == "train"].tolist()
    at_answer = answers.caches[1].layer(5)[train].mean(dim=0)
    torch.testing.assert_close(probes.by_layer[5]["mean"][-len(at_answer) :], at_answer)
    verdicts = Run.open(folder.parents[2]).verdicts.set_index("model")
    assert verdicts.loc["model", "errors"] == "beyond_outputs"


@pytest.mark.parametrize(("folds", "unsettled"), [(0, range(60)), (0, range(40)), (3, range(60)), (3, range(1, 60))])
def test_too_few_settled_answers_give_no_probe(tmp_path, folds, unsettled):
    folder = PlantedAnswers({}, sizes=(20, 20, 20), folds=folds).write(tmp_path)
    mark_anew(folder, np.isin(range(60), unsettled))
    probe_errors(folder)
    (verdict,) = Run.open(tmp_path).verdicts.itertuples()
    assert verdict.errors == "cannot_tell" and "too few items" in verdict.errors_sentence
    assert not list(folder.glob("errors/weights*"))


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


def test_tied_answers_count_at_their_mean():
    assert accuracy_by_coverage([0, 1, 1, 0], [1, 1, 2, 0]) == pytest.approx([1, 1.5 / 2, 2 / 3, 2 / 4])
    assert accuracy_by_coverage([1, 1, 0, 0], [3, 3, 3, 3]) == pytest.approx([0.5] * 4)
