"""Whole studies of tasks whose options come from the row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compose import Backbone, Run
from compose.verdicts import judge
from compose.verdicts.gaps import blind_leads
from compose.verdicts.subjects import gather
from tests.study.harness import LOGPROB_ONLY, run, scores

TASK = """\
source: {files: sums.jsonl, split_column: split}
options: choices
correct: gold
prompts: [{context: "{{ question }}", option: " {{ option }}"}]
"""


def option(i, n):
    """The right option is the first, and is the only one without a mark."""
    return f"{i + n}!" if n else "1" * (1 + i % 3)


def write_sums(counts, items, more=""):
    splits = np.resize(["train", "train", "validation", "test"], items)
    rows = [
        {"question": f"{i} and 1?", "choices": [option(i, n) for n in range(count)], "gold": 0, "split": split}
        for i, (count, split) in enumerate(zip(np.resize(counts, items), splits, strict=True))
    ]
    Path("sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("sums.yaml").write_text(TASK + more)


def value(method, metric="accuracy"):
    found = scores().query("method == @method and metric == @metric and slice == '' and condition == 'default'")
    return found["value"].iloc[-1]


def evidence():
    (found,) = gather(Run.open("run").results, []).values()
    return found


def test_uneven_options_get_every_baseline(unsaved_figures):
    write_sums([2, 3, 5], 48, "words: [question]\n")
    run("--random_weights=true", "--report=true", tasks="sums.yaml")
    asked = pd.read_parquet("run/a/sums/default/logprob/predictions.parquet").query("split == 'test'")
    model, right, by_length, pairs = Backbone.load("a", device="cpu"), [], [], []
    for i in range(3, 48, 4):
        options = [option(i, n) for n in range([2, 3, 5][i % 3])]
        plain = model.score([(f"{i} and 1?", f" {text}") for text in options]).numpy()
        right.append(plain.argmax() == 0)
        by_length.append((plain / list(map(len, options))).argmax() == 0)
        pairs.append(np.mean(plain[1:] < plain[0]))
    assert (asked["prediction"] == asked["label"]).tolist() == right and not asked["tie"].any()
    assert value("logprob_length") == pytest.approx(np.mean(by_length), abs=1e-4)
    assert value("logprob", "pairwise_accuracy") == pytest.approx(np.mean(pairs), abs=1e-4)
    chance = (1 / 2 + 1 / 3 + 1 / 5) / 3
    assert value("chance") == pytest.approx(chance, abs=1e-4)
    assert blind_leads(evidence().probe, evidence())[0].value == pytest.approx(chance)
    methods = {"mcq_strict", "linear_best", "surface", "lexical", "lexical_whole_text", "candidates_only", "control"}
    assert methods | {"token_probabilities", "random_weights"} <= set(scores()["method"])
    assert np.isfinite(scores()["value"]).all()
    assert value("candidates_only") == 1
    (verdict,) = judge(Run.open("run")).verdicts
    assert verdict.code == "cannot_tell" and "too few items" in verdict.sentence
    assert "Right-wrong pairs ranked rightly" in Path("run/report.html").read_text()


def test_more_options_than_letters_skip_only_multiple_choice(capsys):
    write_sums([2, 27, 3], 36, "probe: false\n")
    run("--stages.logprob", "{init_args: {pmi: true}}", tasks="sums.yaml")
    assert "mcq is skipped, because an item has 27 options" in capsys.readouterr().err
    assert {"logprob", "logprob_pmi", "candidates_only"} <= set(scores()["method"])
    assert pd.read_parquet("run/a/sums/default/logprob/predictions.parquet").eval("prediction_pmi < n_options").all()


def test_the_constant_and_the_top_answer_follow_the_text():
    prompt = '{context: "A. {{ size }} {{ noun }}\\nB. no\\nAnswer:", choices: {right: " A", wrong: " B"}}'
    Path("a.yaml").write_text(f"source: {{files: sizes-train.csv}}\nanswer: right\nprobe: false\nprompts: [{prompt}]")
    run(*LOGPROB_ONLY, tasks="a.yaml")
    said_a = value("logprob")
    assert value("logprob", "top_answer_share") == pytest.approx(max(said_a, 1 - said_a), abs=1e-4)
    assert max(said_a, 1 - said_a) > 0.7  # or the places could give the same share
    assert value("constant") == blind_leads(evidence().asked["logprob"].test, evidence())[-1].value == 1
