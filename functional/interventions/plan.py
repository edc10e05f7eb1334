"""Every edit of every item, in chunks that are each named by all that shapes their values."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from compose.engine.layers import choose_layers
from compose.errors import ComposeError
from compose.job import Job
from compose.storage import fingerprint, is_stored
from compose.tasks import ProbeTexts
from compose.tasks.splits import Split, count_folds
from functional.interventions.asked import Asked
from functional.interventions.cases import Case, locate, sample, with_donors
from functional.interventions.chunks import Edit, EditChunk
from functional.interventions.probe import FittedProbe
from functional.interventions.settings import EditSettings

FOLDER = "interventions"

_MOST_VECTORS = 1024
"""Random vectors at a layer, which the folds and the dimensions of a subspace share, down to `_FEWEST_DRAWS`."""
_FEWEST_DRAWS = 32
_MOST_READS = 4


@dataclass(frozen=True)
class FoldPlan:
    """The file of one fold's directions, and the training items that are run to fit those that no cache can give."""

    directions: Path
    training: list[list[Case]]


@dataclass(frozen=True)
class EditPlan:
    """All the work of one job's interventions."""

    asked: Asked
    layers: list[int]
    depth: int
    controls: int
    draws: int
    """Random directions or subspaces at each layer of each fold."""
    erases_items: bool
    folds: list[FoldPlan]
    """Without cross-validation there is one."""
    parts: list[EditChunk]

    @classmethod
    def of(cls, job: Job, settings: EditSettings, texts: ProbeTexts, probe: FittedProbe | None) -> "EditPlan":
        """Plan the job's edits. Without a `probe`, the plan serves only to estimate the work."""
        task, depth, asked = job.task, job.model.checkpoint.n_layers, Asked.of(job, settings, texts)
        layers, patches = _layers(settings, probe, depth), settings.patches(task)
        erases_items = "item" in settings.erase
        numbers, folder = range(count_folds(asked.items)), job.stage_folder(FOLDER) / "parts"

        def cases(split: Split, fold: int | None, limit: int, patched: Sequence[str] = ()) -> list[list[Case]]:
            rows = sample(asked, split, fold, limit, bool(patched) or asked.scope.judges_options)
            return locate(job, asked, rows, fold, erases_items, settings.word_of(task) if "word" in patched else None)

        test = cases("test", None, settings.test_items, patches)
        test = with_donors(asked, test) if patches else test
        learning = [cases("validation", fold, settings.train_items) for fold in numbers if settings.erase]
        shared = _MOST_VECTORS // (len(numbers) * (len(asked.classes) - 1))
        draws = min(max(shared, _FEWEST_DRAWS), settings.controls * sum(map(len, test)))
        folds = []
        for fold in numbers:
            is_run = erases_items or not asked.fits_on_cache
            training = cases("train", fold, settings.train_items) if is_run else []
            fitted = [probe and probe.identity, layers, draws, task.seed, [_facts(chunk) for chunk in training]]
            name = fingerprint([*fitted, fold] if fold else fitted)
            folds.append(FoldPlan(folder / f"directions-{name}.safetensors", training))
        edits, directions = _edits(settings, patches, layers, depth), "".join(f.directions.name for f in folds)
        parts: list[EditChunk] = []
        for chunks in (test, *learning):
            applied = edits if chunks is test else [edit for edit in edits if edit.read]
            for chunk in chunks:
                first = sum(len(part.cases) for part in parts)
                name = fingerprint([directions, first, _facts(chunk), list(map(astuple, applied))])
                parts.append(EditChunk(folder / f"{name}.safetensors", chunk, applied, first, chunks is test))
        return cls(asked, layers, depth, settings.controls, draws, erases_items, folds, parts)

    @property
    def missing(self) -> list[EditChunk]:
        """The chunks that are still to be written."""
        return [part for part in self.parts if not is_stored(part.path)]


def _layers(settings: EditSettings, probe: FittedProbe | None, depth: int) -> list[int]:
    probed = probe.layers if probe else choose_layers(None, depth)
    if settings.layers is None:
        return [layer for layer in probed if layer] or probed
    layers = sorted(set(choose_layers(settings.layers, depth)))
    if probe and (unread := set(layers) - set(probed)):
        raise ComposeError(f"the probe has read layers {probed}, not {min(unread)}. Choose among them, or extract it.")
    return layers


def _edits(settings: EditSettings, patches: Sequence[str], layers: list[int], depth: int) -> list[Edit]:
    controls = range(1, settings.controls + 1)
    strengths = sorted({sign * float(strength) + 0.0 for strength in settings.strengths for sign in (1, -1)})
    edits = [Edit("unedited", depth, read=tuple(sorted({*layers, depth})))]
    for layer in layers:
        later = [other for other in edits[0].read if other >= layer]
        # The erased layer, the last, and a few between: with every layer, the stored states would grow as its square.
        reads = tuple(later[place] for place in np.unique(np.linspace(0, len(later) - 1, _MOST_READS).astype(int)))
        for strength in strengths if settings.steer else ():
            edits += [Edit(f"steer_{kind}", layer, strength) for kind in settings.steer]
            edits += [Edit("steer_random", layer, strength, control) for control in controls]
        for site in settings.erase:
            edits.append(Edit(f"erase_{site}", layer, read=reads))
            edits += [Edit(f"erase_{site}", layer, control=control) for control in controls]
        edits += [Edit(f"patch_{kind}", layer, control=control) for kind in patches for control in (0, 1)]
    return list(dict.fromkeys(edits))


def _facts(chunk: list[Case]) -> str:
    return fingerprint(
        [
            case.row,
            [(span.tokens, span.start) for span in case.item.spans],
            str((case.item.probed, case.filled, case.word)),
            case.donors,
            *([] if (case.fold, case.contrast) == (0, (0, 1)) else [case.fold, case.contrast]),  # defaults name nothing
        ]
        for case in chunk
    )
