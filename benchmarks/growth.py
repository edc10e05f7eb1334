"""Time and memory as the items grow tenfold, and probes on a cache of a 13B model's width.

The real commands run on a made-up task. The model is one small random block, so that what is timed
is mostly reading, tokenising, planning, storing and probing.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import Usage, python_m
from benchmarks.lineup import Lineup
from benchmarks.made_up import save_random_llama
from benchmarks.table import Figures
from benchmarks.workloads import Setting
from compose import Activations
from compose.activations import write_shard
from compose.activations.embeddings import Embeddings

_ITEMS = 62_000
_WORDS = [a + b + c for a in "bdfgklmnprst" for b in ("an", "el", "im", "or", "us") for c in ("ba", "do", "ki", "me")]
_TASK = """source: {files: rows.csv}
label: label
group: first
prompts:
  - context: "True or false: a {{ first }} {{ second }} is a {{ third }}"
    choices: {0: " False", 1: " True"}
"""
_WIDE = 5120


def growth(lineup: Lineup) -> Iterator[Figures]:
    for factor in (1, 10):
        count = round(factor * _ITEMS * min(lineup.setting.scale, 1))
        folder, extraction = _extracted(lineup.setting, count)
        probes = python_m("probes", "fit", "--out", folder / "run")
        shutil.rmtree(folder)
        usages = {f"`extract`, {count:,} items": extraction, f"`probes fit`, {count:,} items": probes}
        yield Figures("growth", {name: str(usage) for name, usage in usages.items()})


def wide_cache(lineup: Lineup) -> Iterator[Figures]:
    setting, layers = lineup.setting, lineup.setting.wide_layers
    folder, _ = _extracted(setting, round(_ITEMS * min(setting.scale, 1)))
    cache = Activations.open(next(folder.glob("run/*/*/*/activations")))
    manifest = replace(cache.manifest, inputs=cache.manifest.inputs | {"layers": list(range(layers))})
    rng, labels = np.random.default_rng(0), cache.items["label"].to_numpy()
    manifest.write(cache.folder)
    if words := Embeddings.read(cache):
        vectors = rng.standard_normal((len(words.ids), _WIDE), dtype=np.float32)
        replace(words, vectors=vectors).write(replace(cache, manifest=manifest), "")
    for number, name in enumerate(manifest.shards):
        index = np.arange(len(labels))[number * manifest.shard_size :][: manifest.shard_size]
        states = rng.standard_normal((len(index), layers, _WIDE), dtype=np.float32)
        states[:, :, :8] += 0.5 * labels[index, None, None]
        write_shard(cache.folder / name, manifest.fingerprint, index.tolist(), range(layers), states)
    usage = python_m("probes", "fit", "--out", folder / "run")
    shutil.rmtree(folder)
    yield Figures("wide", {f"`probes fit`, {len(labels):,} items, {layers} layers of width {_WIDE:,}": str(usage)})


def _extracted(setting: Setting, count: int) -> tuple[Path, Usage]:
    folder = setting.folder / "growth"
    shutil.rmtree(folder, ignore_errors=True)
    sizes = {"hidden_size": 256, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    corpus = [_TASK, " ".join(["", *_WORDS])]
    model = save_random_llama(folder / "model", "cpu", "float32", corpus, vocab_size=1024, **sizes)
    rng = np.random.default_rng(0)
    picks = rng.integers(len(_WORDS), size=(count, 3))
    rows = pd.DataFrame(np.array(_WORDS)[picks], columns=["first", "second", "third"])
    rows.assign(label=(picks[:, 2] % 2) ^ (rng.random(count) < 0.2)).to_csv(folder / "rows.csv", index=False)
    (folder / "made-up.yaml").write_text(_TASK)
    usage = python_m(
        "extract", "--model", model, "--task", folder / "made-up.yaml", "--layers", 1, "--out", folder / "run"
    )
    return folder, usage
