"""Extraction stores the log-probabilities of each item's own tokens beside the shards."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from compose.activations import Activations, TokenLogProbabilities, embeddings, prune
from compose.activations.token_log_probabilities import own_ranges, part_paths
from compose.conditions import Pooling
from compose.engine.encoding import Encoder
from compose.engine.lazy import LazyModel
from compose.job import Cost, Job
from compose.models.spec import ModelSpec
from compose.results.texts import template_lengths
from compose.tasks import load_task
from extract.stage import Extract
from tests.engine.reference import Reference, assert_scores
from tests.tiny import START, save_tiny

EXTRACT = Extract(layers=[1], shard_size=7)
WITHOUT = replace(EXTRACT, token_probabilities=False)
WORDS = [f"{first} {second}" for first in ("red", "old", "fake", "small") for second in ("car", "gun", "dog", "mat")]
PROMPT = {"context": "Premise: {{ words }}\nAnswer:", "choices": {0: " No", 1: " Yes"}}


@pytest.fixture(scope="module")
def model(tiny_llama):
    return LazyModel(ModelSpec(tiny_llama))


@pytest.fixture
def job_for(model, tmp_path):
    def make(**keys):
        rows = pd.DataFrame({"words": WORDS, "label": [0, 1] * 8, "first": [words.split()[0] for words in WORDS]})
        rows.to_csv(tmp_path / "rows.csv", index=False)
        task = {"source": {"files": "rows.csv"}, "label": "label", "prompts": [PROMPT]} | keys
        (tmp_path / "task.yaml").write_text(yaml.safe_dump({key: value for key, value in task.items() if value}))
        return Job(tmp_path / "run", model, load_task(str(tmp_path / "task.yaml")))

    return make


def extracted(job, stage=EXTRACT):
    stage.run(job)
    cache = Activations.open(job.folder, whole=False)
    return cache, TokenLogProbabilities.read(cache)


def stamps(job, pattern):
    return {path: path.stat().st_ino for path in job.folder.rglob(pattern)}


def same(a, b):
    return all(np.array_equal(x, y) for x, y in zip(a.rows, b.rows, strict=True))


PAIRS = {"context": "Premise: {{ words }}", "choices": {"good": " is", "bad": " in a {{ first }}"}}


@pytest.mark.parametrize(
    ("keys", "pooling", "lead", "tail"),
    [
        ({}, "last", "Premise:", "\nAnswer:"),
        ({}, "word:first", "Premise:", "\nAnswer:"),
        ({"shots": 2}, "last", "Premise:", "\nAnswer:"),
        ({"probe_text": "Question: {{ words }}?"}, "mean", "Question:", "?"),
        ({"label": None, "answer": "good", "prompts": [PAIRS]}, "last", "Premise:", ""),
    ],
    ids=["plain", "word pooling", "worked examples", "probe_text", "candidates"],
)
def test_the_rows_are_those_of_a_plain_pass(job_for, tiny_llama, keys, pooling, lead, tail):
    cache, stored = extracted(replace(job_for(**keys), pooling=Pooling.of(pooling)))
    plain = Reference(tiny_llama)
    assert stored.available and len(cache.manifest.shards) > 1
    for text, row in zip(cache.items["text"], stored.rows, strict=True):
        before, _, item = text.removesuffix(tail).rpartition(lead)
        assert row.dtype == np.float32
        assert_scores(torch.from_numpy(row), plain.token_scores(START + before + lead, item))


def test_the_prefix_and_the_suffix_never_overlap():
    assert own_ranges(pd.DataFrame({"text": ["go on", "go on and on"]})) == [(5, 5), (5, 12)]
    assert own_ranges(pd.DataFrame({"text": ["a cat.", "a cow."]})) == [(3, 5), (3, 5)]
    texts = [f"Text: the {noun} are here.\nRight?" for noun in ("key", "men")]
    assert [texts[0][start:end] for start, end in own_ranges(pd.DataFrame({"text": texts}))] == ["key are here"] * 2


def test_a_few_texts_of_each_block_show_the_template_of_all(monkeypatch):
    monkeypatch.setattr(embeddings, "_BLOCK_ROWS", 7)
    random = np.random.default_rng(0)
    for _ in range(200):
        middles = ["".join(random.choice(list("aaaaab "), random.integers(4))) for _ in range(random.integers(1, 30))]
        texts = [f"b a {middle} a a" if middle else "b a a" for middle in middles]
        few = embeddings.extreme_texts(pd.DataFrame({"text": texts}))
        assert template_lengths(few) == template_lengths(texts)


def test_a_cache_without_them_gets_them_and_keeps_its_shards(job_for):
    job = job_for()
    with_them, without = EXTRACT.cost(job), WITHOUT.cost(job)
    cache, stored = extracted(job, WITHOUT)
    assert stored is None and TokenLogProbabilities.made_from(cache) is None and WITHOUT.cost(job) == Cost()
    assert with_them.bytes > without.bytes
    assert EXTRACT.cost(job) == Cost(with_them.tokens, with_them.bytes - without.bytes)

    before = stamps(job, "shard-*")
    again, stored = extracted(job)
    assert stamps(job, "shard-*") == before and again.identity == cache.identity and EXTRACT.cost(job) == Cost()
    assert same(stored, extracted(replace(job, out=job.out.with_name("fresh")))[1])


def test_only_a_missing_file_is_made_again_and_pruning_keeps_them(job_for):
    job = job_for()
    cache, whole = extracted(job)
    made_from = TokenLogProbabilities.made_from(cache)
    part_paths(cache)[1].unlink()
    assert TokenLogProbabilities.read(cache) is None
    before = stamps(job, "*.h5")
    assert same(extracted(job)[1], whole) and before.items() < stamps(job, "*.h5").items()
    prune(cache.folder)
    assert same(TokenLogProbabilities.read(cache), whole) and TokenLogProbabilities.made_from(cache) == made_from


def test_those_of_other_weights_or_other_shards_are_never_served(job_for, tmp_path):
    job = replace(job_for(), model=LazyModel(ModelSpec(str(save_tiny(tmp_path / "model")))))
    cache, first = extracted(job)
    shutil.rmtree(cache.folder)
    part_paths(cache)[0].unlink()
    for a, b in zip(extracted(job, replace(EXTRACT, shard_size=5))[1].rows, first.rows, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4)
    job = replace(job, model=LazyModel(ModelSpec(str(save_tiny(tmp_path / "model", seed=1)))), overwrite=True)
    assert extracted(job, WITHOUT)[1] is None
    assert not np.allclose(extracted(job)[1].rows[0], first.rows[0], rtol=1e-2)


def test_none_are_read_for_the_cosine_test_or_random_weights(job_for, model):
    job = job_for()
    assert extracted(replace(job, task=load_task("compcomb", limit=4)))[1] is None
    assert extracted(replace(job, model=LazyModel(replace(model.spec, random_weights=0))))[1] is None


def test_a_kind_of_model_without_them_says_so_once(job_for, monkeypatch, caplog):
    monkeypatch.setattr(Encoder, "scored", lambda *_: None)
    job = job_for()
    stored = extracted(job)[1]
    assert not stored.available and list(map(len, stored.rows)) == [0] * len(WORDS)
    EXTRACT.run(job)
    assert caplog.text.count("gives no probabilities") == 1
