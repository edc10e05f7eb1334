"""The lens: the candidates' log-probabilities when an inner layer is read through the model's final norm and head."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from compose.activations import Manifest
from compose.engine.layers import choose_layers
from compose.job import Job
from compose.results import Score, metrics
from compose.statistics.choices import padded
from compose.tasks import Task
from functional.requests import best
from functional.scorer import habit_scores

LENS = "lens"
"""The name of the view, of its method, and of its per-item table."""


def lens_layers(job: Job) -> tuple[int, ...]:
    """List the layers that the job's probes read, or else the default ones. The last layer is always among them."""
    last = job.model.checkpoint.n_layers
    if (layers := job.shared.layers()) is None:  # a study's come first, as it may be about to replace the cache
        cached = Manifest.read(job.folder / "activations")
        layers = cached.inputs["layers"] if cached and cached.inputs["weights"] == job.subject.weights else None
    return tuple(sorted({*choose_layers(layers, last), last}))


def missing_lens(job: Job, read: pd.DataFrame | None) -> str | None:
    """Say why there is no lens to score, given the rows that were `read` for it, or return None if there is one."""
    if read is None:
        return job.model.kind.lacks_lens(job.model.spec) or "the first prompt template is not a turn and a reply"
    return "the model's final norm and head do not run by themselves" if np.isnan(read["scores"][0]).any() else None


def lens_table(read: pd.DataFrame, answers: pd.DataFrame, layers: Sequence[int], task: Task) -> pd.DataFrame:
    """Make a row for each layer and test item, from the items' `scores` [layers, candidates], which `read` has flat.

    The last layer is given the stored `answers`. They come from the same pass, unless they are older than the lens.
    """
    items, tables = read.drop(columns=["text", "scores"]), []
    found = [row.reshape(len(layers), -1) for row in read["scores"]]
    own = answers[(answers["prompt"] == items["prompt"].iloc[0]) & (answers["split"] == "test")]
    for place, layer in enumerate(layers):
        rows = own["scores"].tolist() if layer == layers[-1] else [one[place] for one in found]
        scores = padded(rows, len(task.classes))
        prediction, tie = best(task, scores, items)
        tables.append(items.assign(layer=layer, scores=list(scores.astype(np.float32)), prediction=prediction, tie=tie))
    return pd.concat(tables, ignore_index=True)


def lens_scores(table: pd.DataFrame) -> list[Score]:
    """Score each layer as the model's answers are scored, and say how often it gives its commonest answer."""
    prompt, scores = table["prompt"].iloc[0], []
    for layer in table["layer"].unique().tolist():
        rows = table[table["layer"] == layer]
        scores += metrics.class_scores(rows, LENS, LENS, prompt, layer, logits="scores")
        habits = habit_scores(rows, LENS, ["prediction"], {})
        scores += [replace(score, view=LENS, layer=layer) for score in habits if score.prompt == prompt]
    return scores
