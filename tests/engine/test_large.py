"""Large models and other devices, with the meta device, mocked memory and injected errors in their place."""

import json
import shutil
from types import SimpleNamespace

import psutil
import pytest
import torch
import transformers
from accelerate.utils import send_to_device
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode

from compose import Backbone, ComposeError
from compose.engine.lazy import LazyModel
from compose.engine.memory import memory_needed
from compose.engine.prefix_tree import PrefixTree
from compose.engine.tree_mask import TreeMask, tree_mask
from compose.models.devices import device_type
from compose.models.spec import ModelSpec
from compose.models.untrained import untrained
from tests.engine.reference import assert_scores
from tests.tiny import START, save_tiny

PAIRS = [(f"The {word} car is a car", " or not") for word in ("red", "old", "fake", "small")]
GB = 10**9
SEVEN_B = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "vocab_size": 32000}
SEVEN_B |= {"num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "dtype": "bfloat16"}
LLAMA_2_7B = 6_738_415_616


def configure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return str(folder)


def machine(monkeypatch, host, gpus=()):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=host, available=host))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gpus[0]))


@pytest.mark.parametrize(
    ("device", "asked", "saved", "expected"),
    [
        ("cuda", "auto", "bfloat16", "bfloat16"),
        ("mps", "auto", "float16", "float16"),
        ("cuda:1", "auto", None, "float32"),
        ("cpu", "auto", "bfloat16", "float32"),
        ("cuda", "float32", "bfloat16", "float32"),
    ],
)
def test_a_gpu_takes_the_checkpoints_dtype(device, asked, saved, expected, copy):
    model = LazyModel(ModelSpec(configure(copy, dtype=saved), device=device, dtype=asked))
    assert model.spec.dtype == model.config["dtype"] == expected


def test_a_7b_model_fits_a_24_gb_card_only_in_its_own_dtype(copy, monkeypatch):
    name = configure(copy, **SEVEN_B)
    machine(monkeypatch, 16 * GB, [24 * GB])
    own, full = (memory_needed(LazyModel(ModelSpec(name, dtype=d)), 10**6, 0, GB) for d in ("auto", "float32"))
    assert 2 * LLAMA_2_7B < own.device < 24 * GB and own.host < 2 * GB and own.misfit is None
    assert full.device > 4 * LLAMA_2_7B and "the GPU has 24.0 GB. Use --dtype bfloat16" in full.misfit


@pytest.mark.parametrize(
    ("host", "gpus", "advice"),
    [
        (14, [], "Use --dtype bfloat16."),
        (8, [], "Use a quantised checkpoint, or a larger machine."),
        (8, [12, 12], "Use --device_map auto without --device."),
        (4, [12], "Use --dtype bfloat16 and --device_map auto without --device."),
    ],
)
def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_read(host, gpus, advice, copy, monkeypatch):
    (copy / "model.safetensors").unlink()
    model = LazyModel(ModelSpec(configure(copy, **SEVEN_B), device="cpu"))
    machine(monkeypatch, host * GB, [size * GB for size in gpus])
    with pytest.raises(ComposeError, match=r"needs 27\.0 GB in float32, and the host has") as caught:
        model.checkpoint.load_model(transformers.AutoModelForCausalLM)
    assert str(caught.value).endswith(advice)


@pytest.mark.parametrize(("capability", "stays"), [((9, 0), True), ((8, 0), False)])
def test_an_fp8_checkpoint_is_sized_as_it_will_run(capability, stays, copy, monkeypatch):
    model = LazyModel(ModelSpec(configure(copy, **SEVEN_B, quantization_config={"quant_method": "fp8"})))
    machine(monkeypatch, 16 * GB, [24 * GB])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    found = model.checkpoint.weight_bytes(transformers.AutoModelForCausalLM, "bfloat16")
    assert found == ((copy / "model.safetensors").stat().st_size if stays else 2 * LLAMA_2_7B)


def plainly_drawn(folder, seed=3):
    torch.manual_seed(seed)
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(folder)).eval()


class Copies(TorchDispatchMode):
    """Keeps what was last copied into each tensor of the meta device, which holds no values itself."""

    def __init__(self):
        super().__init__()
        self.last = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.copy_.default and args[0].is_meta and args[1].is_cpu:
            self.last[args[0].untyped_storage()] = args[1]
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mixtral"])
def test_random_weights_go_to_their_device_one_by_one_with_the_cpus_values(architecture, tmp_path):
    folder = save_tiny(tmp_path, architecture, num_hidden_layers=2, tie_word_embeddings=architecture == "gpt2")

    def build():
        model = plainly_drawn(folder)
        assert not any(weight.is_cpu for weight in model.parameters())
        return model

    with Copies() as copies:
        model = untrained(build, {"meta": GB})
    for weight, expected in zip(model.parameters(), plainly_drawn(folder).parameters(), strict=True):
        assert weight.ndim == 1 or torch.equal(copies.last[weight.untyped_storage()], expected)


def as_quantised(folder, size):
    (folder / "model.safetensors").write_bytes(bytes(size))
    return configure(folder, quantization_config={"quant_method": "awq", "bits": 4})


def test_the_control_of_a_quantised_model_holds_no_more_than_that_did(copy, llama_folder):
    expected, size = plainly_drawn(llama_folder), (copy / "model.safetensors").stat().st_size // 2
    lm = Backbone.load(as_quantised(copy, size), random_weights=3, device="cpu")
    weights = list(lm.network.model.parameters())
    assert 0 < sum(weight.nbytes for weight in weights if weight.untyped_storage().resizable()) <= size
    assert all(map(torch.equal, weights, expected.parameters()))
    assert_scores(lm.score(PAIRS), Backbone.load(expected, tokenizer=str(llama_folder)).score(PAIRS))


def test_a_control_with_no_room_on_the_disk_either_is_refused(copy, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ComposeError, match="Set HF_ASSETS_CACHE"):
        Backbone.load(as_quantised(copy, 1000), random_weights=3, device="cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("share", [1, 3])
def test_the_control_on_a_gpu_is_that_of_the_cpu(share, copy, llama_folder):
    name = as_quantised(copy, (copy / "model.safetensors").stat().st_size // share)
    found = Backbone.load(name, random_weights=3, device="cuda").score(PAIRS)
    assert_scores(found, Backbone.load(llama_folder, random_weights=3, device="cpu").score(PAIRS))


@pytest.mark.parametrize("by_backend", [False, True])
def test_tf32_is_off_while_the_model_runs_and_prefixes_are_shared(by_backend, llama_folder, plain, monkeypatch):
    matmul, linear, expected = torch.backends.cuda.matmul, torch.nn.functional.linear, plain.scores(PAIRS, START)

    def emulated(x, *rest):
        rounding = 1e-3 * torch.randn_like(x) if matmul.fp32_precision == "tf32" else 0
        return linear(x * (1 + rounding), *rest)

    monkeypatch.setattr(torch.nn.functional, "linear", emulated)
    try:
        setattr(matmul, *(("fp32_precision", "tf32") if by_backend else ("allow_tf32", True)))
        lm = Backbone.load(llama_folder, device="cpu")
        assert lm.packed
        assert_scores(lm.score(PAIRS), expected)
        assert matmul.fp32_precision == "tf32" and (by_backend or matmul.allow_tf32)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_tree_mask_that_is_sent_to_another_device_still_attends_in_packs():
    nodes = PrefixTree.of([[n, n + 1, n + 2] for n in range(90)]).nodes
    mask = tree_mask(nodes, nodes, None, torch.float32, torch.device("cpu"))
    moved, keys = send_to_device({"mask": mask}, "meta")["mask"], []

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "softmax" in func.__name__:
                keys.append(args[0].shape[-1])
            return func(*args, **(kwargs or {}))

    with Products():
        scaled_dot_product_attention(*torch.empty(3, 1, 2, len(nodes), 4, device="meta"), attn_mask=moved)
    assert isinstance(moved, TreeMask) and moved.is_meta and 0 < max(keys) < len(nodes) / 4
    assert type(mask.to(torch.float64)) is torch.Tensor


def test_a_macs_gpu_is_chosen_if_it_works(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    ones, works = torch.ones, True

    def on_mps(*shape, device):
        if not works:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 0 bytes)")
        return ones(*shape)

    monkeypatch.setattr(torch, "ones", on_mps)
    assert device_type("auto") == "mps"
    works = False
    assert device_type("auto") == "cpu"


@pytest.mark.parametrize("message", ["MPS backend out of memory (MPS allocated: 9 GB)", "Invalid buffer size: 18 GB"])
def test_a_macs_lack_of_memory_halves_the_pass(message, llama_folder, plain):
    def small_device(_, args):
        if args[0].numel() > 14:
            raise RuntimeError(message)

    lm = Backbone.load(llama_folder, device="cpu", pack_size=32)
    lm.network.model.get_input_embeddings().register_forward_pre_hook(small_device)
    assert_scores(lm.score(PAIRS), plain.scores(PAIRS, START))
    assert lm.pack_size == 8
