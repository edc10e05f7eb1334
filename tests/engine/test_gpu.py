"""On a CUDA device, the engine and the solver give what the CPU gives."""

import pytest
import torch

from compose import Backbone
from probes import fit_linear
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.tiny import START, save_tiny

pytestmark = pytest.mark.gpu

TEXTS = [f"Is the {a} {b} {n} a {b}?" for a in ("fake", "red", "old") for b in ("gun", "dog") for n in range(60)]
PAIRS = [(text, " true or not") for text in TEXTS]
SOME = slice(None, None, 31)


def assert_plain(lm, folder):
    plain = Reference(folder)
    assert_scores(lm.score(PAIRS)[SOME], plain.scores(PAIRS[SOME], START))
    assert_states(lm.hidden_states(TEXTS, range(7))[SOME], plain.last_states(TEXTS[SOME], START))
    assert lm.generate(TEXTS, 4)[SOME] == plain.generate(TEXTS[SOME], 4, START)


@pytest.mark.parametrize("pack_size", [None, 500])
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma2", "mistral", "mixtral", "falcon", "gpt2", "bloom"])
def test_float32_equals_a_plain_pass_on_the_cpu(architecture, pack_size, tmp_path):
    lm = Backbone.load(save_tiny(tmp_path, architecture), pack_size=pack_size)
    assert lm.network.device.type == "cuda" and lm.packed == (architecture != "bloom")
    assert_plain(lm, tmp_path)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_packed_and_close(dtype, llama_folder, plain):
    lm = Backbone.load(llama_folder, dtype=dtype, device="cuda")
    assert lm.packed
    torch.testing.assert_close(lm.score(PAIRS)[SOME], plain.scores(PAIRS[SOME], START), rtol=0.05, atol=0)


@pytest.mark.parametrize("architecture", ["bert", "t5"])
def test_other_kinds_of_model_give_what_the_cpu_gives(architecture, tmp_path):
    gpu, cpu = (Backbone.load(save_tiny(tmp_path, architecture), device=device) for device in ("cuda", "cpu"))
    item = TEXTS[:9], [[" 1", " 10"]] * 9
    assert_scores(*(torch.cat(lm.score_choices(*item, ends=True)) for lm in (gpu, cpu)))
    assert_states(gpu.hidden_states(TEXTS), cpu.hidden_states(TEXTS))


def test_a_model_spread_over_two_gpus(llama_folder):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    lm = Backbone.load(llama_folder, device_map="balanced")
    assert len({weight.device for weight in lm.network.model.parameters()}) > 1
    assert_plain(lm, llama_folder)


def test_the_solver_gives_the_cpus_weights():
    x = torch.randn(2, 500, 20, generator=torch.Generator().manual_seed(0))
    y = (x[0, :, 0] + x[1, :, 1] > 0).long()
    here, there = (fit_linear(x.to(device), y, l2=[1e-2, 1]) for device in ("cpu", "cuda"))
    assert there.converged.all()
    torch.testing.assert_close(there.weight.cpu(), here.weight, atol=1e-2, rtol=0)
