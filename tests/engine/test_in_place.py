"""A module gets a faster form only if that form computes the same."""

import pytest
import torch
from torch import nn
from transformers import LlamaConfig
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

from compose import Backbone
from compose.engine.in_place import in_place_forwards, run_in_place

SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 1}


class Clamped(LlamaMLP):
    def forward(self, x):
        return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x).clamp(max=30))


class EpsilonOutsideTheRoot(LlamaRMSNorm):
    def forward(self, x):
        return self.weight * x / (x.square().mean(-1, keepdim=True).sqrt() + self.variance_epsilon)


class MayBeGated(LlamaRMSNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Clamped(LlamaConfig(**SIZES)),
        lambda: LlamaMLP(LlamaConfig(**SIZES, hidden_act="gelu")),
        lambda: EpsilonOutsideTheRoot(8, 1e-7),
        lambda: GemmaRMSNorm(8),
        lambda: nn.LayerNorm(8, bias=False),
        lambda: LlamaRMSNorm(8).bfloat16(),
    ],
)
def test_a_module_that_only_looks_the_same_keeps_its_own_forward(make):
    torch.manual_seed(0)
    assert not in_place_forwards(make())


@torch.no_grad()
def test_a_call_that_was_not_proved_goes_to_the_module():
    norm, (x, gate) = MayBeGated(8), torch.randn(2, 3, 8, generator=torch.Generator().manual_seed(0))
    expected = norm(x, gate)
    with run_in_place(forwards := in_place_forwards(norm)):
        assert forwards and torch.equal(norm(x, gate), expected) and torch.equal(norm(x, gate=gate), expected)


def test_a_pass_uses_the_faster_forms_and_leaves_the_model_as_it_was(llama_folder):
    lm, calls = Backbone.load(llama_folder, device="cpu"), []
    assert len(lm.network.in_place) == 3 * lm.n_layers
    lm.network.blocks[0].mlp.act_fn.register_forward_hook(lambda *_: calls.append(1))
    lm.hidden_states(["A fake gun is"])
    assert not calls
    lm.network.model(torch.tensor([[5, 6]]))
    assert calls
