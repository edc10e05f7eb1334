"""The ways of loading a model besides the plain one, and a device that runs out of memory."""

import json
import sys
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub.errors import EntryNotFoundError
from transformers import AutoModelForCausalLM

from compose import Backbone
from compose.engine.lazy import loaded_spec
from compose.errors import ComposeError
from compose.models import files
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec
from tests.engine.reference import Reference, assert_scores, assert_states, with_chat
from tests.engine.shallow import EVERY_LAYER
from tests.tiny import START

TEXTS = [f"The {word} car is a car" for word in ("red", "old", "fake", "small")]
PAIRS = [(text, " or not") for text in TEXTS]

REMOTE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM

Path({witness!r}).touch()

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
"""


def test_random_weights_differ_from_the_checkpoint_and_follow_the_seed(copy, llama):
    (copy / "model.safetensors").unlink()
    before = torch.get_rng_state()
    first, again, other = (Backbone.load(copy, random_weights=seed).network.model.state_dict() for seed in (0, 0, 1))
    trained = llama.network.model.state_dict()

    assert torch.equal(torch.get_rng_state(), before)
    for name in (name for name, weight in trained.items() if weight.ndim == 2):
        assert torch.equal(first[name], again[name]) and not torch.equal(first[name], other[name])
        assert not torch.equal(other[name], trained[name])


@pytest.mark.parametrize("seed", [None, 3])
def test_a_device_map_changes_no_value(llama_folder, seed):
    mapped, whole = (Backbone.load(llama_folder, device_map=how, random_weights=seed) for how in ("auto", None))
    assert mapped.packed
    assert_scores(mapped.score(PAIRS), whole.score(PAIRS))


def test_a_model_spread_over_memory_and_disk_gives_the_same_values(llama_folder, llama, tmp_path):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head"], "cpu")
    places |= {f"model.layers.{k}": "disk" if k % 2 else "cpu" for k in range(llama.n_layers)}
    model = AutoModelForCausalLM.from_pretrained(llama_folder, device_map=places, offload_folder=tmp_path)
    spread = Backbone.load(model, pack_size=5)
    assert spread.packed
    assert loaded_spec(spread).loaded.identity != loaded_spec(spread).loaded.identity  # its weights cannot be hashed
    assert_scores(spread.score(PAIRS), llama.score(PAIRS))


@pytest.mark.parametrize("options", [{"device_map": "everywhere"}, {"device_map": "auto", "device": "cpu"}])
def test_a_bad_device_map_is_refused(llama_folder, options):
    with pytest.raises(ComposeError, match="device_map is one of auto"):
        Backbone.load(llama_folder, **options)


def test_remote_code_runs_only_when_asked_for(copy, plain, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("sys.path", list(sys.path))
    witness, config = tmp_path / "ran", json.loads((copy / "config.json").read_text())
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    (copy / "own.py").write_text(REMOTE.format(witness=str(witness)))
    (copy / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": classes}))

    with pytest.raises(ComposeError, match=r"code of its own.*--trust_remote_code"):
        Backbone.load(copy)
    assert not witness.exists()
    assert_scores(Backbone.load(copy, trust_remote_code=True).score(PAIRS), plain.scores(PAIRS, START))
    assert witness.exists()


def test_only_missing_weights_are_counted_and_fetched(copy, monkeypatch):
    listed = {"model-1.safetensors": 10, "model-2.safetensors": 20, "onnx/model.safetensors": 40}
    fetched = []

    def snapshot(name, revision, allow_patterns, dry_run=False, **_):
        if not dry_run:
            return fetched.extend(allow_patterns)
        return [SimpleNamespace(filename=f, file_size=n, will_download=n > 10) for f, n in listed.items()]

    def download(name, file, revision):
        if not (copy / file).is_file():
            raise EntryNotFoundError(file)
        return copy / file

    monkeypatch.setattr(files, "hf_hub_download", download)
    monkeypatch.setattr(files, "snapshot_download", snapshot)
    hub = Checkpoint(ModelSpec("owner/model"))
    hub.tokenizer = Checkpoint(ModelSpec(str(copy))).tokenizer
    assert hub.download_size() == 0

    (copy / "model.safetensors").rename(copy / "model-1.safetensors")
    index = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    (copy / "model.safetensors.index.json").write_text(json.dumps(index))
    assert hub.download_size() == 20
    hub.fetch()
    assert {"model-1.safetensors", "model-2.safetensors", "config.json"} <= set(fetched)
    assert "onnx/model.safetensors" not in fetched


def test_passes_shrink_when_memory_runs_out(either, caplog):
    plain, texts = Reference(either), TEXTS * 2
    work = {
        "score": lambda lm, progress: assert_scores(lm.score(PAIRS * 2, progress=progress)[:4], scores),
        "states": lambda lm, progress: assert_states(lm.hidden_states(texts, EVERY_LAYER, progress=progress), states),
        "generate": lambda lm, progress: answers.append(lm.generate(texts, 3, progress=progress)),
    }
    scores, states, answers = plain.scores(PAIRS, START), plain.last_states(texts, START), []

    def small_device(_, args):
        if args[0].numel() > 14:
            raise torch.OutOfMemoryError

    for run in work.values():
        lm, done = Backbone.load(either, device="cpu", pack_size=64), []
        lm.network.model.get_input_embeddings().register_forward_pre_hook(small_device)
        run(lm, done.append)
        assert with_chat(lm).pack_size < 64 and sum(done) == pytest.approx(8)
    assert answers == [plain.generate(texts, 3, START)]
    assert "ran out of memory" in caplog.text


def test_a_model_that_never_fits_fails(llama_folder):
    def full(*_):
        raise torch.OutOfMemoryError

    lm = Backbone.load(llama_folder, device="cpu")
    lm.network.model.get_input_embeddings().register_forward_pre_hook(full)
    with pytest.raises(torch.OutOfMemoryError):
        lm.score(PAIRS)


def test_embeddings_are_layer_zero(llama, plain):
    torch.testing.assert_close(llama.embeddings(plain.tokens(TEXTS[0])), plain.states(TEXTS[0])[:, 0])
