"""A model that cannot be used gets one line that says why, and what to do."""

from unittest.mock import MagicMock, Mock

import pytest
import transformers
from huggingface_hub import errors as hub_errors
from safetensors.torch import load_file, save_file

from compose import Backbone
from compose.errors import ComposeError
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec
from tests.tiny import save_tiny, tiny_tokenizer

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 512}


def refusal(name, **options):
    with pytest.raises(ComposeError) as caught:
        Backbone.load(name, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("error", "cause", "fix"),
    [
        (hub_errors.GatedRepoError("403", response=MagicMock()), "is gated", "hf auth login"),
        (hub_errors.RepositoryNotFoundError("404", response=MagicMock()), "neither a folder", "spelling"),
        (hub_errors.RevisionNotFoundError("404", response=MagicMock()), 'no revision "v2"', "branch"),
        (hub_errors.LocalEntryNotFoundError("offline"), "did not hand it over", "network"),
    ],
    ids=["gated", "misspelt", "revision", "offline"],
)
def test_the_hubs_refusals_are_told_apart(error, cause, fix, monkeypatch):
    monkeypatch.setattr("compose.models.files.hf_hub_download", Mock(side_effect=error))
    message = refusal("owner/model", revision="v2")
    assert message.startswith("owner/model ") and cause in message and fix in message


def test_a_misspelt_folder(tmp_path):
    assert "neither a folder nor a model on the hub" in refusal(tmp_path / "absent")


def test_a_model_that_reads_no_text(tmp_path):
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model("vit", **SIZES)).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    assert "(vit) is not a causal language model, a masked encoder or" in refusal(tmp_path)


def test_a_decoder_that_was_made_to_look_ahead(tmp_path):
    save_tiny(tmp_path, "gemma3_text", head_dim=8, use_bidirectional_attention=True)
    assert "is not a causal language model" in refusal(tmp_path)


def test_missing_weights_are_not_left_random(copy):
    weights = load_file(copy / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, copy / "fewer")
    (copy / "fewer").replace(copy / "model.safetensors")
    assert "no weights for lm_head.weight" in refusal(copy)


@pytest.mark.parametrize(
    ("lost", "message"),
    [("config.json", "has no config.json"), ("*.safetensors", "cannot be loaded"), ("token*", "tokenizer")],
)
def test_a_folder_that_lacks_a_file(lost, message, copy):
    for file in copy.glob(lost):
        file.unlink()
    assert message in refusal(copy).removeprefix(str(copy))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int8"}, 'not "int8"'),
        ({"device": "gpu"}, 'device "gpu" cannot be used'),
        ({"pack_size": 0}, "pack_size must be at least 1"),
        ({"revision": "v2"}, "has no revisions"),
    ],
)
def test_bad_options(options, message, llama_folder):
    assert message in refusal(llama_folder, **options)


def test_identity_follows_weights_config_and_tokenizer_but_not_the_path(llama_folder, copy):
    seen = [Checkpoint(ModelSpec(str(llama_folder))).identity]
    assert Checkpoint(ModelSpec(str(copy))).identity == seen[0]
    for change in (
        lambda: save_tiny(copy, seed=1),
        lambda: save_tiny(copy, seed=1, rms_norm_eps=0.1),
        lambda: tiny_tokenizer("$A").save_pretrained(copy),
        lambda: (copy / "chat_template.jinja").write_text("{{ messages[0].content }}"),
    ):
        change()
        seen.append(Checkpoint(ModelSpec(str(copy))).identity)
    assert len(set(seen)) == 5
