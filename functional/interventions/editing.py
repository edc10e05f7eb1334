"""Running every edit of one chunk's items."""

from dataclasses import replace

import numpy as np
import torch

from compose.engine.backbone import Backbone
from compose.engine.edit.editor import Editor
from compose.engine.edit.tables import firsts
from compose.engine.edit.trials import Change, Trials
from compose.engine.prefix_tree import ints
from compose.engine.steps import Progress
from functional.interventions.chunks import EditChunk, Group
from functional.interventions.directions import load_geometries, save_tensors
from functional.interventions.plan import EditPlan
from functional.interventions.probe import FittedProbe


class ChunkEditor:
    """An editor holds the directions on the model's device, so that they are uploaded once for all chunks."""

    def __init__(self, plan: EditPlan, probe: FittedProbe, backbone: Backbone) -> None:
        self.plan, self.backbone, device = plan, backbone, backbone.network.device
        self.geometries = [load_geometries(fold.directions, device) for fold in plan.folds]
        self.normals = {layer: probe.normals[layer].to(device) for layer in plan.layers}

    def run(self, batch: EditChunk, progress: Progress) -> None:
        """Run the chunk's edits, and store the outcomes."""
        groups = list(batch.groups())
        items, trials = [case.item for case in batch.cases], self._changed(batch, groups)
        outcomes = Editor.of(self.backbone).run(items, trials, progress)
        order = np.argsort(np.concatenate([group.places for group in groups]))
        scores = torch.cat([found.scores for found in outcomes])[order]
        slots = [firsts(batch.n_read)[group.places, None] + np.arange(len(group.kind.read)) for group in groups]
        states = torch.cat([found.states.flatten(0, 1) for found in outcomes])[np.concatenate(slots, None).argsort()]
        answers = {"margins": scores[:, 1] - scores[:, 0]} if scores.shape[1] == 2 else {"scores": scores}
        save_tensors(batch.path, answers | {"states": states})

    def _changed(self, batch: EditChunk, groups: list[Group]) -> list[Trials]:
        """Give each group its change, with the strength, the random draw and the two classes of each trial."""
        plan, tensor, trials = self.plan, self.backbone.network.tensor, batch.trials
        # Were all items given the same few directions, no interval over items would cover the luck of the draw.
        control = ints([edit.control for edit in batch.edits])[trials.edit]
        draws = ((batch.first + trials.case) * plan.controls + control - 1) % plan.draws
        strengths = np.array([edit.strength for edit in batch.edits], dtype=np.float32)[trials.edit]
        contrasts = np.array([case.contrast for case in batch.cases])[trials.case]

        def change(group: Group) -> Change:
            kind, at, geometries = group.kind, group.places, self.geometries[group.fold]
            geometry, drawn = geometries["probed", kind.layer], tensor(draws[at]) if kind.control else None
            if kind.method == "erase_probed":
                return geometry.pooled_eraser(drawn)
            if kind.method == "erase_item":
                # The last token holds the label in its own way, which one eraser for all tokens would leave readable.
                before, last = (geometries.get((s, kind.layer), geometry).eraser(drawn) for s in ("before", "last"))
                return lambda x, tokens: torch.where(tokens.is_last[:, None], last(x, tokens), before(x, tokens))
            if drawn is not None:
                return geometry.random_step(drawn, tensor(strengths[at]))
            points = self.normals[kind.layer][group.fold] if kind.method == "steer_probe" else geometry.means
            return geometry.step(points, tensor(contrasts[at]), tensor(strengths[at]))

        is_directed = [group.kind.method.startswith(("steer", "erase")) for group in groups]
        pairs = zip(groups, is_directed, strict=True)
        return [replace(group.trials, change=change(group)) if directed else group.trials for group, directed in pairs]
