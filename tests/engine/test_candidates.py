"""Candidates that share a span get the scores that each has by itself, in the order in which they were given."""

import pytest
import torch

from compose import Backbone
from tests.engine.reference import assert_scores
from tests.engine.shallow import save_shallow

CONTEXTS = ["A fake gun is", "The red car is", "A"]
MIXED = [" a gun", " true", " a car", " the old mat", " false", " a gun", " the old dog"]
CANDIDATES = [MIXED, [" gun"], MIXED[::-1]]


@pytest.mark.parametrize("architecture", ["llama", "bloom", "mamba", "t5", "hooked"])
def test_each_candidate_keeps_its_own_score(architecture, tmp_path):
    lm = Backbone.load(save_shallow(tmp_path, architecture.replace("hooked", "llama")), pack_size=9)
    if architecture == "hooked":
        lm = Backbone.load(lm.network.model, tokenizer=lm.encoder.tokenizer)
        lm.network.blocks[1].register_forward_hook(lambda _, args, output: output + output[:, -1:])
    assert len(lm.encoder.answers(CONTEXTS[:1], [MIXED])) <= 4
    for context, options, found in zip(CONTEXTS, CANDIDATES, lm.score_choices(CONTEXTS, CANDIDATES), strict=True):
        assert_scores(found, torch.cat([lm.score([(context, option)]) for option in options]))
