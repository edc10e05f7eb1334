import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from compose.activations import Activations, Embeddings
from compose.engine.backbone import Backbone
from compose.tasks import load_task
from extract.__main__ import main
from tests.tiny import save_tiny, tiny_tokenizer


@pytest.fixture(scope="module")
def plain(tiny_llama):
    return AutoModelForCausalLM.from_pretrained(tiny_llama), AutoTokenizer.from_pretrained(tiny_llama)


@pytest.fixture
def extract(tiny_llama, tmp_path, capsys):
    def run(*options, task="mini-plane", model=tiny_llama):
        common = ["--model", model, "--task", task, "--out", tmp_path / "run", "--limit", 6, "--shard_size", 5]
        main(list(map(str, [*common, *options])))
        return Activations.open(capsys.readouterr().out.splitlines()[-1])

    return run


@pytest.fixture
def failure(extract, capsys):
    def run(*options, **named):
        with pytest.raises(SystemExit):
            extract(*options, **named)
        return capsys.readouterr().err.splitlines()[-1]

    return run


@torch.no_grad()
def hidden(model, tokens):
    """[layers, positions, width]"""
    return torch.cat(model(torch.tensor([tokens]), output_hidden_states=True).hidden_states)


def stamps(cache):
    return {shard.name: shard.stat().st_ino for shard in cache.folder.glob("shard-*")}


def states(cache):
    return torch.stack([cache.layer(layer) for layer in cache.layers])


@pytest.mark.parametrize(
    ("options", "layers", "condition"),
    [
        ([], [0, 5, 6], "default"),
        (["--layers", 3, 1, "--pooling", "mean"], [1, 3], "pooling-mean"),
        (["--pooling", "word:word"], [0, 5, 6], "pooling-word-word"),
        (["--chat"], [0, 5, 6], "chat"),
    ],
)
def test_states_are_those_of_a_plain_pass(extract, plain, options, layers, condition):
    model, tokenizer = plain
    cache = extract(*options, task="sentiment" if "word:word" in options else "mini-plane")
    assert (cache.layers, cache.folder.parent.name, len(cache.items), len(stamps(cache))) == (layers, condition, 18, 4)
    words = load_task("sentiment", limit=6).cells["word"]
    for ours, text, word in zip(states(cache).unbind(1), cache.items["text"], words, strict=True):
        encoded = tokenizer(text)
        read = slice(1 if "mean" in options else -1, None)
        if "--chat" in options:
            encoded = tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)
        if "word:word" in options:
            start = text.index(f" {word}") + 1
            read = slice(encoded.char_to_token(start), encoded.char_to_token(start + len(word) - 1) + 1)
        expected = hidden(model, encoded["input_ids"])[layers][:, read].mean(dim=1)
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4 * expected.abs().max().item())


def test_bfloat16_and_random_weights_give_other_states(extract):
    exact = states(extract())
    rounded = states(extract("--dtype", "bfloat16", "--overwrite"))
    assert rounded.dtype == torch.float32 and 0 < (rounded - exact).norm() < 0.2 * exact.norm()
    untrained = extract("--random_weights")
    assert untrained.folder.parent.name == "random-weights"
    assert (states(untrained) - exact).norm() > 0.5 * exact.norm()


def own_task(folder, *lines):
    rows = pd.DataFrame({"word": ["red", "trenchcoat", "fake gun"] * 6, "label": [0, 1] * 9})
    rows.assign(text=rows["word"] + [f" {row}" for row in range(18)]).to_csv(folder / "rows.csv", index=False)
    prompts = "prompts: [{context: 'Look: {{ text }} Answer:', choices: {0: ' No', 1: ' Yes'}}]"
    source = "source: {files: rows.csv}"
    (folder / "own.yaml").write_text("\n".join([source, "label: label", prompts, *lines]))
    return folder / "own.yaml"


def stored(cache):
    found = Embeddings.read(cache)
    return found, [found.tokens[found.starts[word] : found.starts[word + 1]].tolist() for word in found.words[:, 0]]


def test_embeddings_are_the_models_own_and_are_added_without_redoing_the_shards(extract, plain, tmp_path):
    model, tokenizer = plain
    cache = extract(task=own_task(tmp_path))
    texts, before = [text.removeprefix("Look:").removesuffix(" Answer:") for text in cache.items["text"]], stamps(cache)
    assert stored(cache)[1] == tokenizer(texts, add_special_tokens=False)["input_ids"]
    embeddings, tokens = stored(extract(task=own_task(tmp_path, "words: [word]")))
    assert tokens == tokenizer([text.rpartition(" ")[0] for text in texts], add_special_tokens=False)["input_ids"]
    np.testing.assert_array_equal(embeddings.vectors, model.get_input_embeddings().weight[embeddings.ids].detach())
    assert stamps(cache) == before


def test_a_similarity_task_stores_its_words_tokens(extract, plain):
    cache = extract(task="compcomb")
    assert [plain[1].decode(tokens).strip() for tokens in stored(cache)[1]] == cache.items["word"].tolist()
    assert not any(plain[1].decode(tokens[:1]).isspace() for tokens in stored(cache)[1])


def test_a_rerun_does_only_what_is_missing(extract, monkeypatch):
    cache = extract()
    values, before = states(cache), stamps(cache)
    (cache.folder / "shard-00002.h5").rename(cache.folder / ".shard-00002.h5.1.partial")
    done = []
    whole = Backbone.hidden_states
    monkeypatch.setattr(Backbone, "hidden_states", lambda *args, **named: done.append(args[1]) or whole(*args, **named))
    extract("--shard_size", 100)
    assert list(map(len, done)) == [5] and not list(cache.folder.glob(".*"))
    assert stamps(cache)["shard-00001.h5"] == before["shard-00001.h5"] and torch.equal(states(cache), values)
    monkeypatch.delattr(Backbone, "of")
    extract()


def test_other_inputs_are_neither_served_nor_destroyed_unasked(extract, failure, tiny_llama, tmp_path):
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    cache = extract(model=model)
    before = states(cache)
    for option, value, named in (("--layers", 2, "layers"), ("--dtype", "float16", "dtype"), ("--limit", 9, "text")):
        assert f"other {named}" in failure(option, value, model=model)
    save_tiny(Path(model), seed=1)
    assert "other weights" in failure(model=model)
    assert torch.equal(states(cache), before)
    assert not torch.allclose(states(extract("--overwrite", model=model)), before)


def test_a_full_disk_loses_nothing(extract, failure):
    cache = extract("--limit", 30, "--shard_size", 60)
    values, before = states(cache), stamps(cache)
    (cache.folder / "shard-00000.h5").unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        message = failure("--limit", 30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "shard-00000.h5" in message and stamps(cache) == {"shard-00001.h5": before["shard-00001.h5"]}
    assert torch.equal(states(extract("--limit", 30)), values)


def test_faults_are_named_before_anything_is_written(failure, tmp_path):
    assert "has layers 0 to 6" in failure("--layers", 7)
    assert "has no probe" in failure(task="scan")
    message = failure(model=save_tiny(tmp_path / "short", max_position_embeddings=8))
    assert ", row " in message and "limit is 8" in message
    assert not list(tmp_path.rglob("manifest.json"))


def test_a_text_of_one_token_is_refused_before_any_shard(failure, tmp_path):
    model = save_tiny(tmp_path / "bare")
    tiny_tokenizer(wrap="$A").save_pretrained(model)  # no start token, so a lone word takes the first position
    rows = "".join(f"{word},{number % 2}\n" for number, word in enumerate("abcdefghijkl"))
    (tmp_path / "words.csv").write_text(f"word,label\n{rows}")
    task = tmp_path / "words.yaml"
    prompt = '{context: "{{ word }}", choices: {0: " a", 1: " b"}}'
    task.write_text(f"source: {{files: words.csv}}\nlabel: label\nprompts: [{prompt}]")
    assert "is one token" in failure(task=task, model=model)
    assert not list(tmp_path.rglob("shard-*"))
