"""Nothing inside a loop over passes waits for the device, but for the one read that a step of generation needs."""

import pytest
import torch

from compose import Backbone
from compose.engine.side_requests import TokenScores
from tests.engine.test_backbone import embedding, outputs_of
from tests.engine.waits import counting_waits
from tests.tiny import save_tiny

TEXTS = [f"Is the {a} {b} is a" for a in ("fake", "red", "old") for b in "wxyz"]
CANDIDATES = [[" 1", " 10"]] * len(TEXTS)


def test_the_counter_sees_each_kind_of_wait(llama):
    with counting_waits(llama.network.model) as waits:
        on_device, on_host = llama.network.tensor([1.0, 2.0]), torch.ones(2)
        assert on_host.sum().item() == on_host[on_host > 0].tolist()[0] * 2 and not waits
        for wait in (
            lambda: on_device.sum().item(),
            lambda: on_device[on_device > 1],
            lambda: on_device[[0]],
            lambda: on_device.cpu().tolist(),
            lambda: on_host.to(on_device.device),
            lambda: torch.tensor([1], device=on_device.device),
        ):
            wait()
    assert list(waits.values()) == [1] * 6


@pytest.mark.parametrize("architecture", ["llama", "lfm2", "roberta"])
def test_more_passes_bring_no_more_waits(architecture, tmp_path):
    layers = {"layer_types": ["conv", "full_attention"]} if architecture == "lfm2" else {}
    lm, found = Backbone.load(save_tiny(tmp_path, architecture, num_hidden_layers=2, **layers), device="cpu"), []
    for lm.kind.batching.size in (1000, 40):
        with counting_waits(lm.network.model) as waits:
            lm.lens(TEXTS, CANDIDATES, [1, 2], ends=True)
            lm.hidden_states(TEXTS, [1], token_scores=TokenScores([(3, 12)] * len(TEXTS)))
        # transformers moves a counter to the device whenever a recurrent layer starts an empty cache.
        found.append({place: count for place, count in waits.items() if not place.startswith("cache_utils.py")})
    assert found[0] == found[1]


def test_a_step_of_generation_waits_once(llama):
    with counting_waits(llama.network.model) as waits, outputs_of(embedding) as passes:
        llama.answer(TEXTS, 3, ["\n"])
    assert waits.total() == len(passes), waits


def test_attention_is_kept_from_cudnn_while_the_engine_runs(llama):
    seen = []
    with llama.network.blocks[0].register_forward_pre_hook(
        lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled())
    ):
        llama.score([("A", " gun")])
        llama.generate(["A"], 1)
    assert seen == [False, False] and torch.backends.cuda.cudnn_sdp_enabled()
