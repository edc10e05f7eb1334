"""Testing a probe that was fitted on another task."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from compose.activations import Activations, Manifest
from compose.activations.saved_probes import SavedProbes, best
from compose.errors import ComposeError, notice
from compose.results import StageResult, Subject
from compose.results.layout import folder_name
from compose.tasks import Task
from compose.tasks.kinds import KINDS
from probes.settings import ProbeSettings

if TYPE_CHECKING:
    from probes.module import ProbeModule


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
            raise ComposeError(f"{refused}: it was fitted on a model with other weights. Use one model for both.")
        if there.get("stack") != here.get("stack"):
            raise ComposeError(f"{refused}: it was fitted on the model's other stack. Give both the same --stack.")
        if not set(self.layers) <= set(here["layers"]):
            raise ComposeError(f"{refused}: it needs layers {self.layers}, not {here['layers']}. Extract those.")
        if (theirs := there["pooling"].partition(":")[0]) != (ours := here["pooling"].partition(":")[0]):
            raise ComposeError(f"{refused}: its pooling is {theirs}, not {ours}. Pool both alike.")
        if (theirs := _outputs(self.result.subject)) != (ours := _outputs(manifest.subject)):
            raise ComposeError(f"{refused}: its classes are {theirs}, not {ours}. Give both tasks the same labels.")
        if not settings.describes(self.saved.inputs["probe"]):
            raise ComposeError(f"{refused}: it is another network. Give the config that it was fitted with.")

    def warn_of_overlap(self, cache: Activations) -> None:
        """Tell the user if the probes were fitted on some of the cache's test texts."""
        folder = self.result.folder.parent / "activations"
        if Manifest.read(folder) is None:
            return
        theirs, ours = Activations.open(folder, whole=False).items, cache.items
        trained = theirs["text"] if "cv_fold" in theirs else theirs.loc[theirs["split"] != "test", "text"]
        if shared := ours.loc[ours["split"] == "test", "text"].isin(trained).sum():
            notice(f"the probe of {self.task} was fitted on {shared} of the test texts of {cache.manifest.subject}.")

    def predictions(self, module: "ProbeModule", layer: int) -> pd.DataFrame:
        """Predict the module's test items at one layer. If the source was cross-validated, its folds are averaged."""
        items, folds = module.items, self.saved.folds
        test = np.flatnonzero(items.table["split"] == "test")
        x = module.cache.take([layer], items.rows(test))[0]
        logits = torch.stack([module.logits(probes.by_layer[layer], x) for probes in folds]).mean(dim=0)
        if items.kind.has_fixed_classes:  # classes go by name
            logits = logits[:, list(map(self.result.subject.classes.index, items.classes))]
        judged = [tuple(np.mean([probes.judged(at) for probes in folds], axis=0)) for at in self.layers]
        chosen = layer == self.layers[best(judged)]
        return items.predicted(test, items.by_item(logits, test)).assign(layer=layer, chosen=chosen)


def fitted_sources(settings: ProbeSettings, subjects: Iterable[Path] = ()) -> list[StageResult]:
    """Find fitted probes in these subjects' folders, and then at the path that `settings.source` may be."""
    path = Path(str(settings.source))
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
    kind = KINDS[task.kind] if isinstance(task, Subject) else task.kind
    return str(sorted(kind.outputs(task.classes)))
