"""Testing a probe that was fitted on another task."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compose import trace
from compose.activations import Activations, Manifest
from compose.activations.saved_probes import FoldProbes, SavedProbes
from compose.errors import ComposeError, notice
from compose.estimators.fitting import best
from compose.job.recipe import Recipe
from compose.results import StageResult, Subject
from compose.results.layout import folder_name
from compose.targets import Classes
from compose.tasks import Task
from probes.items import Index
from probes.module import ProbeModule
from probes.overlap import TaskItems, met_in
from probes.settings import ProbeSettings


class Misfit(ComposeError):
    """A probe cannot be applied to another task's states."""


class SourceProbes:
    """Source probes are those that `settings.source` names: a task of the run, or a folder. They must fit the cache."""

    def __init__(self, settings: ProbeSettings, manifest: Manifest, out: Path) -> None:
        subject = replace(manifest.subject, task=str(settings.source))
        if not (found := fitted_sources(settings, [subject.folder(out), subject.under(fold=1).folder(out)])):
            raise ComposeError(
                f'"{subject.task}" is neither a folder of probes nor a task with fitted ones in {subject.folder(out)}. '
                f"Fit them first; in a study, list that task before {manifest.subject.task}."
            )
        self.result, self.saved = found[0], SavedProbes.read(found[0].folder)
        self.task, self.layers = self.result.subject.task, list(self.saved.folds[0].by_layer)
        there, here = self.saved.inputs["states"], manifest.inputs
        refused = f"the probe of {self.task} cannot be tested on {manifest.subject}"
        if there["weights"] != here["weights"]:
            raise Misfit(f"{refused}: it was fitted on a model with other weights. Use one model for both.")
        if there.get("stack") != here.get("stack"):
            raise Misfit(f"{refused}: it was fitted on the model's other stack. Give both the same --stack.")
        if not set(self.layers) <= set(here["layers"]):
            raise Misfit(f"{refused}: it needs layers {self.layers}, not {here['layers']}. Extract those.")
        if (theirs := there["pooling"].partition(":")[0]) != (ours := here["pooling"].partition(":")[0]):
            raise Misfit(f"{refused}: its pooling is {theirs}, not {ours}. Pool both alike.")
        if (theirs := _outputs(self.result.subject)) != (ours := _outputs(manifest.subject)):
            raise Misfit(f"{refused}: its classes are {theirs}, not {ours}. Give both tasks the same labels.")
        if not settings.describes(self.saved.inputs["probe"]):
            raise Misfit(f"{refused}: it is another network. Give the config that it was fitted with.")

    def predictions(self, module: ProbeModule, layer: int) -> pd.DataFrame:
        """Predict the module's test items at one layer. If the source was cross-validated, its folds are averaged."""
        test = np.flatnonzero(module.items.table["split"] == "test")
        return self._predicted(module, layer, test, self.saved.folds)

    def with_overlap(self, module: ProbeModule, predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Mark the `predictions` that are `seen`, and add the table `unseen`, which no such item can inflate.

        It holds the other items, and those that one fold of a cross-validated source held out, by that fold's probe.
        That is read at the fold's own layer, since these items helped to choose the layer that all folds share.
        """
        theirs, cache = self.result.folder.parent / "activations", module.cache
        if Manifest.read(theirs) is None:
            notice(f"{theirs} is gone, so the probe of {self.task} may have been fitted on some of the test items.")
            return {"predictions": predictions}
        met = met_in(_task_items(Activations.open(theirs, whole=False)), _task_items(cache))
        predictions = predictions.assign(seen=[bool(met[item]) for item in predictions["item"]])
        chosen, names = predictions.query("chosen"), module.items.table["item"]
        if shared := int(chosen["seen"].sum()):
            notice(
                f"the probe of {self.task} was fitted on {shared} of the test texts of {cache.manifest.subject}, or on "
                "their groups. The report leaves those out, or says that it cannot."
            )
        test, parts = np.flatnonzero(module.items.table["split"] == "test"), [(chosen, ~chosen["seen"].to_numpy())]
        for fold, probes in enumerate(self.saved.folds):
            if (held := np.array([met.get(item) == {fold} for item in names.iloc[test]])).any():
                parts.append((self._predicted(module, probes.best_layer, test, [probes]).assign(chosen=True), held))
        if len(parts) > 1 and "n_options" not in chosen:  # options are ranked within an item, by one probe
            parts = [(_standardised(rows), kept) for rows, kept in parts]
        unseen = pd.concat([rows[kept] for rows, kept in parts], ignore_index=True)
        return {"predictions": predictions, "unseen": unseen.drop(columns="seen")}

    @property
    def _chosen_layer(self) -> int:
        judged = [tuple(np.mean([probes.judged(at) for probes in self.saved.folds], axis=0)) for at in self.layers]
        return self.layers[best(judged)]

    def _predicted(self, module: ProbeModule, layer: int, index: Index, folds: list[FoldProbes]) -> pd.DataFrame:
        items = module.items
        logits = module.logits_at([probes.by_layer[layer] for probes in folds], layer, items.rows(index)).mean(dim=0)
        if isinstance(items.target, Classes):  # classes go by name
            logits = logits[:, list(map(self.result.subject.classes.index, items.classes))]
        rows = items.predicted(index, items.by_item(logits, index))
        return rows.assign(layer=layer, chosen=layer == self._chosen_layer)


def _standardised(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column `standardised`, by which several probes' items can be ranked together. It uses no label.

    On another task, each fold's probe has an offset and a scale of its own, which would drown the items' order.
    """
    logits = np.stack(rows["logits"].tolist()).astype(np.float64)
    if logits.shape[1] > 1:
        logits -= logits.mean(axis=1, keepdims=True)
    logits -= logits.mean(axis=0)
    return rows.assign(standardised=list(logits / (logits.std() or 1)))


def _task_items(cache: Activations) -> TaskItems:
    results = map(StageResult.read, sorted(cache.folder.parent.glob("probes*")))
    recipe = next(filter(None, map(Recipe.read, filter(None, results))), None)
    return TaskItems(cache.items, recipe.group_values if recipe else {})


def fitted_sources(settings: ProbeSettings, subjects: Iterable[Path] = ()) -> list[StageResult]:
    """Find fitted probes in these subjects' folders, and then at the path that `settings.source` may be."""
    trace.reads(path := Path(str(settings.source)))
    results = map(StageResult.read, [*(folder / f"probes{settings.suffix}" for folder in (*subjects, path)), path])
    return [result for result in results if result and "probe" in result.inputs and "source" not in result.inputs]


def check_planned(settings: ProbeSettings, task: Task, earlier: Sequence[Task], out: Path) -> None:
    """Check, before any model runs, that the source will be there and has the task's classes."""
    name = str(settings.source)
    in_run = (folder for folder in out.glob("*/*/*") if folder.parent.name == folder_name(name))
    found = [_outputs(other) for other in earlier if other.name == name and other.spec.trains_probe]
    found = found or [_outputs(result.subject) for result in fitted_sources(settings, in_run)]
    refused = f'the probe of "{name}" cannot be tested on {task.name}'
    if not found:
        raise ComposeError(
            f"{refused}: that is no earlier probed task of the study or its run, and no folder of probes. "
            f"Correct `source`, or list that task before {task.name}."
        )
    if (ours := _outputs(task)) not in found:
        raise ComposeError(f"{refused}: its classes are {found[0]}, not {ours}. Give both tasks the same labels.")


def _outputs(task: Task | Subject) -> str:
    return str(sorted(task.target.outputs))
