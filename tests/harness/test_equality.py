"""Compose's scores and marks for lm-eval's own task files equal lm-eval's, document by document."""

from pathlib import Path

import lm_eval
import numpy as np
import pandas as pd
import pytest
from lm_eval.tasks import TaskManager

from compose import ComposeError
from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from functional.answers.stage import Answer
from functional.stage import LogProbability
from tests.functional.outcome import finished
from tests.harness.layouts import ARC, GSM8K, HELLASWAG, SUBJECTS, TASKS, WINOGRANDE, changed
from tests.study.harness import BARE_PROBES, run, scores

pytestmark = pytest.mark.usefixtures("no_description_of_the_machine")

BOTH = [{"metric": name, "aggregation": "mean", "higher_is_better": True} for name in ("acc", "acc_norm")]


def theirs(model, task):
    manager = TaskManager(include_path=[TASKS / "mmlu/default", "."] * (task == "two"), include_defaults=False)
    options = {"model_args": {"pretrained": model}, "device": "cpu", "batch_size": 8, "bootstrap_iters": 0}
    return lm_eval.simple_evaluate("hf", tasks=[str(task)], task_manager=manager, **options)


def ours(model, file, stage):
    job = Job(Path("run"), LazyModel(ModelSpec(model, device="cpu")), load_task(f"lm_eval:{file}"), False)
    result = finished(stage, job)
    table = result.predictions()
    whole = (s for s in result.scores if s.metric == "accuracy" and s.prompt == "lm_eval" and not s.slice)
    return table[table["split"] == "test"], {score.method: score.value for score in whole}


def assert_same_scores(table, samples):
    assert len(table) == len(samples)
    for row, sample in zip(table.itertuples(), samples, strict=True):
        requests = ["".join(request) for request in sample["arguments"]]
        assert [row.text + candidate for candidate in row.candidates] == requests
        expected = [score for score, _ in sample["filtered_resps"]]
        np.testing.assert_allclose(row.scores[: len(expected)], expected, rtol=1e-4)
        assert (row.prediction == row.label) == sample["acc"]
        assert (row.prediction_length == row.label) == sample.get("acc_norm", row.prediction_length == row.label)


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        (ARC, {}),
        (HELLASWAG, {}),
        (WINOGRANDE, {}),
        (WINOGRANDE, {"num_fewshot": 2, "metric_list": BOTH}),
        (ARC, {"num_fewshot": 2, "description": "About {{ answerKey | length }}.\n", "gen_prefix": "It is"}),
        (ARC, {"doc_to_text": "{{ question }}\nAnswer: ", "target_delimiter": ""}),
        (ARC, {"doc_to_text": ""}),
    ],
    ids=["ARC", "HellaSwag", "WinoGrande", "2-shot WinoGrande", "2-shot ARC", "a space at the end", "no context"],
)
def test_the_accuracy_plain_and_by_length_is_lm_evals(model, file, changes):
    file = changed(file, **changes) if changes else file
    expected, (table, accuracy) = theirs(model, file), ours(model, file, LogProbability())
    ((samples,), (results,)) = expected["samples"].values(), expected["results"].values()
    assert_same_scores(table, samples)
    assert 0 < accuracy["logprob"] == pytest.approx(results["acc,none"])
    assert accuracy["logprob_length"] == pytest.approx(results.get("acc_norm,none", accuracy["logprob_length"]))


def test_the_answer_whose_error_is_probed_is_lm_evals(model):
    (samples,) = theirs(model, WINOGRANDE)["samples"].values()
    table, _ = ours(model, WINOGRANDE, Answer(choices=True, p_true=False))
    assert table["right"].tolist() == [sample["acc"] for sample in samples]


def test_written_answers_and_their_marks_are_lm_evals(model):
    expected, (table, accuracy) = theirs(model, GSM8K), ours(model, GSM8K, Answer())
    samples = [sample for sample in expected["samples"]["gsm8k"] if sample["filter"] == "strict-match"]
    assert table["text"].tolist() == [sample["arguments"][0][0] for sample in samples]
    assert table["output"].tolist() == [sample["resps"][0][0] for sample in samples]
    assert table["right"].tolist() == [sample["exact_match"] for sample in samples]
    assert 0 < accuracy["open"] == pytest.approx(expected["results"]["gsm8k"]["exact_match,strict-match"])
    assert set(table["right_text"]) == {"7", "12"}


def test_a_study_of_a_group_has_lm_evals_accuracy_in_all_and_for_each_member(model):
    expected = theirs(model, "two")
    run(*BARE_PROBES, "--random_weights=false", models=model, tasks="lm_eval:two.yaml")
    table = pd.read_parquet(next(Path("run").glob("*/two/default/logprob/predictions.parquet")))
    assert_same_scores(table, [sample for name in SUBJECTS for sample in expected["samples"][f"mmlu_{name}"]])
    found = scores().query("method == 'logprob' and metric == 'accuracy' and prompt == 'lm_eval'")
    by_slice = {
        f"member={name}".replace("member=two", ""): one["acc,none"] for name, one in expected["results"].items()
    }
    assert dict(zip(found["slice"], found["value"].astype(float), strict=True)) == pytest.approx(by_slice, abs=1e-4)
    assert "linear_best" in set(scores()["method"])
    assert not any(scores()["method"].str.startswith("mcq"))  # the options are letters already


def test_names_are_lm_evals_own():
    """This is beside the test of a group, which has had lm-eval list its tasks."""
    assert load_task("lm_eval:arc_easy").cells.equals(load_task(f"lm_eval:{ARC}").cells)
    with pytest.raises(ComposeError, match="Did you mean arc_easy"):
        load_task("lm_eval:arc_esy")
    Path("mixed.yaml").write_text("group: mixed\ntask: [arc_easy, gsm8k]")
    with pytest.raises(ComposeError, match="arc_easy and gsm8k differ"):
        load_task("lm_eval:mixed.yaml")
