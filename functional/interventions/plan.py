"""Every edit of every item, in chunks that are each named by all that shapes their values."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import product
from pathlib import Path

import numpy as np

from compose.engine.backbone import choose_layers
from compose.engine.edit.trials import Donor, Trial
from compose.errors import ComposeError
from compose.job import Job
from compose.storage import fingerprint
from compose.tasks import ProbeTexts
from functional.interventions.cases import Case, locate, sample, with_donors
from functional.interventions.probe import FittedProbe
from functional.interventions.settings import EditSettings

FOLDER = "interventions"

_MOST_DRAWS = 1024
_MOST_READS = 4


@dataclass(frozen=True)
class Edit:
    """One change to one layer's states, which is made to every item."""

    method: str
    """`unedited`, or `steer`, `erase` or `patch` with its kind, as in `erase_item`. `steer_random` is a control."""
    layer: int
    strength: float = 0.0
    control: int = 0
    """0 for the edit itself; otherwise which of its controls this is."""
    read: tuple[int, ...] = ()
    """The layers at which a fresh probe reads the outcome."""


@dataclass(frozen=True)
class EditChunk:
    """Some items with their edits, and the file that holds the outcomes."""

    path: Path
    cases: list[Case]
    edits: list[Edit]
    first: int
    """How many cases come before it. Each has random directions of its own, which are dealt in turn."""

    def trials(self) -> Iterator[tuple[Edit, Trial]]:
        """Yield each edit of each item with its trial, which has its donor but no change along a direction yet."""
        for (index, case), edit in product(enumerate(self.cases), self.edits):
            at, donor = case.item.probed if edit.method != "erase_item" else case.filled, None
            if edit.method == "unedited":
                at = case.item.last
            elif edit.method.startswith("patch"):
                if not case.donors:
                    continue
                giver = case.donors[edit.control]
                at, given = (c.word if edit.method == "patch_word" else c.item.last for c in (case, self.cases[giver]))
                assert at and given
                length = min(len(at), len(given))  # words that differ in length are aligned at their ends
                at, donor = at[-length:], Donor(giver, given[-length:])
            assert at
            yield edit, Trial(index, edit.layer, at, donor, edit.read)


@dataclass(frozen=True)
class EditPlan:
    """All the work of one job's interventions."""

    layers: list[int]
    depth: int
    controls: int
    draws: int
    """Random directions at each layer."""
    directions: Path
    training: list[list[Case]]
    """The items whose own tokens fit the `item` eraser."""
    parts: list[EditChunk]

    @classmethod
    def of(cls, job: Job, settings: EditSettings, texts: ProbeTexts, probe: FittedProbe | None) -> "EditPlan":
        """Plan the job's edits. Without a `probe`, the plan serves only to estimate the work."""
        task, depth = job.task, job.model.checkpoint.n_layers
        layers = _layers(settings, probe, depth)
        word, patches = settings.word_of(task), settings.patches(task)

        def cases(split: str, limit: int, paired: bool = False) -> list[list[Case]]:
            rows, patched = sample(job, texts, split, limit, paired), word if paired and "word" in patches else None
            return locate(job, texts, split, rows, "item" in settings.erase, patched)

        test = cases("test", settings.test_items, bool(patches))
        test = with_donors(task, test) if patches else test
        validation = cases("validation", settings.train_items) if settings.erase else []
        training = cases("train", settings.train_items) if "item" in settings.erase else []
        draws = min(_MOST_DRAWS, settings.controls * sum(map(len, test)))
        fitted = [probe and probe.identity, layers, draws, task.seed, [_facts(chunk) for chunk in training]]
        folder = job.stage_folder(FOLDER) / "parts"
        directions = folder / f"directions-{fingerprint(fitted)}.safetensors"
        edits = _edits(settings, patches, layers, depth)
        parts: list[EditChunk] = []
        for chunks, applied in ((test, edits), (validation, [edit for edit in edits if edit.read])):
            for chunk in chunks:
                first = sum(len(part.cases) for part in parts)
                name = fingerprint([directions.name, first, _facts(chunk), list(map(astuple, applied))])
                parts.append(EditChunk(folder / f"{name}.safetensors", chunk, applied, first))
        return cls(layers, depth, settings.controls, draws, directions, training, parts)

    @property
    def missing(self) -> list[EditChunk]:
        """The chunks that are still to be written."""
        return [part for part in self.parts if not part.path.is_file()]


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
        ]
        for case in chunk
    )
