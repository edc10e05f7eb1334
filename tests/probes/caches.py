"""Caches with planted states, written without a model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compose.activations import Activations, Embeddings, Manifest, write_shard
from compose.activations.manifest import ITEMS
from compose.job import runner
from compose.results import StageResult, Subject
from compose.results.stage_files import write_table
from compose.tracking.settings import Wandb
from probes.settings import ProbeSettings
from probes.work import ProbeWork

LAYERS = [0, 5, 10]


def table(n=240, classes=2, per_group=4, seed=0):
    """Items with random labels and empty texts. Half are for training, and no group is in two splits."""
    rng = np.random.default_rng(seed)
    split = np.repeat(["train", "train", "validation", "test"], n // 4)
    return pd.DataFrame(
        {
            "item": [f"{name}/{row + 1}" for row, name in enumerate(split)],
            "split": split,
            "label": rng.integers(classes, size=n),
            "group": [f"g{row // per_group}" for row in range(n)],
            "text": "",
        }
    )


def planted(labels, signal=(0, 3, 1), width=8, seed=0):
    """[rows, layers, width]: noise, with each class moved along its own axis by the layer's `signal`."""
    states = np.random.default_rng(seed + 100).normal(size=(len(labels), len(signal), width))
    states[np.arange(len(labels)), :, np.asarray(labels)] += signal
    return states


def write_cache(
    out, items, states, *, task="task", kind="choice", classes=None, metric="accuracy", shard_size=100, **inputs
):
    classes = classes or tuple(f"c{label}" for label in sorted(set(items.get("label", [0, 1]))))
    inputs = {"weights": "w", "layers": LAYERS[: states.shape[1]], "pooling": "last", "text": task} | inputs
    subject = Subject("model", "", "", task, "default", metric, classes, "", inputs["weights"], "items", kind=kind)
    manifest = Manifest(subject, "1", inputs, len(items), shard_size)
    folder = subject.folder(Path(out)) / "activations"
    order = np.random.default_rng(0).permutation(len(items))
    for number, name in enumerate(manifest.shards):
        index = order[number * shard_size : (number + 1) * shard_size]
        write_shard(folder / name, manifest.fingerprint, index, inputs["layers"], states[index])
    write_table(folder / ITEMS, items)
    manifest.write(folder)
    return Activations.open(folder)


def embeddings_of(words, tokens, vectors, repeated=False):
    """`words` numbers each row's word, whose `tokens` are rows of `vectors`."""
    starts = np.cumsum([0, *map(len, tokens)])
    ids, vectors = np.arange(len(vectors)), np.asarray(vectors, np.float32)
    words = np.reshape(words, (len(words), -1))
    return Embeddings(words, starts, np.concatenate(tokens), ids, vectors, np.resize(repeated, words.shape))


def probing(cache, memory_mb=512, **settings):
    """Without the baselines and the control unless they are asked for, as they take most of the time."""
    given = ProbeSettings(**{"baselines": False, "control": False} | settings)
    return ProbeWork(cache, given, cache.folder.parents[3], {}, memory_mb)


def probed(cache, fit=True, **settings):
    work = probing(cache, **settings)
    runner.run(replace(work, mode="fit" if fit else "test"), Wandb())
    return StageResult.read(work.folder)


def kept(work):
    """Whether the stored probes stand. If they do, all that goes with them is brought up to date."""
    if work.needs_no_states:
        runner.run(work, Wandb())
    return work.needs_no_states


def score(result, method, metric="accuracy", layer=None):
    (found,) = [
        each
        for each in result.scores
        if (each.method, each.metric, each.slice) == (method, metric, "") and layer in (None, each.layer)
    ]
    return found


def logits_of(predictions):
    return np.stack(predictions["logits"].tolist())
