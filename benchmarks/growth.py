"""Time and memory as the classes, the items, the token states and a conversation grow tenfold.

The real commands run on made-up tasks. The model is one small random block, so that what is timed is mostly reading,
tokenising, planning, storing and probing.
"""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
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

_ITEMS, _CLASS_ROWS = 62_000, 4000
_TOKENS, _TEXT_WORDS = 100_000, 100
_CHATS, _TURN_TOKENS = 40, 40
_WORDS = [a + b + c for a in "bdfgklmnprst" for b in ("an", "el", "im", "or", "us") for c in ("ba", "do", "ki", "me")]
_CHOICES = '{0: " False", 1: " True"}'
_TASK = """source: {files: rows.csv}
label: label
group: first
prompts:
  - context: "True or false: a {{ first }} {{ second }} is a {{ third }}"
    choices: {0: " False", 1: " True"}
"""
_CHAT_TASK = "source: {files: rows.csv}\nmessages: messages\nspan: {role: assistant}\nlabel: label\n"
_CHAT_TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}<s>{% endfor %}"
_WIDE = 5120


def more_classes(lineup: Lineup) -> Iterator[Figures]:
    for classes in (50, 500):
        names = [f"{a}{b}" for a, b in islice(product(_WORDS[:25], _WORDS), 0, 12 * classes, 12)]
        picks = np.random.default_rng(0).integers(len(_WORDS), size=(_CLASS_ROWS, 2))
        rows = pd.DataFrame(np.array(_WORDS)[picks], columns=["first", "second"])
        rows["label"] = np.resize(names, len(rows))
        rows["third"] = rows["label"].where(picks[:, 0] % 5 > 0, rows["second"])
        choices = json.dumps({name: f" {name}" for name in names})
        folder, job = _prepared(lineup.setting, _TASK.replace(_CHOICES, choices).replace("group: first\n", ""), rows)
        usage = python_m("compose", "run", *(flag + "s" * (flag in ("--model", "--task")) for flag in job))
        shutil.rmtree(folder)
        yield Figures("classes", {f"A study of {len(rows):,} rows in {classes} classes": str(usage)})


def more_items(lineup: Lineup) -> Iterator[Figures]:
    for factor in (1, 10):
        count = round(factor * _ITEMS * min(lineup.setting.scale, 1))
        folder, extraction = _extracted(lineup.setting, count)
        probes = python_m("probes", "fit", "--out", folder / "run")
        shutil.rmtree(folder)
        usages = {f"`extract`, {count:,} items": extraction, f"`probes fit`, {count:,} items": probes}
        yield Figures("growth", {name: str(usage) for name, usage in usages.items()})


def more_token_states(lineup: Lineup) -> Iterator[Figures]:
    for factor in (1, 10):
        rows = _rows(round(factor * _TOKENS / _TEXT_WORDS * min(lineup.setting.scale, 1)))
        rows["second"] = _sentences(len(rows), _TEXT_WORDS)
        folder, job = _prepared(lineup.setting, _TASK, rows)
        python_m("extract", *job, "--layers", 1, "--token_states", "true")
        estimator = json.dumps({"class_path": "probes.Attention", "init_args": {"max_epochs": 3}})
        usage = python_m("probes", "fit", "--out", folder / "run", "--model.estimator", estimator)
        shutil.rmtree(folder)
        yield Figures("tokens", {f"`probes fit`, attention over {len(rows) * _TEXT_WORDS:,} words": str(usage)})


def longer_conversations(lineup: Lineup) -> Iterator[Figures]:
    for tokens in (800, 8000):
        said = iter(_sentences(_CHATS * tokens // _TURN_TOKENS, _TURN_TOKENS - 4))
        roles = ["user", "assistant"] * (tokens // _TURN_TOKENS // 2)
        chats = [json.dumps([{"role": role, "content": next(said)} for role in roles]) for _ in range(_CHATS)]
        rows = pd.DataFrame({"messages": chats, "label": np.arange(_CHATS) % 2})
        folder, job = _prepared(lineup.setting, _CHAT_TASK, rows)
        usage = python_m("extract", *job, "--layers", 1)
        shutil.rmtree(folder)
        yield Figures("long", {f"`extract`, {_CHATS} chats of {len(roles)} turns and {tokens:,} tokens": str(usage)})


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
    folder, job = _prepared(setting, _TASK, _rows(count))
    return folder, python_m("extract", *job, "--layers", 1)


def _rows(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    picks = rng.integers(len(_WORDS), size=(count, 3))
    rows = pd.DataFrame(np.array(_WORDS)[picks], columns=["first", "second", "third"])
    return rows.assign(label=(picks[:, 2] % 2) ^ (rng.random(count) < 0.2))


def _sentences(count: int, words: int) -> list[str]:
    return list(map(" ".join, np.random.default_rng(1).choice(_WORDS, (count, words))))


def _prepared(setting: Setting, task: str, rows: pd.DataFrame) -> tuple[Path, list[str]]:
    """Save a task, and a model to which each of its words is a token. Give their folder, and a command's flags."""
    folder = setting.folder / "growth"
    shutil.rmtree(folder, ignore_errors=True)
    sizes = {"hidden_size": 256, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    corpus = [task, " ".join(["", *_WORDS]), *_WORDS, "user", "assistant"]
    model = save_random_llama(folder / "model", "cpu", "float32", corpus, vocab_size=2048, **sizes)
    Path(model, "chat_template.jinja").write_text(_CHAT_TEMPLATE)
    rows.to_csv(folder / "rows.csv", index=False)
    (folder / "made-up.yaml").write_text(task)
    return folder, ["--model", model, "--task", str(folder / "made-up.yaml"), "--out", str(folder / "run")]
