"""What a stage records of the model that ran, and which of its stored answers it serves."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers
import yaml

from compose import ComposeError
from compose.engine.lazy import LazyModel
from compose.models.precision import Precision
from compose.models.spec import ModelSpec
from compose.study.prediction.model import fitted_model
from functional.answers.stage import Answer
from functional.stage import LogProbability, MultipleChoice
from tests.functional.conftest import TEMPLATES
from tests.functional.test_answers import ROWS, job_in

NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": "bfloat16"}


def as_quantised(model, method, settings):
    """Mark a model as transformers marks a quantised one, which would need that method's own library."""
    config = SimpleNamespace(to_dict=lambda: {"quant_method": method} | settings)
    model.is_quantized, model.hf_quantizer = True, SimpleNamespace(quantization_config=config)
    return model


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        ("bitsandbytes", {"load_in_8bit": True}, "bitsandbytes 8-bit"),
        ("awq", {"bits": 4}, "awq 4-bit"),
        ("fp8", {}, "fp8"),
    ],
)
def test_a_quantisation_is_named(method, settings, expected):
    model = as_quantised(SimpleNamespace(dtype=torch.float16), method, settings)
    assert Precision.of(model) == Precision("float16", expected)


def test_the_precision_that_ran_is_printed_recorded_and_never_mixed(new_job, tiny_llama, monkeypatch, caplog):
    def load_nf4(*args, real=transformers.AutoModelForCausalLM.from_pretrained, **options):
        model, found = real(*args, **options | {"dtype": torch.bfloat16})
        return as_quantised(model, "bitsandbytes", NF4), found

    def job():
        return replace(new_job(prompts=TEMPLATES[:1]), model=LazyModel(ModelSpec(tiny_llama, device="cpu")))

    with monkeypatch.context() as patch:
        patch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", load_nf4)
        LogProbability().run(job())
    assert "in bfloat16 (quantised: bitsandbytes nf4 in bfloat16), and not in float32" in caplog.text
    folder = job().folder / "logprob"
    (folder / "result.json").unlink()
    LogProbability().run(job())  # from the stored scores, without a load
    recorded = yaml.safe_load((folder / "config.yaml").read_text())["backbone"]["ran_in"]
    assert recorded == {"dtype": "bfloat16", "quantisation": "bitsandbytes nf4 in bfloat16"}
    with pytest.raises(ComposeError, match=r"ran in bfloat16 .* but runs in float32 here"):
        job().backbone()


@pytest.mark.parametrize("end_tokens", [[0], [0, 1]], ids=["lacking the tokenizer's", "with the tokenizer's"])
def test_only_text_that_may_have_run_past_the_end_token_is_written_again(
    end_tokens, new_job, tiny_llama, tmp_path, monkeypatch
):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    transformers.GenerationConfig(eos_token_id=end_tokens).save_pretrained(folder)
    model, is_affected = LazyModel(ModelSpec(str(folder), device="cpu")), 1 not in end_tokens
    choices = replace(new_job(prompts=TEMPLATES[:1]), model=model)
    questions = job_in(tmp_path, model, ROWS[:6], probe=False, shots=None, p_true=None, cross_validate=None)
    steps = [(LogProbability(), choices), (MultipleChoice(max_new_tokens=1), choices), (Answer(), questions)]
    with monkeypatch.context() as earlier:
        earlier.setattr(LazyModel, "stopping", {})
        for stage, job in steps:
            stage.run(job)
            job.forget_plans()  # they end with the earlier release's process
    assert [stage.cost(job).tokens > 0 for stage, job in steps] == [False, is_affected, is_affected]

    states = {"weights": model.identity, "chat": False, "max_new_tokens": 4}
    assert fitted_model(tmp_path, model.config, states | model.stopping, None, {}).identity == model.identity
    if is_affected:
        with pytest.raises(ComposeError, match="did not stop at the tokenizer's end token"):
            fitted_model(tmp_path, model.config, states, None, {})
