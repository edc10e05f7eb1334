"""Extraction's pass also scores what the logprob stage will ask. The tokens that reach the model show it."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compose import Activations, Backbone
from tests.study.harness import LOGPROB_ONLY, SECOND_PROMPT, SIZES, SMALL_SHARDS, run

FOLDER = "a/sizes/default"
NO_PROBES = ("--stages.probes", "null", "--stages.mcq", "null", *SMALL_SHARDS)
EXTRACT_ONLY = (*NO_PROBES, "--stages.logprob", "null")
SOURCE = (
    "name: sizes\nsource: {files: {train: sizes-train.csv, validation: sizes-validation.csv, test: sizes-test.csv}}\n"
)
TASKS = {
    "choices": "label: label\nprompts:\n"
    '  - {context: "Is the {{ size }} {{ noun }} small?", choices: {0: " No", 1: " Yes"}}\n',
    "candidates": "answer: good\nprompts:\n"
    '  - {context: "The {{ noun }} is", choices: {good: " {{ size }}", bad: " not so {{ size }}"}}\n',
    "options": "options: [size, noun]\ncorrect: size\nprompts:\n"
    '  - {context: "Of {{ noun }} {{ label }}:", option: " {{ option }}"}\n',
}


@pytest.fixture
def tokens(monkeypatch):
    """Gives the number of tokens that loaded models have computed since the last call."""
    load, counts = Backbone.of, []

    def loading(checkpoint, chat):
        backbone = load(checkpoint, chat)
        embedding = backbone.network.model.get_input_embeddings()
        # The lexical baseline looks up a flat list of tokens, which is no pass.
        embedding.register_forward_hook(lambda _, args, __: counts.append(args[0].numel() * (args[0].ndim == 2)))
        return backbone

    def take():
        total, counts[:] = sum(counts), []
        return total

    monkeypatch.setattr(Backbone, "of", loading)
    return take


def foreseen(capsys, *options):
    capsys.readouterr()
    run("--dry_run", *options)
    return int(re.search(r"total +([\d,]+)", capsys.readouterr().out)[1].replace(",", ""))


def assert_same_answers(out, other, condition="default"):
    for name in ("predictions", "lens"):
        ours = pd.read_parquet(Path(out, "a/sizes", condition, f"logprob/{name}.parquet"))
        theirs = pd.read_parquet(Path(other, FOLDER, f"logprob/{name}.parquet"))
        assert ours[["item", "prompt", "prediction"]].equals(theirs[["item", "prompt", "prediction"]])
        np.testing.assert_allclose(np.stack(ours["scores"]), np.stack(theirs["scores"]), rtol=1e-4)


@pytest.mark.parametrize("kind", TASKS)
def test_the_probed_template_costs_no_token_beyond_extractions(tokens, capsys, kind):
    Path("sizes.yaml").write_text(SOURCE + TASKS[kind])
    run(*EXTRACT_ONLY, out="apart")
    extracting = tokens()
    run(*NO_PROBES, out="apart")  # the cache is whole, so the stage asks for itself
    assert tokens() > extracting / 8

    estimate = foreseen(capsys, *NO_PROBES)
    run(*NO_PROBES)
    computed = tokens()
    assert computed == estimate
    # An item's candidates may lie in two shards, and its scores come from one of them.
    assert extracting <= computed <= extracting * (1 if kind == "choices" else 1.05)
    assert_same_answers("run", "apart")
    states = [Activations.open(Path(out, FOLDER)).layer(2) for out in ("run", "apart")]
    np.testing.assert_allclose(*states, rtol=1e-4, atol=1e-5)


def test_the_rest_is_asked_and_foreseen_after_any_stop(tokens, capsys):
    Path("sizes.yaml").write_text(Path("sizes.yaml").read_text() + SECOND_PROMPT)
    run(*NO_PROBES, out="whole")
    stored = sorted(Path("whole", FOLDER).glob("choice-scores/*.parquet"))
    assert sum(len(pd.read_parquet(path)) for path in stored) == SIZES["test"] + SIZES["validation"]
    for lost in (
        ["activations/shard-00001.h5", "choice-scores/part-00001.parquet"],
        ["choice-scores/part-00001.parquet"],
    ):
        shutil.copytree("whole", "run", ignore=shutil.ignore_patterns("logprob"))
        for name in lost:
            Path("run", FOLDER, name).unlink()
        estimate, _ = foreseen(capsys, *NO_PROBES), tokens()
        run(*NO_PROBES)
        assert tokens() == estimate > 0
        assert_same_answers("run", "whole")
        shutil.rmtree("run")


def test_another_pooling_takes_the_answers_and_the_lens_as_they_are(tokens):
    run(*EXTRACT_ONLY, "--pooling", "mean", out="apart")
    extracting = tokens()
    run(*NO_PROBES)
    tokens()
    run(*NO_PROBES, "--pooling", "mean")
    assert tokens() == extracting and not Path("run/a/sizes/pooling-mean/choice-scores").exists()
    assert_same_answers("run", "run", "pooling-mean")


def test_scores_of_other_weights_are_never_served_and_damaged_ones_are_named(fails):
    run(*NO_PROBES)
    shutil.copy("b/model.safetensors", "a")
    run(*LOGPROB_ONLY, "--overwrite")
    run(*LOGPROB_ONLY, out="fresh")
    assert_same_answers("run", "fresh")

    shutil.rmtree(Path("run", FOLDER, "logprob"))
    part = min(Path("run", FOLDER).glob("choice-scores/*.parquet"))
    part.write_bytes(part.read_bytes()[:50])
    assert f"{part} is damaged" in fails(run, *LOGPROB_ONLY)


def test_an_extraction_that_stops_early_scores_nothing():
    run(*NO_PROBES, "--stages.extract", "{init_args: {layers: [1], token_probabilities: false}}")
    assert not Path("run", FOLDER, "choice-scores").exists()
    assert set(pd.read_parquet(Path("run", FOLDER, "logprob/lens.parquet"))["layer"]) == {1, 2}
