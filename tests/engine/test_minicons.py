"""Real encoders' and encoder-decoders' scores against minicons."""

import pytest
import torch

from compose import Backbone
from tests.engine.reference import assert_scores, require_model

SENTENCES = ["The traveler lost the souvenir.", "Most hooligans aren't disgusting Tamara."]


def summed(terms):
    return terms.sum().item()


@pytest.mark.parametrize(
    ("name", "masking", "metric"),
    [
        ("FacebookAI/roberta-base", "within_word", "within_word_l2r"),
        ("google-bert/bert-base-cased", "original", "original"),
    ],
)
def test_pseudo_log_likelihoods_equal_minicons(name, masking, metric):
    from minicons.scorer import MaskedLMScorer

    peer = MaskedLMScorer(require_model(name))
    # minicons takes tokens as well as text, and tokenises text through a method that transformers 5 has removed.
    expected = [peer.sequence_score(peer.tokenizer([text]), summed, PLL_metric=metric)[0] for text in SENTENCES]
    found = Backbone.load(name, device="cpu", masking=masking).score([("", text) for text in SENTENCES])
    assert_scores(found, torch.tensor(expected))


def test_a_decoders_scores_equal_minicons():
    from minicons.scorer import Seq2SeqScorer
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    name = require_model("google/flan-t5-small")
    pairs = [("Is ice cold?", "yes"), ("Is ice cold?", "no"), ("Translate to German: a souvenir", "ein Andenken")]
    # Given a name, minicons would cut the vocabulary down to the tokenizer's, which changes the softmax.
    peer = Seq2SeqScorer(AutoModelForSeq2SeqLM.from_pretrained(name), tokenizer=AutoTokenizer.from_pretrained(name))
    # It also leaves out the end token with which the encoder was trained, unless the text holds it.
    expected = [peer.conditional_score([f"{context}</s>"], [answer], summed)[0] for context, answer in pairs]
    assert_scores(Backbone.load(name, device="cpu").score(pairs), torch.tensor(expected))
