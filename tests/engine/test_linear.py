"""oneDNN's products, forced on whatever the CPU, against a plain transformers model."""

import pytest
import torch

from compose import Backbone
from compose.models import onednn
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.tiny import START, save_tiny

pytestmark = pytest.mark.skipif(not onednn.has_onednn(), reason="this torch has no oneDNN")

TEXTS = ["A fake gun is", "A fake gun is a gun", "The red car is"]


@pytest.fixture
def products(monkeypatch):
    """The dtype of each product that oneDNN took."""
    seen, real = [], onednn.onednn_linear
    monkeypatch.setattr(onednn, "suits_this_cpu", lambda: True)
    monkeypatch.setattr(onednn, "_FEWEST_WEIGHTS", 1)
    monkeypatch.setattr(onednn, "onednn_linear", lambda x, *rest: seen.append(x.dtype) or real(x, *rest))
    return seen


@pytest.mark.parametrize("architecture", ["qwen2", "bloom"])  # both have biases, and the second runs padded
def test_values_equal_a_plain_forward_pass(architecture, products, tmp_path):
    folder = save_tiny(tmp_path, architecture)
    lm, plain = Backbone.load(folder, device="cpu"), Reference(folder)
    pairs = [(text, " a car") for text in TEXTS]
    products.clear()
    assert_scores(lm.score(pairs), plain.scores(pairs, START))
    assert_states(lm.hidden_states(TEXTS, range(lm.n_layers + 1)), plain.last_states(TEXTS, START))
    assert lm.generate(TEXTS, 3) == plain.generate(TEXTS, 3, START)
    assert set(products) == {torch.float32}


def test_other_dtypes_and_torchs_own_switch_keep_the_default(products, llama_folder, monkeypatch):
    Backbone.load(llama_folder, dtype="bfloat16", device="cpu").hidden_states(TEXTS)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    Backbone.load(llama_folder, device="cpu").hidden_states(TEXTS)
    assert not products


@pytest.mark.parametrize("shape", [(64,), (1, 65), (3, 7)])
def test_any_number_of_rows_and_strided_parameters(shape):
    draws = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(*size, generator=draws)[..., ::2] for size in ((*shape, 16), (5, 16), (10,)))
    torch.testing.assert_close(onednn.onednn_linear(x, weight, bias), x @ weight.T + bias)


def test_a_weight_is_packed_in_place_and_comes_back_when_it_is_asked_for(products, tmp_path):
    model, tokens = Reference(save_tiny(tmp_path, tie_word_embeddings=True)).model, torch.tensor([[5, 6, 7]])
    expected, saved = model(tokens).logits, {name: value.clone() for name, value in model.state_dict().items()}
    onednn.use_faster_products(model)
    with torch.no_grad():
        torch.testing.assert_close(model(tokens).logits, expected, rtol=1e-4, atol=1e-4)
    packed = {name for name, weight in model.named_parameters() if weight.is_mkldnn}
    assert packed == {name for name in saved if "_proj." in name}
    assert model.lm_head.weight is model.get_input_embeddings().weight
    assert torch.equal(model.model.layers[0].mlp.up_proj.weight, saved["model.layers.0.mlp.up_proj.weight"])
    torch.testing.assert_close(model.state_dict(), saved, rtol=0, atol=0)
