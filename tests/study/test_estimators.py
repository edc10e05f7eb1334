"""--estimators, from the flag to the report and to new rows."""

import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax

from compose import Activations, Backbone, ComposeError, load_probe
from compose.activations import TokenLogProbabilities
from compose.activations.token_states import StoredTokens, token_paths
from compose.results import Headline, StageResult
from compose.results.table import read_results
from compose.study import Study
from compose.study.plan import Plan
from compose.study.stages import stage_entries
from tests.probes.caches import logits_of
from tests.study.harness import PROBES_ONLY, SMALL_SHARDS, run, scores, write_task, written_at

PAIRS = """\
name: {name}
source: {{files: {{train: {name}-train.csv, validation: {name}-validation.csv, test: {name}-test.csv}}}}
answer: right
group: noun
prompts:
  - context: "The {{{{ noun }}}} of kind {{{{ label }}}} is"
    choices: {{right: " {{{{ size }}}}", wrong: " {{{{ noun }}}}"}}
"""
QUICK = (
    *PROBES_ONLY,
    *SMALL_SHARDS,
    "--stages.components",
    "null",
    "--stages.compare",
    "null",
    "--random_weights",
    "false",
)
BRIEF = ("--stages.attention", "{init_args: {estimator: {class_path: probes.Attention, init_args: {max_epochs: 1}}}}")
FURTHER = ("mean_difference", "ccs", "attention")


def test_each_is_scored_transferred_reported_and_applied(capsys, unsaved_figures):
    for name in ("pairs", "others"):
        write_task(Path(), name)
        Path(f"{name}.yaml").write_text(PAIRS.format(name=name))
    short = ("--stages.ccs", "{init_args: {estimator: {class_path: probes.CCS, init_args: {steps: 50}}}}")
    flags = ("--estimators", "logistic", *FURTHER, "--transfer", "--prune", "--report=true")
    run(*QUICK, *BRIEF, *short, *flags, tasks="pairs.yaml others.yaml sizes.yaml")

    assert "sizes: the ccs probe is skipped, because it needs contrast pairs" in capsys.readouterr().err
    assert not list(Path("run").glob("*/*/*/activations/*.h5"))
    folder, page = Path("run/a/pairs/default"), Path("run/report.html").read_text()
    assert Headline.leading(read_results(folder, "*")[0]).method == "linear"
    methods, rows = set(scores().query("task == 'pairs'")["method"]), pd.read_csv("pairs-test.csv", dtype=str)
    for name in FURTHER:
        assert {f"{name}_best", f"transfer:others-{name}_best"} <= methods and f"{name} probe" in page
        tested = StageResult.read(folder / f"probes-{name}").predictions().query("chosen")
        expected = softmax(logits_of(tested), axis=1)[np.arange(len(tested)), tested["label"]]
        predicted = load_probe(folder / f"probes-{name}").predict(rows)
        np.testing.assert_allclose(predicted["probability_right"], expected, atol=2e-3)


def test_token_states_come_with_the_pooled_ones_and_only_what_is_missing_is_added(work):
    def bytes_to_come(*names):
        study = Study(["a"], ["sizes.yaml"], "run", estimators=list(names), stages={"logprob": None, "mcq": None})
        plan = Plan.of(study)
        return sum(stage.cost(job).bytes for job, stage in next(plan.work(plan.model(plan.models[0]))))

    foreseen = bytes_to_come("attention") - bytes_to_come("mean_difference")
    run(*QUICK, "--estimators", "mean_difference")
    cache, before, passes = Activations.open("run/a/sizes/default"), written_at(), work.take()[1]
    assert not any(path.exists() for path in token_paths(cache)) and bytes_to_come("attention") == foreseen
    shards = {path: path.stat().st_mtime_ns for path in cache.folder.glob("shard-*")}

    run(*QUICK, *BRIEF, "--estimators", "mean_difference", "attention")
    assert before.items() < written_at().items() and work.take()[1] == passes
    assert all(path.stat().st_mtime_ns == when for path, when in shards.items())
    stored = [StoredTokens.open(cache, layer) for layer in cache.layers]
    assert sum(text.nbytes for layer in stored for text in layer) == foreseen
    expected = Backbone.load("a").token_states(cache.items["text"].tolist(), cache.layers, pooling="mean")
    for row, text in enumerate(expected):
        torch.testing.assert_close(torch.stack([layer[row] for layer in stored], 1), text, atol=1e-4, rtol=1e-4)

    work.take()
    token_paths(cache)[1].unlink()  # as after a kill
    run(*QUICK, *BRIEF, "--estimators", "attention")
    assert work.take()[1] == passes[1:2]
    shutil.rmtree("run")
    run(*QUICK, "--prune")
    assert work.take()[1] == passes and bytes_to_come("logistic") == 0 and bytes_to_come("attention") > foreseen
    run(*QUICK, *BRIEF, "--estimators", "attention")
    assert work.take()[1] == passes and all(path.exists() for path in token_paths(cache))


def test_a_shard_that_is_computed_in_pieces_has_the_values_of_a_whole_one():
    def filled(out, **options):
        plan = Plan.of(Study(["a"], ["sizes.yaml"], out, estimators=["attention"]))
        job, stage = next(plan.work(plan.model(plan.models[0])))[0]
        (extraction,) = stage.work(job)
        extraction.prepare()
        (shard,), cache = extraction.shards, extraction.cache
        extraction.compute(replace(shard, **options), job.backbone(), lambda _: None)()
        found = extraction.scores.find(shard.queries)
        with h5py.File(shard.tokens) as file:
            pieces = len(file)
        tokens = torch.cat(list(StoredTokens.open(cache, 2)))
        probabilities = np.concatenate(TokenLogProbabilities.read(cache).rows)
        return pieces, cache.layer(2), tokens, probabilities, np.vstack([found[query] for query in shard.queries])

    (one, *whole), (many, *in_pieces) = filled("whole"), filled("pieces", piece_bytes=20_000)
    assert one == 1 and many > 3
    for ours, theirs in zip(in_pieces, whole, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_logistic_probe_is_always_fitted_and_alone_has_the_baselines():
    entries = stage_entries(Study(["a"], ["b"], "run", estimators=["ccs", "ccs"]))
    assert list(entries)[:3] == ["extract", "probes", "ccs"] and not entries["ccs"]["init_args"]["baselines"]
    assert "init_args" not in entries["probes"]


@pytest.mark.parametrize(
    ("names", "message"), [(["cs"], 'no estimator "cs". Choose among logistic'), ("ccs", "a list")]
)
def test_a_wrong_name_is_refused(names, message):
    with pytest.raises(ComposeError, match=message):
        stage_entries(Study(["a"], ["b"], "run", estimators=names))
