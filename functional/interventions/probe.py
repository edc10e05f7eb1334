"""The probe that the directions come from, and the tasks that can have no interventions."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from compose.activations import Activations, Manifest
from compose.activations.saved_probes import SavedProbes
from compose.errors import ComposeError
from compose.job import Job
from compose.results import StageResult
from compose.storage import fingerprint
from compose.targets import Quantity
from compose.tasks import ProbeTexts
from compose.tasks.splits import count_folds, rows_in
from functional.interventions.cases import has_two_classes
from functional.interventions.settings import EditSettings, rates_options


def obstacle(job: Job, settings: EditSettings) -> str | None:
    """Say why the job can have no interventions, or return None if it can."""
    task, spec = job.task, job.task.spec
    if not job.model.kind.can_be_edited:
        return f"the model is {job.model.kind.description}, and only a causal one's states can be edited"
    if job.pooling.site or spec.span or spec.messages:
        return "they edit a block's output in a prompt, and its probe reads a span, a conversation or a site"
    if isinstance(task.target, Quantity):
        return "its label is a number, and they need classes to steer between"
    if spec.trains_probe and not task.is_probed:
        return "its answers are written freely, and they need classes to steer between"
    if not spec.trains_probe:
        return "it has no linear probe"
    is_judged = rates_options(task)
    if not (is_judged or spec.prompts):
        return "it has no prompt template, so the model gives no answer that an edit could change"
    if job.chat and not (is_judged and spec.probe_text is not None) and not spec.prompts[0].is_whole_turn:
        return "its first prompt template cannot be split into a turn and a reply"
    choices = settings.judgement_choices if is_judged else list(spec.prompts[0].choices.values())
    if job.encoder.scores_ends(["Answer:"], [choices]):
        return "one of its choices begins another, so their margin could never change sign"
    labels, folds = task.items["label"].to_numpy(), range(count_folds(task.items))
    used = [rows_in(task.items, "test"), *(rows_in(task.items, "train", fold) for fold in folds)]
    used += [rows_in(task.items, "validation", fold) for fold in folds if settings.erase]
    if not all(len(rows) >= 2 if is_judged else has_two_classes(labels[rows]) for rows in used):
        return "it is too small: each split or fold needs two items of each of two classes"
    if not (settings.steer or settings.erase or settings.patches(task)):
        return "only patching is asked for, and it lacks `pairs` or `words`"
    return None


@dataclass(frozen=True)
class FittedProbe:
    """A job's linear probe, as hyperplanes among each layer's raw states."""

    cache: Activations
    """The states that it was fitted on. Their shards may have been pruned."""
    layers: list[int]
    normals: dict[int, Tensor]
    """By layer, [folds, classes, width]: a class's logit, less the first's, is this times a state plus an offset."""
    offsets: dict[int, Tensor]
    identity: str
    """A hash of all that shapes the directions, which the probe stage's baselines and controls do not."""
    result: StageResult

    @classmethod
    def of(cls, job: Job, texts: ProbeTexts) -> "FittedProbe":
        """Load the probe, and refuse it unless it has read the job's `texts`."""
        folder = job.folder / "activations"
        manifest, result = Manifest.read(folder), StageResult.read(job.folder / "probes")
        if manifest is None or result is None:
            raise ComposeError(
                f"{job.out} has no linear probe of {job.subject}. Run `python -m extract` and `python -m probes fit` "
                "first, with the same model, task, chat setting and pooling; or keep those stages in the study."
            )
        expected = job.model_inputs | {"text": fingerprint(texts.texts), "pooling": texts.pooling.identity}
        other = [key for key, value in expected.items() if manifest.inputs.get(key) != value]
        cache = Activations.open(folder, whole=False)
        columns = ["split", "label", "cv_fold"]
        cached, current = (items.filter(columns).to_numpy().tolist() for items in (cache.items, texts.items))
        if not other and (cached != current or result.inputs.get("activations") != cache.identity):
            other = ["labels or splits"]
        if other:
            raise ComposeError(
                f"the probe of {job.subject} was fitted with other {' and '.join(other)}, so its directions do not "
                "apply. Give the dtype, limit and seed that it was extracted with, or extract and fit it again."
            )
        folds = SavedProbes.read(result.folder).folds
        layers, stacked = list(folds[0].by_layer), [fold.stacked() for fold in folds]
        weight, bias, mean, inverse_std = (
            torch.stack([probe[name] for probe in stacked], dim=1) for name in ("weight", "bias", "mean", "inverse_std")
        )
        # The weights apply to standardised states, and edits to raw ones.
        normals = (weight - weight[:, :, :1]) * inverse_std[:, :, None]
        offsets = bias - bias[:, :, :1] - (normals * mean[:, :, None]).sum(dim=3)
        digest = hashlib.sha256(normals[:, :, 1:].numpy().tobytes() + offsets[:, :, 1:].numpy().tobytes()).hexdigest()
        identity = fingerprint([manifest.fingerprint, digest, current])
        by_layer = dict(zip(layers, normals, strict=True)), dict(zip(layers, offsets, strict=True))
        return cls(cache, layers, *by_layer, identity, result)
