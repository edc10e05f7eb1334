"""Options, numbers and free answers of a real, tiny study: in `Run.items`, the summary and the overview."""

import json
import random
import re
import zlib
from dataclasses import replace

import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from compose import Run
from compose.report import summary
from compose.report.blocks import ReportTable, Verdicts
from compose.report.comparison import Comparison
from compose.report.plots.saving import Figure
from compose.report.sections.overview import overview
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


def test_a_run_of_free_answers_leads_with_their_accuracy_and_the_error_verdict(run):
    alone = replace(run, results=[result for result in run.results if result.subject.task == "open"])
    (entry,) = (comparison := Comparison.of([alone])).entries
    answers, _, errors, _ = (
        re.split(r" {2,}", part.splitlines()[-1].strip()) for part in summary([alone]).split("\n\n")
    )
    assert float(answers[1]) == pytest.approx(stored(run, "open", "open", "accuracy"), abs=1e-4)
    aurocs = [f"{stored(run, 'open', method, 'auroc'):.4f}" for method in ("confidence", "probe")]
    assert (errors[1:3], errors[-1]) == (aurocs, entry.verdict.errors_summary)
    assert "not probed" not in summary([alone]) + repr(alone)
    blocks = list(overview(comparison).walk())
    assert [block.name for block in blocks if isinstance(block, Figure)] == ["overview", "overview-errors"]
    assert [block.name for block in blocks if isinstance(block, ReportTable)] == ["overview"]
    said = [sentence for b in blocks if isinstance(b, Verdicts) for sentence, _ in b.sentences.values()]
    assert said == alone.verdicts.loc[0, ["sentence", "errors_sentence"]].tolist()


def test_the_error_probes_baselines_are_not_taken_for_the_tasks(run):
    entry = next(entry for entry in Comparison.of([run]).entries if entry.subject.task == "open")
    assert entry.error_score("surface") and not entry.score("surface", "auroc")
