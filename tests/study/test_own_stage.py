"""A stage that is one file of the user's, and a comparison of models that waits for pruned states."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compose import Backbone
from compose.results import StageResult
from tests.study.harness import LOGPROB_ONLY, SIZES, run, scores, written_at

OWN = (*LOGPROB_ONLY, "--stages.surprisal", "{class_path: tests.job.surprisal.Surprisal, init_args: {chunk_size: 5}}")
ERRORS = (*LOGPROB_ONLY, "--stages.logprob", "null", "--errors", "--random_weights", "false")
QUICK = ("--stages.answers", "{init_args: {p_true: false, layers: [2]}}", "--stages.errors", "{init_args: {l2: [1.0]}}")
UNJUDGED = "compared_items: 20\n"
"""No bits are measured on so few, so only the other models' probes need the pruned states."""


def test_a_stage_in_one_file_reaches_the_table_and_the_report(work, unsaved_figures):
    run(*OWN, "--report")
    rows = pd.read_csv("sizes-test.csv")
    pairs = [("Q:", f" Is the {size} {noun} small?") for size, noun, _ in rows.itertuples(index=False)]
    expected = -Backbone.load("a").score(pairs).mean().item()
    (row,) = scores().query("method == 'surprisal'").itertuples()
    assert (row.metric, row.value, row.n) == ("nats", pytest.approx(expected, rel=1e-4), 12)
    assert f"{row.value:.3f}" in Path("run/report.html").read_text()
    before, _ = written_at(), work.take()
    run(*OWN)
    assert (work.take(), written_at()) == (([], []), before)


def test_a_pruned_model_is_compared_as_in_a_fresh_folder(work, capsys):
    def compared(out, model):
        return StageResult.read(Path(out, model, "sizes/default/other-models"))

    for split in SIZES:  # with labels that the texts do not give away, each model is right about half of the time
        rows = pd.read_csv(f"sizes-{split}.csv")
        rows = pd.concat(rows.assign(noun=rows["noun"] + end) for end in "xyz")
        rows.assign(label=np.random.default_rng(0).integers(2, size=len(rows))).to_csv(
            f"sizes-{split}.csv", index=False
        )
    Path("sizes.yaml").write_text(Path("sizes.yaml").read_text() + UNJUDGED)
    run(*ERRORS, *QUICK, "--prune")
    run(*ERRORS, *QUICK, "--prune", models="b")
    assert "not compared with run/a/sizes/default/answer-states, which was pruned" in capsys.readouterr().err
    assert compared("run", "b") is None
    run(*ERRORS, *QUICK, "--prune", models="a b")
    assert not list(Path("run").rglob("shard-*"))
    run(*ERRORS, *QUICK, models="a b", out="fresh")
    for model, other in ("ab", "ba"):
        (ours,), (fresh,) = (compared(out, model).scores for out in ("run", "fresh"))
        assert (ours.method, ours.value) == (f"other_model:{other}", pytest.approx(fresh.value))
    work.take()
    run(*ERRORS, *QUICK, "--prune", models="a b")
    assert work.take() == ([], [])
