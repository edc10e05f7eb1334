"""The lens equals each layer of a plain forward pass, put through the final norm and the head by hand."""

import pytest
import torch

from compose import Backbone, ComposeError
from compose.engine.side_requests import ChoiceScores, TokenScores
from tests.engine import test_encoder_decoder, test_masked
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.engine.shallow import EVERY_LAYER, save_shallow
from tests.engine.test_backbone import embedding, outputs_of, positions
from tests.tiny import START, save_tiny

CONTEXTS = ["Is the following statement true or false? A fake gun is", "A"]
CANDIDATES = [[" true", " the old mat"], [" 1", " 10", " gun"]]

CAUSAL = {
    "gemma2": ({}, lambda m, h: 2 * torch.tanh(m.lm_head(m.model.norm(h)) / 2)),
    "granite": ({"logits_scaling": 3.0}, lambda m, h: m.lm_head(m.model.norm(h)) / 3),
    "gpt2": ({}, lambda m, h: m.lm_head(m.transformer.ln_f(h))),
    "mamba": ({}, lambda m, h: m.lm_head(m.backbone.norm_f(h))),
}


def summed(logits, tokens):
    """From [tokens, layers, vocabulary] to [layers]."""
    return logits.log_softmax(-1)[range(len(tokens)), :, tokens].sum(0)


@pytest.mark.parametrize("architecture", CAUSAL)
def test_a_causal_models_layers(architecture, tmp_path):
    settings, unembed = CAUSAL[architecture]
    plain = Reference(save_tiny(tmp_path, architecture, num_hidden_layers=3, **settings))
    lm = Backbone.load(tmp_path, pack_size=9)
    for context, options, found in zip(CONTEXTS, CANDIDATES, lm.lens(CONTEXTS, CANDIDATES, range(4)), strict=True):
        for option, scores in zip(options, found.T, strict=True):
            tokens = plain.tokens(option)
            states = plain.states(START + context + option)[-len(tokens) - 1 : -1, :3]
            assert_scores(scores[:3], summed(unembed(plain.model, states), tokens))
            assert_scores(scores[3], plain.score(START + context, option))
    last = [scores[0] for scores in lm.lens(CONTEXTS, CANDIDATES, [3, 1], ends=True)]
    assert_scores(torch.cat(last), torch.cat(lm.score_choices(CONTEXTS, CANDIDATES, ends=True)))


@pytest.mark.parametrize(
    ("architecture", "unembed"),
    [("bert", lambda m, h: m.cls(h)), ("modernbert", lambda m, h: m.decoder(m.head(m.model.final_norm(h))))],
)
def test_a_masked_encoders_layers(architecture, unembed, tmp_path):
    plain, lm = test_masked.Plain(save_shallow(tmp_path, architecture)), Backbone.load(tmp_path)
    (found,) = lm.lens(["The red car is"], [[" old"]], EVERY_LAYER)
    states = plain.states("The red car is<mask>")[None, -2, :3]
    assert_scores(found[:3, 0], summed(unembed(plain.model, states), plain.tokenizer(" old").input_ids[1:-1]))
    assert_scores(found[3], plain.terms("The red car is", " old"))


def test_an_encoder_decoder_has_one_on_its_decoder(tmp_path):
    plain = test_encoder_decoder.Plain(save_shallow(tmp_path, "t5"))
    (found,) = Backbone.load(tmp_path, stack="decoder").lens(["A gun"], [["not at all"]], range(3))
    (output, labels), model = plain.run("A gun", "not at all"), plain.model
    states = torch.stack(output.decoder_hidden_states, dim=2)[0, :-1]
    scale = output.logits[0, 0, 0] / model.lm_head(states[0, 2])[0]
    assert_scores(
        found[:2, 0], summed(scale * model.lm_head(model.decoder.final_layer_norm(states[:, :2])), labels[:-1])
    )
    assert_scores(found[2, 0], plain.score("A gun", "not at all"))
    with pytest.raises(ComposeError, match="--stack decoder"):
        Backbone.load(tmp_path).lens(["A gun"], [["not"]])


def test_one_pass_serves_states_token_probabilities_and_the_lens(llama, plain):
    tokens = TokenScores([(0, len(text)) for text in CONTEXTS])
    deep, last = ChoiceScores(CONTEXTS[:1], CANDIDATES[:1], [1, 6]), ChoiceScores(CONTEXTS[1:], CANDIDATES[1:], [6])
    with outputs_of(embedding) as embedded:
        states = llama.hidden_states(CONTEXTS, [2], token_scores=tokens, choice_scores=[last, deep])
    assert positions(embedded) == llama.encoder.scoring_cost(llama.encoder.answers(CONTEXTS, CANDIDATES))
    assert_states(states, plain.last_states(CONTEXTS, START)[:, [2]])
    assert_scores(tokens.rows[0], plain.token_scores(START, CONTEXTS[0]))
    expected = llama.lens(CONTEXTS, CANDIDATES, [1, 6], ends=True)
    assert_scores(deep.rows[0], expected[0])
    assert_scores(last.rows[0], expected[1][1:])
