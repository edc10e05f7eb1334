"""Studies and saved probes on a model that is in memory."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from compose import Activations, Backbone, ComposeError, load_probe
from compose.models.contents import checksum
from compose.study import Study, run_study
from tests.engine.reference import assert_states
from tests.study.harness import scores

STAGES = {
    "extract": {"init_args": {"layers": [-1], "token_probabilities": False}},
    "probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}},
} | dict.fromkeys(("components", "logprob", "mcq", "compare"))
NAMED, LOADED = Path("run/a/sizes/default"), Path("run/a-in-memory/sizes/default")
ROWS = [{"size": "huge", "noun": "cat"}, {"size": "tiny", "noun": "dog"}]


def study(*models, **options):
    defaults = {"stages": STAGES, "report": False, "random_weights": False}
    return Study(list(models), ["sizes.yaml"], "run", **defaults | options)


def load(name="a"):
    return AutoModelForCausalLM.from_pretrained(name)


def with_lora(model):
    return peft.get_peft_model(model, peft.LoraConfig(r=2, init_lora_weights=False))


@torch.no_grad()
def assert_stored_states_are_of(model):
    cache, tokenizer = Activations.open(LOADED / "activations"), AutoTokenizer.from_pretrained("a")
    rows = pd.read_csv("sizes-test.csv").itertuples()
    inputs = (tokenizer(f"Is the {row.size} {row.noun} small?", return_tensors="pt") for row in rows)
    expected = [model(**one, output_hidden_states=True).hidden_states[-1][0, -1] for one in inputs]
    assert cache.layers == [2]
    assert_states(cache.layer(2, split="test"), torch.stack(expected))


def test_a_loaded_model_and_its_control_score_as_its_folder_does(work):
    model = load().train()
    both = study("a", Backbone.load(model), stages={"probes": STAGES["probes"]}, random_weights=True)
    run_study(both)
    named, loaded = (rows.drop(columns="model") for _, rows in scores().groupby("model"))
    assert loaded["condition"].str.contains("random-weights").any() and model.training
    pd.testing.assert_frame_equal(named.reset_index(drop=True), loaded.reset_index(drop=True))
    work.take()
    run_study(replace(both, models=[load()]))
    assert work.take() == ([], [])


def test_every_stage_gives_the_same_text_by_text():
    model, few = load(), {"layers": [-2], "strengths": [1.0], "controls": 1, "erase": ["probed"], "test_items": 6}
    model.model.layers[0].register_forward_hook(lambda *_: None)
    stages = {
        "probes": STAGES["probes"],
        "extract": {"init_args": {"layers": [1, -1]}},
        "mcq": {"init_args": {"max_new_tokens": 3}},
        "errors": {"init_args": {"l2": [1.0]}},
        "interventions": {"init_args": few},
    }
    run_study(study("a", model, stages=stages, interventions=True, errors=True))
    named, loaded = (rows.drop(columns="model").reset_index(drop=True) for _, rows in scores().groupby("model"))
    assert all((LOADED / stage / "result.json").is_file() for stage in ("logprob", "interventions", "answers"))
    pd.testing.assert_series_equal(named["value"], loaded["value"], atol=1e-2)


@pytest.mark.parametrize(
    "edit",
    [
        lambda block: block.mlp.down_proj.weight.data.neg_(),
        lambda block: block.mlp.down_proj.weight.data.mul_(4),
        lambda block: block.mlp.down_proj.weight.data.copy_(block.mlp.down_proj.weight.data.flip(0)),
        lambda block: setattr(block.input_layernorm, "variance_epsilon", 0.5),
    ],
    ids=["negated", "scaled", "reordered", "a setting"],
)
def test_an_edit_that_keeps_the_sum_of_the_bits_is_noticed(edit):
    before = checksum(model := load())
    model(torch.tensor([[1, 2, 3]]))
    assert checksum(model) == before
    edit(model.model.layers[0])
    assert checksum(model) != before


def test_the_cache_of_a_model_that_has_changed_is_never_served(capsys):
    model, strength = with_lora(load()), [1.0]
    block, same = model.get_base_model().model.layers[0], study(model, limit={"train": 8, "validation": 4})

    def assert_made_anew():
        with pytest.raises(ComposeError):
            run_study(same)
        assert "made with other weights" in capsys.readouterr().err
        run_study(replace(same, overwrite=True))
        assert_stored_states_are_of(model)

    run_study(same)
    block.mlp.up_proj.weight.data[0] += 1  # through `data`, torch's own count of changes stays as it was
    assert_made_anew()
    with model.disable_adapter():
        assert_made_anew()
    with block.register_forward_hook(lambda _, args, output: output + strength[0]):
        assert_made_anew()
        strength[0] = -2.0
        assert_made_anew()
        assert len(load_probe(LOADED, model).predict(ROWS)) == 2
    with pytest.raises(ComposeError, match="fitted on a model with hooks"):
        load_probe(LOADED, model)
    assert_made_anew()


@pytest.mark.parametrize("adapted", [False, True])
def test_a_probe_takes_its_own_weights_from_files_or_from_memory(adapted):
    model = load()
    if adapted:
        shutil.move("a", "base")
        model = with_lora(load("base"))
        model.save_pretrained("a")
    lm = Backbone.load(model, alias="a-in-memory")
    run_study(study("a", lm))
    expected = load_probe(NAMED).predict(ROWS)
    tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, padding_side="left")
    for folder in (NAMED, LOADED):
        for probe in (load_probe(folder, lm), load_probe(folder, model, tokenizer=tokenizer), load_probe(folder, "a")):
            pd.testing.assert_frame_equal(probe.predict(ROWS), expected, atol=1e-5)
        with pytest.raises(ComposeError, match="has other weights"):
            load_probe(folder, load("b"))
    with pytest.raises(ComposeError, match="fitted on a loaded model"):
        load_probe(LOADED)
    probe = load_probe(NAMED, model)
    model.get_input_embeddings().weight.data[0, 0] += 1e-3
    with pytest.raises(ComposeError, match="have changed since"):
        probe.predict(ROWS)
    shutil.rmtree("a")
    with pytest.raises(ComposeError, match="only be checked against the probe's own checkpoint"):
        load_probe(NAMED, model, tokenizer=tokenizer)


def test_a_study_refuses_what_it_could_not_tell_apart_or_share():
    for message, faulty in {
        "this process alone": study(load(), devices=2),
        'two models of this study are named "a-in-memory"': study(load(), load()),
        "Give the study chat=True": study(Backbone.load("a", chat=True)),
    }.items():
        with pytest.raises(ComposeError, match=message):
            run_study(faulty)
