"""Planted hidden states and log-probabilities, through the real stages to their verdict."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from compose import Run
from compose.engine.backbone import Backbone
from compose.engine.lazy import LazyModel
from compose.job import Job
from compose.models.spec import ModelSpec
from compose.tasks import load_task
from compose.verdicts import DRAWS, judge, needs_control
from extract.stage import Extract
from functional.stage import LogProbability
from probes.stage import Probe

SPLITS = np.repeat(["train", "validation", "test"], [300, 200, 1600])
N = len(SPLITS)
LABELS = np.random.default_rng(0).integers(2, size=N)
SIGNS = 2.0 * LABELS - 1
NOTHING = np.zeros(N)


@pytest.fixture
def verdict_on(tmp_path, tiny_llama, monkeypatch):
    """Plants `held` along one direction of a middle layer and `said` in the margin, each under noise of size 1."""
    model, rng = LazyModel(ModelSpec(tiny_llama, device="cpu")), np.random.default_rng(1)

    def rows(texts):
        return [int(re.search(r"\d+", text)[0]) for text in texts]

    def run(*, held, said, bias=0.0, telling=False):
        words = np.array(["fake", "red"])[LABELS if telling else rng.integers(2, size=N)]
        table = pd.DataFrame({"number": range(N), "word": words, "label": LABELS, "topic": np.arange(N) // 4})
        for split, own in table.groupby(SPLITS):
            own.to_csv(tmp_path / f"{split}.csv", index=False)
        task = {
            "source": {"files": {split: f"{split}.csv" for split in ("train", "validation", "test")}},
            "label": "label",
            "group": "topic",
            "prompts": [{"context": "{{ number }} {{ word }}?", "choices": {0: " No", 1: " Yes"}}],
        }
        (tmp_path / "planted.yaml").write_text(yaml.safe_dump(task))
        states = rng.normal(size=(N, 3, model.checkpoint.width))
        states[:, 1, 0] += held
        scores = np.c_[NOTHING, said + bias + rng.normal(size=N)] - 30
        states, scores = torch.tensor(states).float(), torch.tensor(scores).float()
        monkeypatch.setattr(Backbone, "hidden_states", lambda _, texts, *a, **k: states[rows(texts)])
        monkeypatch.setattr(Backbone, "score_choices", lambda _, texts, *a, **k: list(scores[rows(texts)]))
        monkeypatch.setattr(Backbone, "lens_fault", "its scores are planted")
        job = Job(tmp_path / "run", model, load_task(str(tmp_path / "planted.yaml")))
        for stage in (Extract(layers=[0, 3, 6]), Probe(), LogProbability()):
            stage.run(job)
        for draw in range(1, DRAWS + 1):
            if needs_control(job.folder):
                states = torch.tensor(rng.normal(size=states.shape)).float()
                control = replace(job, model=LazyModel(replace(model.spec, random_weights=draw)), draw=draw)
                for stage in (Extract(layers=[0, 3, 6]), Probe()):
                    stage.run(control)
        judged = judge(Run.open(job.out))
        _check_gaps_against_the_stages_own_scores(judged.run.table.query("condition == 'default'"))
        return judged.verdicts[0]

    return run


def _check_gaps_against_the_stages_own_scores(table):
    own = table.query("metric == 'weighted_f1' and prompt != 'mean' and method != 'linear'").set_index("method")
    others = {"raw": "logprob", "calibrated": "logprob_calibrated", "over_baseline": own["prompt"]["over_baseline"]}
    value = own["value"]
    for gap, other in others.items():
        assert value[gap] == pytest.approx(value["linear_best"] - value[other], abs=1e-6)


def test_random_labels(verdict_on):
    verdict = verdict_on(held=NOTHING, said=NOTHING)
    assert verdict.code == "only_words", verdict.sentence


def test_a_label_that_one_word_gives_away(verdict_on):
    verdict = verdict_on(held=4 * SIGNS, said=NOTHING, telling=True)
    assert verdict.code == "only_words", verdict.sentence
    assert "against 1.000 for the" in verdict.sentence


def test_a_biased_but_informed_scorer(verdict_on):
    verdict = verdict_on(held=1.5 * SIGNS, said=1.5 * SIGNS, bias=10)
    assert (verdict.code, verdict.flags) == ("needs_calibrating", ("one_answer",)), verdict.sentence


def test_a_signal_only_in_the_hidden_states(verdict_on):
    verdict = verdict_on(held=1.5 * SIGNS, said=NOTHING)
    assert (verdict.code, verdict.flags) == ("knows_not_says", ()), verdict.sentence


def test_a_signal_in_both(verdict_on):
    verdict = verdict_on(held=1.5 * SIGNS, said=1.5 * SIGNS)
    assert verdict.code == "knows_and_says", verdict.sentence


def test_a_signal_only_in_the_answers(verdict_on):
    verdict = verdict_on(held=NOTHING, said=1.5 * SIGNS)
    assert verdict.code == "says_more", verdict.sentence
