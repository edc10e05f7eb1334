"""Testing a probe that was fitted on another task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from compose.activations import Activations, Manifest
from compose.errors import ComposeError, notice
from compose.results import StageResult
from compose.results.layout import folder_name
from compose.tasks import Task
from compose.tasks.kinds import KINDS
from probes.items import Items, best
from probes.learner import Learner
from probes.weights import Saved


@dataclass(frozen=True)
class Source:
    """Another task's probes. If it was cross-validated, its folds' logits are averaged."""

    result: StageResult
    saved: Saved

    @classmethod
    def find(cls, name: str, stage: str, cache: Activations, out: Path) -> "Source":
        """`name` is a task of the run, under the cache's model and condition, or a folder of probes."""
        subject = cache.manifest.subject
        own = replace(subject, task=name).folder(out) / stage
        unfolded = replace(subject, task=name).under(fold=1)
        for folder in (own, unfolded.folder(out) / stage, Path(name) / stage, Path(name)):
            if result := _fitted(folder):
                return cls(result, Saved.read(folder))
        raise ComposeError(
            f'"{name}" is neither a folder of probes nor a task with fitted ones in {own}. '
            f"Fit them first; in a study, list that task before {subject.task}."
        )

    @property
    def task(self) -> str:
        return self.result.subject.task

    @property
    def layers(self) -> list[int]:
        return list(self.saved.folds[0].by_layer)

    def check_fits(self, manifest: Manifest, learner: Learner) -> None:
        inputs, there, here = self.saved.inputs, self.saved.inputs["states"], manifest.inputs
        refused = f"the probe of {self.task} cannot be tested on {manifest.subject}"
        if there["weights"] != here["weights"]:
            raise ComposeError(f"{refused}: it was fitted on a model with other weights. Use one model for both.")
        if not set(self.layers) <= set(here["layers"]):
            raise ComposeError(f"{refused}: it needs layers {self.layers}, not {here['layers']}. Extract those.")
        if _pooling(there) != _pooling(here):
            raise ComposeError(f"{refused}: its pooling is {_pooling(there)}, not {_pooling(here)}. Pool both alike.")
        theirs = _classes(inputs["kind"], self.result.subject.classes)
        if theirs != (ours := _classes(manifest.subject.kind, manifest.subject.classes)):
            raise ComposeError(f"{refused}: its classes are {theirs}, not {ours}. Give both tasks the same labels.")
        if inputs["probe"].get("network") != learner.settings.get("network"):
            raise ComposeError(f"{refused}: it is another network. Give the config that it was fitted with.")

    def warn_of_overlap(self, cache: Activations) -> None:
        folder = self.result.folder.parent / "activations"
        if Manifest.read(folder) is None:
            return
        theirs, ours = Activations.open(folder, whole=False).items, cache.items
        trained = theirs["text"] if "cv_fold" in theirs else theirs.loc[theirs["split"] != "test", "text"]
        if shared := ours.loc[ours["split"] == "test", "text"].isin(trained).sum():
            notice(f"the probe of {self.task} was fitted on {shared} of the test texts of {cache.manifest.subject}.")

    def predictions(self, cache: Activations, items: Items, learner: Learner, layer: int) -> pd.DataFrame:
        folds, test = self.saved.folds, np.flatnonzero(items.table["split"] == "test")
        x = cache.take([layer], items.rows(test))[0]
        logits = torch.stack([probes.logits(learner, layer, x) for probes in folds]).mean(dim=0)
        if items.kind.has_fixed_classes:  # classes go by name
            logits = logits[:, list(map(self.result.subject.classes.index, items.classes))]
        judged = [tuple(np.mean([probes.judged(own) for probes in folds], axis=0)) for own in self.layers]
        chosen = layer == self.layers[best(judged)]
        return items.predicted(test, items.by_item(logits)).assign(layer=layer, chosen=chosen)


def check_planned(name: str, stage: str, task: Task, earlier: Sequence[Task], out: Path) -> None:
    """What can be told before any model runs: that the source will be there, and has the task's classes."""

    def classes_of(own: Task) -> str:
        return _classes(own.kind.name, own.classes)

    found = [classes_of(own) for own in earlier if own.name == name and own.spec.trains_probe]
    if not found:
        folders = [
            *(f for f in out.glob(f"*/*/*/{stage}") if f.parts[-3] == folder_name(name)),
            Path(name) / stage,
            Path(name),
        ]
        found = [_classes(r.inputs["kind"], r.subject.classes) for r in map(_fitted, folders) if r]
    refused = f'the probe of "{name}" cannot be tested on {task.name}'
    if not found:
        raise ComposeError(
            f"{refused}: that is no earlier probed task of the study or its run, and no folder of probes. "
            f"Correct `source`, or list that task before {task.name}."
        )
    if (ours := classes_of(task)) not in found:
        raise ComposeError(f"{refused}: its classes are {found[0]}, not {ours}. Give both tasks the same labels.")


def _fitted(folder: Path) -> StageResult | None:
    result = StageResult.read(folder)
    return result if result and "probe" in result.inputs and "source" not in result.inputs else None


def _pooling(inputs: dict[str, Any]) -> str:
    return inputs["pooling"].partition(":")[0]


def _classes(kind: str, classes: tuple[str, ...]) -> str:
    return str(sorted(KINDS[kind].outputs(classes)))
