"""Models with recurrent layers share their long prefixes, and give the values of a plain forward pass."""

import pytest

from compose import Backbone
from compose.engine.forked import Forked
from compose.engine.padded import Padded
from compose.engine.self_check import SelfCheck
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.engine.test_answers import assert_read_plainly
from tests.engine.test_backbone import outputs_of, positions
from tests.tiny import START, save_tiny

HEAD = "Is the following statement true or false? " * 2
TEXTS = [HEAD + f"{a} sat on the {b}" for a in ("The small dog", "A fake gun") for b in ("mat", "old mat")]
PAIRS = [(text, candidate) for text in [*TEXTS, HEAD.strip(), "A"] for candidate in (" true", " not at all")]

_LINEAR = {f"linear_{name}": 8 for name in ("key_head_dim", "value_head_dim")} | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
HYBRIDS = {
    "mamba": {},
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "mamba_d_state": 4},
    "qwen3_next": _LINEAR
    | {"layer_types": ["linear_attention", "full_attention", "linear_attention"], "head_dim": 8, "num_experts": 0},
}


@pytest.mark.parametrize("architecture", HYBRIDS)
def test_values_equal_a_plain_pass_from_fewer_tokens(architecture, tmp_path):
    plain = Reference(save_tiny(tmp_path, architecture, num_hidden_layers=3, **HYBRIDS[architecture]))
    lm = Backbone.load(tmp_path, device="cpu", pack_size=48)
    with outputs_of(lambda module: module is lm.network.model.get_input_embeddings()) as embedded:
        scores = lm.score(PAIRS)
    assert_scores(scores, plain.scores(PAIRS, START))
    spans = lm.encoder.choices([text for text, _ in PAIRS], [[candidate] for _, candidate in PAIRS])
    assert positions(embedded) < 2 * lm.encoder.scoring_cost(spans)  # padded batches take 2.7 times as many
    assert_states(lm.hidden_states(TEXTS, [1]), plain.last_states(TEXTS, START)[:, [1]])
    for text, answer in zip(TEXTS, lm.answer(TEXTS, 3, layers=[1, 3]), strict=True):
        assert answer.text == plain.generate([text], 3, START)[0]
        assert_read_plainly(answer, plain, START + text, [1, 3])


def test_a_dropped_state_is_found_whatever_the_tolerance(tmp_path, monkeypatch):
    folder = save_tiny(tmp_path, "jamba", num_hidden_layers=3, **HYBRIDS["jamba"])
    strict = Backbone.load(folder).kind.batching.stepwise
    monkeypatch.setattr(SelfCheck, "_differ", lambda *_: False)
    monkeypatch.setattr(SelfCheck, "packing_fault", lambda _: "it is recurrent")
    assert Backbone.load(folder).kind.batching.stepwise == strict


def test_a_model_that_forgets_its_cache_runs_padded(tmp_path, monkeypatch):
    fork = Forked.fork
    monkeypatch.setattr(Forked, "fork", lambda self, cache, rows: fork(self, None, rows))
    plain, lm = Reference(save_tiny(tmp_path, "mamba", num_hidden_layers=3)), Backbone.load(tmp_path)
    assert isinstance(lm.kind.batching, Padded)
    assert_scores(lm.score(PAIRS), plain.scores(PAIRS, START))
    for text, answer in zip(TEXTS, lm.answer(TEXTS, 3, layers=[1, 3]), strict=True):
        assert answer.text == plain.generate([text], 3, START)[0]
        assert_read_plainly(answer, plain, START + text, [1, 3])
