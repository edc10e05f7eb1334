"""The Lightning loop of the interventions."""

from dataclasses import replace

import torch
from torch.nn.functional import normalize

from compose.engine.edit.editor import Editor
from compose.engine.edit.trials import Change
from compose.loops.chunks import ModelModule
from functional.interventions.directions import load_geometries, save_tensors
from functional.interventions.plan import Edit, EditChunk, EditPlan
from functional.interventions.probe import FittedProbe


class EditModule(ModelModule):
    """A Lightning module whose step runs every edit of one chunk's items, and stores the outcomes."""

    def __init__(self, plan: EditPlan, probe: FittedProbe) -> None:
        super().__init__()
        self.geometries, self.controls = load_geometries(plan.directions), plan.controls
        self.normals = {layer: normalize(normal, dim=0) for layer, normal in probe.normals.items()}

    def test_step(self, batch: EditChunk) -> None:
        trials = [
            replace(trial, change=trial.change or self._change(edit, batch.first + trial.item))
            for edit, trial in batch.trials()
        ]
        outcomes = Editor.of(self.backbone).run([case.item for case in batch.cases], trials, self.progress)
        scores = torch.stack([outcome.scores for outcome in outcomes])
        states = torch.stack([state for outcome in outcomes for state in outcome.states.values()])
        save_tensors(batch.path, {"margins": scores[:, 1] - scores[:, 0], "states": states})

    def _change(self, edit: Edit, case: int) -> Change | None:
        if edit.method == "unedited":
            return None
        geometry = self.geometries["probed", edit.layer]
        # Were all items given the same few directions, no interval over items would cover the luck of the draw.
        draw = (case * self.controls + edit.control - 1) % len(geometry.random)
        if edit.method == "erase_probed":
            return geometry.pooled_eraser(draw if edit.control else None)
        if edit.method == "erase_item":
            # The last token holds the label in its own way, which one eraser for all tokens would leave readable.
            sites = (self.geometries.get((site, edit.layer), geometry) for site in ("before", "last"))
            before, last = (one.eraser(draw if edit.control else None) for one in sites)
            return lambda states: torch.cat([before(states[:-1]), last(states[-1:])])
        directions = {"probe": self.normals[edit.layer], "mean": geometry.difference, "random": geometry.random[draw]}
        return geometry.step(directions[edit.method.removeprefix("steer_")], edit.strength)
