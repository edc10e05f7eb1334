"""Every architecture gives the values of a plain forward pass, packed or not."""

import logging
from logging.handlers import BufferingHandler

import pytest
import torch

from compose import Backbone
from compose.engine.request import _HEAD_ROWS
from compose.errors import ComposeError
from tests.engine import test_token_scores
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.engine.shallow import EVERY_LAYER, save_shallow
from tests.tiny import START, save_tiny

HEAD = "Is the following statement true or false? " * 2
TEXTS = [
    HEAD + "A fake gun is",
    "A",
    HEAD + "A fake gun is a gun",
    HEAD + "The red car is not, 日本",
    "Is the following dog old?",
    HEAD + "A fake gun is",
]
PAIRS = [(text, candidate) for text in TEXTS[:4] for candidate in (" true", " the old mat")]

# Longer than the sequences of the check at load, shorter than the texts here.
LONG_WINDOW = {"sliding_window": 14}

PACKED = {
    **{name: (name, {}) for name in ("llama", "qwen2", "gemma2", "mistral", "mixtral", "falcon", "gpt2")},
    "long window": ("mistral", LONG_WINDOW),
    "scaled logits and embeddings": ("granite", {"logits_scaling": 3.0, "embedding_multiplier": 4.0}),
    "a rotation for each kind of layer": ("gemma3_text", {"head_dim": 8, **LONG_WINDOW}),
    "offset positions": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2}),
}
PADDED = {
    "bloom": ("bloom", {}),
    "mamba": ("mamba", {}),
    "local attention by place in the cache": ("gpt_neo", {"window_size": 14}),
    "ALiBi that accepts any mask": ("mpt", {}),
    "a window that the model ignores": ("llama", LONG_WINDOW),
    "no decoder of its own to offer": (
        "llama4_text",
        {"head_dim": 8, "intermediate_size_mlp": 32, "num_local_experts": 2, "attention_chunk_size": 14},
    ),
}


@pytest.fixture(scope="module", params=[*PACKED, *PADDED])
def loaded(request, tmp_path_factory):
    """A case, its backbone, its reference, and what was logged at the load."""
    case, log = request.param, BufferingHandler(capacity=100)
    architecture, settings = (PACKED | PADDED)[case]
    folder = save_shallow(tmp_path_factory.mktemp("model"), architecture, **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.getLogger("compose"), "handlers", [log])
        lm = Backbone.load(folder, device="cpu", pack_size=11 if case in PACKED else 100)
    return case, lm, Reference(folder), log.buffer


def test_values_equal_a_plain_pass(loaded, caplog):
    case, lm, plain, logged = loaded
    assert lm.packed == (case in PACKED)
    assert_scores(lm.score(PAIRS), plain.scores(PAIRS, START))
    states = plain.last_states(TEXTS, START)
    assert_states(lm.hidden_states(TEXTS, EVERY_LAYER), states)
    assert_states(lm.hidden_states(TEXTS, [2]), states[:, [2]])
    assert lm.generate(TEXTS, 6) == plain.generate(TEXTS, 6, START)
    notices = [record.getMessage() for record in [*logged, *caplog.records] if record.name == "compose"]
    assert ["padded batches" in notice for notice in notices] == ([] if lm.packed else [True])


def test_token_scores_equal_a_plain_pass(loaded, monkeypatch):
    monkeypatch.setitem(_HEAD_ROWS, "cpu", 3)
    _, lm, plain, _ = loaded
    states, rows = test_token_scores.read(lm, layers=[0, 2])
    test_token_scores.assert_rows(rows, test_token_scores.expected(plain))
    assert_states(states, plain.last_states(test_token_scores.TEXTS, START)[:, [0, 2]])


def test_queries_are_scaled_by_position_and_not_by_place_in_the_cache(tmp_path):
    """Ministral 3 scales them only far into a cache, which the check at load never reaches."""
    rope = {"rope_type": "default", "rope_theta": 1e4, "llama_4_scaling_beta": 1.0}
    rope["original_max_position_embeddings"] = 1100
    plain = Reference(save_tiny(tmp_path, "ministral3", head_dim=8, num_hidden_layers=2, rope_parameters=rope))
    pairs = [(str(number) + " A fake gun is a gun." * 12, " true") for number in range(20)]
    assert sum(len(plain.tokens(text)) for text, _ in pairs) > 1500
    lm = Backbone.load(tmp_path, device="cpu", pack_size=2048)
    assert lm.packed
    assert_scores(lm.score(pairs), plain.scores(pairs, START))


@pytest.mark.parametrize("architecture", ["gemma2", "bloom"])
def test_pack_size_and_order_change_nothing(architecture, tmp_path):
    plain = Reference(save_tiny(tmp_path, architecture, num_hidden_layers=2))
    scores, states = plain.scores(PAIRS, START), plain.last_states(TEXTS, START)
    answers = plain.generate(TEXTS, 5, START)
    for size in (1, 2, 5, 32, 4096):
        lm = Backbone.load(tmp_path, device="cpu", pack_size=size)
        assert_scores(lm.score(PAIRS[::-1]).flip(0), scores)
        assert_states(lm.hidden_states(TEXTS[::-1], range(3)).flip(0), states)
        assert lm.generate(TEXTS[::-1], 5)[::-1] == answers


@pytest.mark.parametrize(
    ("architecture", "without"),
    [
        ("gemma2", {"attn_logit_softcapping": None}),
        ("gemma2", {"final_logit_softcapping": None}),
        ("gemma2", {"sliding_window": 2048}),
        ("qwen2", {"sliding_window": 2048}),
        ("mistral", {"sliding_window": None}),
    ],
)
@pytest.mark.parametrize("save", [save_tiny, save_shallow])
def test_the_tiny_models_would_show_a_lost_cap_or_window(architecture, without, save, tmp_path):
    whole = Reference(save(tmp_path / "whole", architecture)).scores(PAIRS[:2], START)
    lost = Reference(save(tmp_path / "lost", architecture, **without)).scores(PAIRS[:2], START)
    assert not torch.allclose(whole, lost, rtol=1e-2)


def test_layers_of_several_streams_are_refused(tmp_path):
    sizes = {"head_dim": 8, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 512}
    save_tiny(tmp_path, "gemma3n_text", num_kv_shared_layers=0, activation_sparsity_pattern=[0.0] * 6, **sizes)
    with pytest.raises(ComposeError, match="layer 2 of this model is not one vector for each token"):
        Backbone.load(tmp_path).hidden_states(["A"], [2])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_half_precision_is_packed_and_close(architecture, dtype, tmp_path):
    plain = Reference(save_tiny(tmp_path, architecture))
    lm = Backbone.load(tmp_path, dtype=dtype, device="cpu", pack_size=11)
    assert lm.packed
    torch.testing.assert_close(lm.score(PAIRS), plain.scores(PAIRS, START), rtol=0.05, atol=0)
    assert lm.hidden_states(TEXTS).dtype == torch.float32


@pytest.mark.parametrize("architecture", ["gpt_neo", "mpt"])
def test_the_wider_tolerance_of_bfloat16_lets_no_wrong_packing_through(architecture, tmp_path):
    assert not Backbone.load(save_tiny(tmp_path, architecture), dtype="bfloat16", device="cpu").packed
