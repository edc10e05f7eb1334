"""The model `compose` gives lm-eval what its own `hf` model gives."""

import lm_eval
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from compose.harness import ComposeLM
from tests.harness.layouts import ARC, WINOGRANDE


@pytest.mark.parametrize("chat", [False, True])
def test_one_changed_argument_gives_the_same_results(model, no_description_of_the_machine, chat):
    options = {"tasks": [str(ARC), str(WINOGRANDE)], "model_args": f"pretrained={model}", "device": "cpu"}
    options |= {"num_fewshot": 1, "limit": 8, "apply_chat_template": chat, "bootstrap_iters": 0}
    options["task_manager"] = TaskManager(include_defaults=False)
    ours, theirs = (lm_eval.simple_evaluate(name, **options) for name in ("compose", "hf"))
    assert ours["results"] == theirs["results"]
    for name, samples in theirs["samples"].items():
        for one, other in zip(ours["samples"][name], samples, strict=True):
            assert one["filtered_resps"] == [(pytest.approx(a, rel=1e-4), b) for a, b in other["filtered_resps"]]


def test_greedy_continuations_long_texts_and_perplexity_are_lm_evals(model):
    ours, theirs = (kind(model, device="cpu", max_length=24) for kind in (ComposeLM, HFLM))
    context = theirs.tok_encode("The red car is a")
    whole = theirs.model.generate(torch.tensor([context]), max_new_tokens=8)
    greedy = whole[0, len(context) :].tolist()
    continuations = [greedy[:count] + ending for count in (1, 3, 4, 7) for ending in ([], [5])]
    requests = [(None, start, tokens) for start in (context, context * 6) for tokens in continuations]
    expected = theirs._loglikelihood_tokens(requests)
    assert [is_greedy for _, is_greedy in expected[:8]] == [True, False] * 4
    assert ours._loglikelihood_tokens(requests) == [(pytest.approx(a, rel=1e-4), b) for a, b in expected]
    texts = [Instance("loglikelihood_rolling", {}, ("The small dog sat on the old mat. " * n,), 0) for n in (1, 9)]
    assert ours.loglikelihood_rolling(texts) == pytest.approx(theirs.loglikelihood_rolling(texts), rel=1e-4)


def test_a_shared_prefix_is_computed_once(model, monkeypatch):
    lm, read = ComposeLM(model, device="cpu"), []
    prefix = "The small dog sat on the old mat. " * 10
    requests = [Instance("loglikelihood", {}, (f"{prefix}{number} is", " a car"), 0) for number in range(10)]
    lm.loglikelihood(requests[:1])
    monkeypatch.setattr("torch.nn.functional.embedding", lambda ids, table, *_: read.append(ids.numel()) or table[ids])
    lm.loglikelihood(requests)
    assert len(lm.tok_encode(prefix)) < sum(read) < 2 * len(lm.tok_encode(prefix))
