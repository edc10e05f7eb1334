"""Classes: those that merge, those too small to split, and those of a task that is only probed."""

import pandas as pd
import pytest

from compose.__main__ import main
from compose.cli.task_commands import new
from compose.errors import ComposeError
from compose.study import Study
from compose.study.plan import Plan
from compose.tasks import probe_texts
from tests.study.harness import BARE_PROBES
from tests.tasks.conftest import noted

PROBED = {"prompts": None, "probe_text": "{{ text }}"}


def table(labels):
    return [{"text": f"text {i}", "label": label} for i, label in enumerate(labels)]


def test_labels_that_differ_by_case_are_named_unless_they_are_listed_apart(load):
    genotypes = table(["BB", "Bb", "bb", "O"] * 5)
    assert load(genotypes, classes=["BB", "Bb", "bb", "O"], **PROBED).items["label"].tolist() == [0, 1, 2, 3] * 5
    assert not noted(load(genotypes, classes=["BB", "Bb", "bb", "O"], **PROBED))
    assert load(genotypes, **PROBED).classes == ("BB", "O")
    assert 'as one class: "BB", "Bb", "bb". If they are different classes, list each' in noted(
        load(genotypes, **PROBED)
    )


def test_a_class_too_small_to_split_is_named_before_any_model_is_looked_for(task_file, load, tmp_path):
    rows, message = table(["a", "b"] * 15 + ["rare"]), r'"rare" .* too small to split \(items: 1.*skip_invalid'
    with pytest.raises(ComposeError, match=message):
        Plan.of(Study(models=[str(tmp_path / "no-model")], tasks=[task_file(rows, **PROBED)], out=tmp_path / "run"))
    with pytest.raises(ComposeError, match=message):
        new(tmp_path / "rows.csv")
    assert "too small" not in noted(load(rows, classes=["a", "b"], skip_invalid=True, **PROBED))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["10", "2", "2.0"], ("2", "10")), (["1", "-1"], ("-1", "1")), (["1", "-1", "0", ""], ("0", "1"))],
)
def test_a_task_with_no_prompts_takes_its_classes_from_the_rows(load, labels, classes):
    task = load(table(labels * 6), skip_invalid=True, **PROBED)
    assert task.classes == classes and probe_texts(task).texts == task.cells["text"].tolist()
    assert [float(classes[number]) for number in task.items["label"]] == task.cells["label"].astype(float).tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompts": None}, "or `probe_text` to probe alone"),
        (PROBED | {"probe": False}, "add `prompts`"),
        (PROBED | {"shots": 2}, "takes no `shots`"),
        (PROBED | {"classes": ["no", "No!"]}, "add it to `classes`"),
        (PROBED | {"where": {"label": "no"}}, "has 1 different labels"),
        ({"classes": ["no", "yes"]}, "`classes` is for a task with `label` and no `prompts`"),
    ],
)
def test_keys_that_do_not_suit_probing_alone(load, rows, keys, message):
    with pytest.raises(ComposeError, match=message):
        load(rows(12), **keys)


def test_a_study_probes_a_task_with_no_prompts_and_asks_nothing(task_file, rows, tiny_llama, tmp_path):
    file, out = task_file(rows(15), **PROBED), tmp_path / "run"
    main(["run", "--models", tiny_llama, "--tasks", file, "--out", str(out), "--report=false", *BARE_PROBES])
    methods = set(pd.read_csv(out / "results.csv")["method"])
    assert "linear_best" in methods and not [method for method in methods if method.startswith(("logprob", "mcq"))]
