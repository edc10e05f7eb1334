"""The weights that run are those that were hashed, and an answer ends at the tokenizer's end token."""

import shutil

import pytest
import transformers

from compose import Backbone, ComposeError
from compose.engine.lazy import LazyModel
from compose.models.spec import ModelSpec
from tests.engine.reference import Reference, assert_scores
from tests.engine.test_as_saved import PAIRS, save_adapter
from tests.study.hub import Hub
from tests.tiny import START, save_tiny, tiny_tokenizer


def hashed(name, **options):
    model = LazyModel(ModelSpec(str(name), device="cpu", **options))
    assert model.identity
    return model


@pytest.mark.parametrize("part", ["weights", "adapter", "tokenizer"])
def test_a_part_that_is_saved_over_after_its_hash_is_refused(part, copy, tmp_path):
    save_adapter(tmp_path / "lora", copy)
    tiny_tokenizer().save_pretrained(tmp_path / "tokenizer")
    model = hashed(tmp_path / "lora", tokenizer=str(tmp_path / "tokenizer"))
    save, file = {
        "weights": (lambda: save_tiny(copy, seed=1), "model.safetensors"),
        "adapter": (lambda: save_adapter(tmp_path / "lora", copy, r=3), "adapter_config.json"),
        "tokenizer": (lambda: tiny_tokenizer("$A").save_pretrained(tmp_path / "tokenizer"), "tokenizer.json"),
    }[part]
    save()
    with pytest.raises(ComposeError, match=rf"has changed since Compose first read it \({file}\)"):
        model.backbone(chat=False)


def test_weights_that_are_saved_over_while_they_load_are_refused(copy, monkeypatch):
    def load_after_a_save(*args, real=transformers.AutoModelForCausalLM.from_pretrained, **options):
        save_tiny(copy, seed=1)
        return real(*args, **options)

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", load_after_a_save)
    with pytest.raises(ComposeError, match="has changed"):
        hashed(copy).backbone(chat=False)


def test_the_same_weights_may_be_saved_again_and_others_do_not_reach_a_loaded_model(copy, plain, tmp_path):
    model = hashed(copy)
    save_tiny(copy)
    lm = model.backbone(chat=False)
    shutil.copy(save_tiny(tmp_path / "other", seed=1) / "model.safetensors", copy)
    assert_scores(lm.score(PAIRS), plain.scores(PAIRS, START))


def test_a_folder_is_still_found_from_another_working_directory(copy, plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = hashed("model", tokenizer="model")
    monkeypatch.chdir(save_tiny(tmp_path / "elsewhere" / "model", seed=1).parent)
    assert_scores(model.backbone(chat=False).score(PAIRS), plain.scores(PAIRS, START))


def test_a_branch_that_moves_on_is_loaded_at_the_commit_that_was_recorded(llama_folder, plain, tmp_path, monkeypatch):
    hub = Hub(tmp_path, monkeypatch)
    try:
        commit, model = hub.publish("lab/tiny", llama_folder), hashed("lab/tiny")
        hub.publish("lab/tiny", save_tiny(tmp_path / "later", seed=1))
        assert model.identity == f"commit:{commit}"
        assert_scores(model.backbone(chat=False).score(PAIRS), plain.scores(PAIRS, START))
    finally:
        hub.close()


def test_generation_stops_at_the_tokenizers_end_token(either):
    plain, text = Reference(either), "A fake gun"
    *written, end = plain.new_tokens(START + text, 2)
    assert hashed(either).stopping == {} and end not in written
    plain.tokenizer.eos_token = plain.tokenizer.convert_ids_to_tokens(end)
    plain.tokenizer.save_pretrained(either)
    model = hashed(either)
    lm = model.backbone(chat=False)
    (answer,) = lm.answer([text], 6)
    assert (answer.tokens, answer.cut_off) == (written, False)
    assert lm.generate([text], 6) == [plain.decode(written)]
    assert model.stopping == {"end token": end}


@pytest.mark.parametrize("architecture", ["llama", "t5gemma"])
def test_without_generation_settings_the_configs_end_token_counts(architecture, tmp_path):
    (save_tiny(tmp_path, architecture) / "generation_config.json").unlink()
    model = hashed(tmp_path)
    assert (model.checkpoint.end_tokens, model.stopping) == ([1], {})


def test_an_encoder_decoder_stops_at_the_tokenizers_end_token(tmp_path):
    folder = save_tiny(tmp_path, "t5")
    model, tokenizer = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder), tiny_tokenizer("$A </s>", None)
    first = model.generate(**tokenizer("A gun", return_tensors="pt"), max_new_tokens=1)[0, 1].item()
    tokenizer.eos_token = tokenizer.convert_ids_to_tokens(first)
    tokenizer.save_pretrained(folder)
    (answer,) = Backbone.load(folder).answer(["A gun"], 4)
    assert first != 1 and (answer.tokens, answer.cut_off) == ([], False)
