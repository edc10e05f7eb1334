"""Options, numbers and free answers of a real, tiny study: in `Run.items`, the summary and the findings."""

import json
import random
import zlib
from dataclasses import replace

import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from compose import Run
from compose.report import summary
from compose.report.comparison import Comparison
from compose.report.sections.findings import findings
from compose.study import Study, run_study
from tests.tiny import save_tiny

TASKS = {
    "options": 'options: choices\ncorrect: gold\nprobe_text: "{{ question }}"',
    "number": 'kind: number\nlabel: size\nprobe_text: "{{ question }}"',
    "open": f'kind: open\ncorrect: gold\nmax_new_tokens: 1\nmarking: "{__name__}:by_chance"\n'
    'prompts: [{context: "{{ question }}"}]',
}


def by_chance(output, accepted, row):
    return zlib.crc32(row["question"].encode()) % 2 == 0


@pytest.fixture(scope="module")
def rows():
    draw = random.Random(0)
    offers = [draw.sample(["red", "green", "blue", "=pink"], 2 + i % 3) for i in range(160)]
    made = [{"question": f"Colour {i}?", "choices": o, "gold": o[0], "size": i % 7} for i, o in enumerate(offers)]
    return pd.DataFrame(made)


@pytest.fixture(scope="module")
def run(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    for split, part in {"train": rows[:80], "validation": rows[80:110], "test": rows[110:]}.items():
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, part.to_dict("records"))))
    source = "source: {files: {train: train.jsonl, validation: validation.jsonl, test: test.jsonl}}"
    for name, keys in TASKS.items():
        (folder / f"{name}.yaml").write_text(f"{source}\n{keys}\n")
    model, tasks = save_tiny(folder / "tiny", num_hidden_layers=1), [str(folder / f"{name}.yaml") for name in TASKS]
    stages = {"probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}}}
    stages |= {"errors": {"init_args": {"l2": [1.0]}}, "components": None}
    run_study(Study([str(model)], tasks, folder / "run", stages=stages, random_weights=False, report=False))
    return Run.open(folder / "run")


def stored(run, task, method, metric):
    return run.table.query("task == @task and method == @method and metric == @metric")["value"].iloc[0]


def test_options_are_named_by_their_texts(run, rows):
    items, test = run.items("options"), rows[110:]
    assert (items["text"].tolist(), items["label"].tolist()) == (test["question"].tolist(), test["gold"].tolist())
    assert all(chosen in offered for chosen, offered in zip(items["probe"], test["choices"], strict=True))
    assert (items["probe"] == items["label"]).mean() == pytest.approx(stored(run, "options", "linear_best", "accuracy"))


def test_numbers_stay_numbers(run, rows):
    items = run.items("number")
    assert items["label"].tolist() == rows["size"][110:].tolist()
    assert r2_score(items["label"], items["probe"]) == pytest.approx(stored(run, "number", "linear_best", "r2"))


def test_free_answers_stand_beside_the_error_probes_probability(run, rows):
    items, test = run.items("open"), rows[110:]
    assert items["label"].tolist() == [[gold] for gold in test["gold"]]
    assert items["answer_right"].tolist() == [by_chance("", [], row) for row in test.to_dict("records")]
    auroc = roc_auc_score(items["answer_right"].astype(bool), items["error_probe"])
    assert auroc == pytest.approx(stored(run, "open", "probe", "auroc")) and auroc != 0.5
    assert len(run.items()) == 3 * len(test)


def test_a_run_of_free_answers_leads_with_the_error_verdict_and_its_curve(run):
    alone = replace(run, results=[result for result in run.results if result.subject.task == "open"])
    accuracy = summary([alone]).split("\n  tiny", 1)[1].split()[1]
    assert float(accuracy.rstrip("†")) == pytest.approx(stored(run, "open", "open", "accuracy"), abs=1e-3)
    assert "not probed" not in summary([alone]) + repr(alone)
    (task,) = findings(Comparison.of([alone])).blocks
    assert [said.sentence for said, _ in task.cards] == alone.verdicts.loc[0, ["errors_sentence", "sentence"]].tolist()
    (_, curve), (_, none) = task.cards
    drawn = {float(y) for line in curve.draw(False).axes[0].lines for y in line.get_ydata()}
    assert none is None and {stored(run, "open", method, "auroc") for method in ("confidence", "probe")} <= drawn


def test_the_error_probes_baselines_are_not_taken_for_the_tasks(run):
    entry = next(entry for entry in Comparison.of([run]).entries if entry.subject.task == "open")
    assert entry.error_scores("surface") and not entry.score("surface", "auroc")
