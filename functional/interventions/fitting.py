"""Fitting one fold's directions, from its cached training states and from its training items' tokens."""

from collections.abc import Iterator

import numpy as np
import torch

from compose.engine.edit.editor import Editor
from compose.engine.edit.tables import unrolled
from compose.engine.edit.trials import EditedTokens
from compose.engine.prefix_tree import ints
from compose.engine.steps import Span
from compose.job import Job
from compose.job.trainer import progress_bar
from compose.storage import is_stored
from compose.tasks.splits import rows_in
from functional.interventions.cases import Case
from functional.interventions.directions import Moments, Site, save_geometries
from functional.interventions.plan import EditPlan, FoldPlan
from functional.interventions.probe import FittedProbe

_MOST_BYTES = 2**31
"""Of covariances on the device at once. Beyond that, the training items are read again for the further ones."""


def fit_directions(job: Job, plan: EditPlan, probe: FittedProbe) -> None:
    """Write each fold's file of directions, unless it is there."""
    for fold in plan.folds:
        if not is_stored(fold.directions):
            save_geometries(fold.directions, _moments(job, plan, probe, fold), plan.draws, job.task.seed)


def _moments(job: Job, plan: EditPlan, probe: FittedProbe, fold: FoldPlan) -> Iterator[tuple[Site, Moments]]:
    asked, sites = plan.asked, ["before", "last"] if plan.erases_items else []
    width = probe.normals[plan.layers[0]].shape[-1]

    def empty() -> Moments:
        return Moments(width, len(asked.classes), job.backbone().network.device)

    if asked.fits_on_cache:
        probe.cache.check_whole()
        labels = torch.tensor(asked.items["label"].to_numpy()[rows_in(asked.items, "train")])
        for layer in plan.layers:
            yield ("probed", layer), empty().add(probe.cache.layer(layer, "train"), labels)
    else:
        sites.insert(0, "probed")
    if asked.pooling.method == "last" and plan.erases_items:
        sites.remove("last")  # that is the probed token
    wanted = [(site, layer) for site in sites for layer in plan.layers]
    at_once = max(1, _MOST_BYTES // (8 * width**2))
    for start in range(0, len(wanted), at_once):
        moments = {site: empty() for site in wanted[start : start + at_once]}
        _add_tokens(job, plan, fold, moments)
        yield from moments.items()


def _add_tokens(job: Job, plan: EditPlan, fold: FoldPlan, moments: dict[Site, Moments]) -> None:
    """Run the training items. Their states go into the moments without leaving the device."""
    editor, layers = Editor.of(job.backbone()), sorted({layer for _, layer in moments})
    network, labels = editor.backbone.network, plan.asked.items["label"].to_numpy()
    with progress_bar(f"{job.subject}: fit erasers", sum(map(len, fold.training))) as bar:
        for chunk in fold.training:
            spans = [Span(case.item.sequences[0][: case.item.last.stop], _first_read(case)) for case in chunk]
            states, gold = editor.token_states(spans, layers), labels[[case.row for case in chunk]]
            ends = np.cumsum(list(map(len, spans)))
            for (site, layer), sums in moments.items():
                places = [_positions(case, site) for case in chunk]
                lengths = ints(list(map(len, places)))
                case, offset = unrolled(lengths)
                starts = ends - ints([len(span.tokens) - at.start for span, at in zip(spans, places, strict=True)])
                rows, label, *tokens = network.tensor(
                    np.stack([starts[case] + offset, gold[case], case, offset, lengths[case]])
                )
                found = states[rows, layers.index(layer)]
                if site == "probed":
                    first = network.tensor(np.flatnonzero(offset == 0))
                    found, label = EditedTokens(*tokens).mean(found)[first], label[first]
                sums.add(found, label)
            bar.update(len(chunk))


def _first_read(case: Case) -> int:
    return min(at.start for at in (case.filled, case.item.probed) if at)


def _positions(case: Case, site: str) -> range:
    at = case.item.probed if site == "probed" else case.filled
    assert at
    return {"probed": at, "before": at[:-1], "last": at[-1:]}[site]
