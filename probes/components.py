"""A sample of the states on their first two principal components, which the report draws, also after pruning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import Logger
from numpy.typing import NDArray

from compose.activations import Activations, Manifest
from compose.job import Job, Outcome, Stage, Work
from compose.results.layout import COMPONENTS

_MOST_STATES, _MOST_LAYERS = 500, 6


@dataclass(frozen=True)
class Components(Stage):
    """This stage of a study projects a sample of the probed states for a figure. It never has states computed."""

    folder = COMPONENTS
    repeatable = False

    def with_probes(self, probes: Sequence[Stage]) -> Stage:
        return self if probes else Stage()

    def work(self, job: Job) -> Iterator[Work]:
        folder = job.folder / "activations"
        if job.task.probes_labels and Manifest.read(folder):
            work = Projection(Activations.open(folder, whole=False))
            if work.cache.is_whole or work.is_stored:
                yield work


class Projection(Work):
    """The projection of one cache."""

    logged_as = None

    def __init__(self, cache: Activations) -> None:
        super().__init__(cache.manifest.subject, cache.folder.with_name(COMPONENTS))
        self.cache = cache

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return {"states": self.cache.manifest.inputs, "activations": self.cache.identity, "seed": self.subject.seed}

    @property
    def is_stored(self) -> bool:
        """Whether the stored rows are the ones wanted, even if the task's description has changed."""
        return self.stored is not None and self.stored.inputs == self.inputs

    def assemble(self, logger: Logger | None) -> Outcome:
        if self.stored and self.is_stored:
            return Outcome([], self.stored.predictions())
        cache = self.cache
        sample = np.random.default_rng(self.subject.seed).permutation(len(cache.items))[:_MOST_STATES]
        rows = cache.items.iloc[sample]
        labels = (rows["candidate"] == rows["label"]).astype(int) if "candidate" in rows else rows["label"]
        places = np.linspace(0, len(cache.layers) - 1, min(len(cache.layers), _MOST_LAYERS)).round().astype(int)
        tables = []
        for layer in (cache.layers[place] for place in places):
            points, share = first_components(cache.take([layer], sample)[0].numpy())
            columns = {"label": labels, "layer": layer, "x": points[:, 0], "y": points[:, 1], "share": share}
            tables.append(rows[["item", "split", "group"]].assign(**columns))
        return Outcome([], pd.concat(tables, ignore_index=True))


def first_components(states: NDArray) -> tuple[NDArray[np.float32], np.float32]:
    """Project [n, width] on their first two principal components, and give those two's share of the variance."""
    centred = states - states.mean(axis=0, dtype=np.float64)
    if centred.std() <= 1e-5 * np.abs(states).mean():  # equal but for rounding, as one token's embedding is
        return np.zeros((len(states), 2), np.float32), np.float32(0)
    variances, vectors = np.linalg.eigh(centred @ centred.T)  # there are fewer rows than a large model's width
    points = vectors[:, [-1, -2]] * np.sqrt(variances[[-1, -2]].clip(min=0))
    points *= np.sign(points[np.abs(points).argmax(axis=0), [0, 1]])  # or the solver would choose the signs
    return points.astype(np.float32), np.float32(variances[-2:].sum() / variances.sum())
