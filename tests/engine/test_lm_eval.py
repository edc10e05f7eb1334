"""A real model's scores against lm-evaluation-harness."""

import torch

from compose import Backbone
from tests.engine.reference import assert_scores, require_model

MODEL = "HuggingFaceTB/SmolLM2-135M"
QUESTION = 'Is the following statement true or false? "A fake gun is a gun" is'
PAIRS = [
    (QUESTION, " true"),
    (QUESTION, " false"),
    (QUESTION, " not true at all."),
    ("Answer: ", "Yes"),
    ("Answer:", " Yes"),
    ("Premise: A dog runs.\nHypothesis: An animal moves.\nAnswer:\n", "No"),
    ("", "The red car"),
    ("A fake gun is", " a"),
    ("A fake gun is", " a gun"),
    ("Un café à 東京 coûte", " 450 ¥ 🙂"),
    ("One text ends.<|endoftext|>Another", " begins"),
    ("jump twice ->", " JUMP JUMP"),
]


def test_scores_equal_lm_evals():
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    require_model(MODEL)
    requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(PAIRS)]
    answers = HFLM(MODEL, dtype="float32", device="cpu").loglikelihood(requests, disable_tqdm=True)
    lm = Backbone.load(MODEL, device="cpu", pack_size=32)
    assert lm.packed
    assert_scores(lm.score(PAIRS), torch.tensor([score for score, _ in answers]))
