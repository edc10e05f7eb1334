"""Sentence encoders and classifiers give a plain pass's states, and never a score."""

import json

import pytest
import torch
import transformers

from compose import Backbone, ComposeError
from compose.engine.lazy import LazyModel
from compose.engine.side_requests import TokenScores
from compose.models.spec import ModelSpec
from tests.tiny import save_tiny

TEXTS = ["A fake gun is a gun", "A fake car is a car", "The red car", "A fake gun"]
CLASSIFIER = "AutoModelForSequenceClassification"
LOOKS_AHEAD = {"head_dim": 8, "use_bidirectional_attention": True, "tie_word_embeddings": True}


def save_headless(folder, architecture, auto_class="AutoModel", **config):
    """Save a tiny model without its head, and give it back."""
    whole = save_tiny(folder.with_name("whole"), architecture, num_hidden_layers=2, **config)
    model = getattr(transformers, auto_class).from_pretrained(whole).eval()
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(whole).save_pretrained(folder)
    return model


def plain_states(model, folder):
    """Each text's last token, before any closing one, as [texts, layers, width]."""
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(folder), []
    for text in TEXTS:
        tokens = tokenizer(text, return_tensors="pt").input_ids
        with torch.no_grad():
            output = model(input_ids=tokens, output_hidden_states=True)
        last = -2 if tokens[0, -1] == tokenizer.eos_token_id else -1
        rows.append(torch.stack(output.get("hidden_states") or output.encoder_hidden_states)[:, 0, last])
    return torch.stack(rows)


def assert_only_states(lm, expected):
    tokens = TokenScores([(0, len(text)) for text in TEXTS])
    found = lm.hidden_states(TEXTS, range(expected.shape[1]), token_scores=tokens)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert tokens.rows is None and lm.n_layers == expected.shape[1] - 1
    for ask in (lm.score_choices, lm.lens, lm.choose):
        with pytest.raises(ComposeError, match="no language-model head"):
            ask(["A fake"], [[" gun", " car"]])
    with pytest.raises(ComposeError, match="no language-model head"):
        lm.generate(["A fake"])


@pytest.mark.parametrize(
    ("architecture", "auto_class", "config", "packed"),
    [
        ("bert", "AutoModel", {}, False),
        ("roberta", CLASSIFIER, {"num_labels": 3}, False),
        ("electra", "AutoModelForPreTraining", {}, False),
        ("t5", "AutoModelForTextEncoding", {}, False),
        ("bart", CLASSIFIER, {"tie_word_embeddings": True}, False),
        ("llama", "AutoModel", {}, True),
        ("llama", CLASSIFIER, {"tie_word_embeddings": True}, True),
        ("gpt2", "AutoModelForTokenClassification", {}, True),
        ("bloom", CLASSIFIER, {}, False),
        ("gemma3_text", "AutoModel", LOOKS_AHEAD, False),
    ],
)
def test_states_equal_a_plain_pass_from_a_folder_and_in_memory(architecture, auto_class, config, packed, tmp_path):
    model = save_headless(folder := tmp_path / "model", architecture, auto_class, **config)
    expected = plain_states(model, folder)
    for lm in (Backbone.load(folder, device="cpu"), Backbone.load(model)):
        assert lm.packed == packed
        assert_only_states(lm, expected)
    untrained = Backbone.load(folder, device="cpu", random_weights=0)
    assert_only_states(untrained, plain_states(untrained.network.model, folder))
    assert not torch.allclose(untrained.hidden_states(TEXTS, [-1]), expected[:, -1:], atol=0.1)


@pytest.mark.parametrize("architecture", ["bert", "llama"])
def test_a_hook_on_a_loaded_classifier_acts(architecture, tmp_path):
    model = save_headless(folder := tmp_path / "model", architecture, CLASSIFIER)
    before, lm = plain_states(model, folder), Backbone.load(model)
    model.get_input_embeddings().register_forward_hook(lambda _, args, output: output.flip(1))
    assert not torch.allclose(plain_states(model, folder), before)
    assert_only_states(lm, plain_states(model, folder))


@pytest.mark.parametrize(("architecture", "auto_class"), [("bert", "MaskedLM"), ("llama", "CausalLM")])
def test_the_head_that_transformers_makes_up_gives_no_score(architecture, auto_class, tmp_path):
    model = save_headless(folder := tmp_path / "model", architecture)
    with_random_head = getattr(transformers, f"AutoModelFor{auto_class}").from_pretrained(folder)
    assert_only_states(Backbone.load(with_random_head), plain_states(model, folder))


def test_a_sentence_encoder_whose_config_names_its_language_model(tmp_path):
    model = save_headless(folder := tmp_path / "model", "bert")
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["BertForMaskedLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ComposeError, match=r"no weights for cls\.predictions.*AutoModel"):
        Backbone.load(folder)
    (folder / "modules.json").write_text("[]")
    assert_only_states(Backbone.load(folder), plain_states(model, folder))


def test_only_a_pooler_may_be_missing(tmp_path):
    model = save_headless(folder := tmp_path / "model", "bert")
    model.pooler = None
    model.save_pretrained(folder)
    assert_only_states(Backbone.load(folder), plain_states(model, folder))
    model.embeddings.LayerNorm = None
    model.save_pretrained(folder)
    with pytest.raises(ComposeError, match=r"no weights for embeddings\.LayerNorm"):
        Backbone.load(folder)


@pytest.mark.parametrize("architecture", ["gpt2", "bart"])
def test_a_bare_model_whose_head_is_its_embeddings_still_scores(architecture, tmp_path):
    save_headless(tmp_path / "model", architecture, tie_word_embeddings=True)
    bare, whole = (Backbone.load(tmp_path / name).score([("A fake", " gun")]) for name in ("model", "whole"))
    torch.testing.assert_close(bare, whole)


def test_the_decoder_of_a_classifier_is_not_read(tmp_path):
    save_headless(tmp_path / "model", "bart", CLASSIFIER)
    with pytest.raises(ComposeError, match="Leave --stack out"):
        LazyModel(ModelSpec(str(tmp_path / "model"), stack="decoder")).encoder(chat=False)
