"""Checkpoints as people have them: adapters, missing tokenizers and multimodal wrappers."""

import json
import os
import shutil
import time
from unittest.mock import Mock

import peft
import pytest
import torch
import transformers
from huggingface_hub.errors import EntryNotFoundError

from compose import Backbone, ComposeError, storage
from compose.engine.lazy import LazyModel
from compose.models import digests, files
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec
from tests.engine.reference import Reference, assert_scores, assert_states, with_chat
from tests.engine.shallow import EVERY_LAYER, save_shallow
from tests.tiny import ARCHITECTURES, CHAT_TEMPLATE, START, save_tiny, tiny_tokenizer

PAIRS = [("A fake", " gun is a gun"), ("A fake", " car"), ("The red car is", " a car")]
TEXTS = [context for context, _ in PAIRS]


def identity(folder, **options):
    return Checkpoint(ModelSpec(str(folder), **options)).identity


def save_adapter(folder, base, auto_class=transformers.AutoModelForCausalLM, tokens=None, **options):
    model = auto_class.from_pretrained(base, attn_implementation="eager")
    torch.manual_seed(0)
    if tokens:
        model.resize_token_embeddings(tokens, mean_resizing=False)
    config = peft.LoraConfig(**{"r": 2, "target_modules": "all-linear", "init_lora_weights": False} | options)
    model = peft.get_peft_model(model, config).eval().requires_grad_(False)
    model.save_pretrained(folder, save_embedding_layers=bool(tokens))
    return model


@pytest.fixture
def base(shallow_folders):
    return shallow_folders["llama"]


@pytest.mark.parametrize("beside", ["nothing", "a config", "the base"])
def test_an_adapter_gives_pefts_values(beside, base, tmp_path):
    plain = Reference(base)
    unadapted = plain.scores(PAIRS, START)
    plain.model = save_adapter(tmp_path, base)
    for file in base.glob({"nothing": "none", "a config": "config.json", "the base": "*"}[beside]):
        shutil.copy(file, tmp_path)
    lm = Backbone.load(tmp_path)
    assert lm.packed and not torch.allclose(lm.score(PAIRS), unadapted, rtol=1e-2)
    assert_scores(lm.score(PAIRS), plain.scores(PAIRS, START))
    assert_states(lm.hidden_states(TEXTS, EVERY_LAYER), plain.last_states(TEXTS, START))
    assert Checkpoint(ModelSpec(str(tmp_path))).download_size() == 0


def test_an_adapter_on_the_hub_is_counted_and_downloaded(base, tmp_path, monkeypatch):
    plain, remote, cached = Reference(base), tmp_path / "remote", tmp_path / "commit"
    plain.model = save_adapter(remote, base)
    cached.mkdir()

    def download(name, file, revision):
        if not (remote / file).is_file():
            raise EntryNotFoundError(file)
        return shutil.copy(remote / file, cached)

    def snapshot(name, revision, allow_patterns, dry_run=False, **_):
        if dry_run:
            return [Mock(filename=file.name, file_size=7, will_download=True) for file in remote.glob(allow_patterns)]
        return [shutil.copy(file, cached) for pattern in allow_patterns for file in remote.glob(pattern)]

    monkeypatch.setattr(files, "hf_hub_download", download)
    monkeypatch.setattr(files, "snapshot_download", snapshot)
    assert Checkpoint(ModelSpec("owner/lora")).download_size() == 7
    assert_scores(Backbone.load("owner/lora").score(PAIRS), plain.scores(PAIRS, START))


def test_an_adapter_with_added_tokens(base, tmp_path):
    plain = Reference(base)
    plain.tokenizer.add_tokens([" blicket"])
    plain.tokenizer.save_pretrained(tmp_path)
    plain.model = save_adapter(tmp_path, base, tokens=len(plain.tokenizer) + 3)
    pairs = [("A blicket is a", " blicket")]
    assert_scores(Backbone.load(tmp_path).score(pairs), plain.scores(pairs, START))
    assert Backbone.load(tmp_path, random_weights=0).score(pairs).isfinite().all()


def test_an_adapter_of_an_encoder_decoder(tmp_path):
    base = save_shallow(tmp_path / "t5", "t5")
    save_adapter(tmp_path / "lora", base, transformers.AutoModelForSeq2SeqLM).merge_and_unload().save_pretrained(
        merged := tmp_path / "merged"
    )
    assert_scores(Backbone.load(tmp_path / "lora").score(PAIRS), Backbone.load(merged, tokenizer=base).score(PAIRS))


def test_an_adapters_identity_follows_all_of_its_parts(copy, tmp_path):
    folder, seen = tmp_path / "lora", {identity(copy)}
    changes = [
        lambda: save_adapter(folder, copy),
        lambda: save_adapter(folder, copy, lora_alpha=1),  # the same weights, scaled otherwise
        lambda: save_tiny(copy, seed=1),
        lambda: tiny_tokenizer("$A").save_pretrained(copy),
        lambda: tiny_tokenizer().save_pretrained(folder),
    ]
    for change in changes:
        change()
        seen.add(identity(folder))
    assert len(seen) == 1 + len(changes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_model_name_or_path": "/no/such/base"}, "its base /no/such/base is neither.*base_model_name_or_path"),
        ({"peft_type": "PREFIX_TUNING"}, "not a plain LoRA adapter"),
        (None, "does not fit"),
    ],
)
def test_an_adapter_that_would_not_act_is_refused(change, message, base, tmp_path):
    save_adapter(tmp_path, base, transformers.AutoModelForCausalLM if change else transformers.AutoModel)
    file = tmp_path / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | (change or {})))
    with pytest.raises(ComposeError, match=message):
        Backbone.load(tmp_path)


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "bert", "t5"])
def test_a_checkpoint_without_a_tokenizer_names_the_flag(architecture, tmp_path):
    for file in save_shallow(tmp_path, architecture).glob("token*"):
        file.unlink()
    with pytest.raises(ComposeError, match=r"no tokenizer files.*--tokenizer"):
        Backbone.load(tmp_path)


def test_a_tokenizer_from_elsewhere(copy, plain, tmp_path):
    for file in copy.glob("token*"):
        file.unlink()
    folder = tmp_path / "tokenizer"
    tiny_tokenizer().save_pretrained(folder)
    assert_scores(Backbone.load(copy, tokenizer=folder).score(PAIRS), plain.scores(PAIRS, START))
    before = identity(copy, tokenizer=str(folder))
    tiny_tokenizer("$A").save_pretrained(folder)
    assert identity(copy, tokenizer=str(folder)) != before
    with pytest.raises(ComposeError, match="knows 99"):
        Backbone.load(save_tiny(tmp_path / "small", vocab_size=99), tokenizer=folder)


@pytest.mark.parametrize(("wrapper", "text_model"), [("mistral3", "mistral"), ("gemma3", "gemma3_text")])
def test_the_text_model_inside_a_multimodal_wrapper(wrapper, text_model, llama_folder, tmp_path):
    plain = Reference(llama_folder)
    text = ARCHITECTURES["mistral"] | {"model_type": text_model, "vocab_size": len(plain.tokenizer), "head_dim": 8}
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 6, "num_attention_heads": 2}
    vision |= {"image_size": 32, "patch_size": 2}
    config = transformers.AutoConfig.for_model(wrapper, text_config=text, vision_config=vision)
    torch.manual_seed(0)
    plain.model = transformers.AutoModelForImageTextToText.from_config(config, attn_implementation="eager").eval()
    plain.model.requires_grad_(False).save_pretrained(tmp_path)
    tiny_tokenizer(chat_template=None).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": CHAT_TEMPLATE}))
    lm = Backbone.load(tmp_path)
    assert lm.packed and lm.lens_fault is None
    assert_scores(lm.score(PAIRS), plain.scores(PAIRS, START))
    assert_states(lm.hidden_states(TEXTS, range(7)), plain.last_states(TEXTS, START))
    assert lm.generate(TEXTS, 3) == plain.generate(TEXTS, 3, START)
    assert with_chat(lm).encoder.render("A") == "<s><|user|>\nA</s><|assistant|>\n"
    before = identity(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "{{ messages[0].content }}"}))
    assert identity(tmp_path) != before


def test_soft_capping_stays_where_transformers_would_choose_fused_attention(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.Gemma2PreTrainedModel, "_supports_sdpa", True)  # as in its older versions
    expected = Reference(save_tiny(tmp_path, "gemma2")).scores(PAIRS, START)
    assert transformers.AutoModelForCausalLM.from_pretrained(tmp_path).config._attn_implementation == "sdpa"
    assert_scores(Backbone.load(tmp_path).score(PAIRS), expected)


def test_weights_are_hashed_again_only_after_a_write(copy, monkeypatch):
    monkeypatch.setattr(digests, "sha256", hashed := Mock(wraps=digests.sha256))
    monkeypatch.setattr(storage, "time", Mock(time_ns=lambda: time.time_ns() + 10**10))  # as if saved a while ago
    first = identity(copy)
    assert identity(copy) == first and hashed.call_count == 1
    weights = copy / "model.safetensors"
    before, content = weights.stat(), weights.read_bytes()
    while weights.stat().st_ctime_ns == before.st_ctime_ns:
        weights.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert identity(copy) != first


def test_the_device_and_dtype_are_printed_once(llama_folder, caplog):
    model = LazyModel(ModelSpec(str(llama_folder), device="cpu"))
    model.backbone(chat=False), model.backbone(chat=True)
    assert caplog.text.count("runs on cpu in float32. The flags --device and --dtype") == 1
