"""The probe that the directions come from, which must have read what the model is now asked."""

import hashlib
from dataclasses import dataclass

from torch import Tensor

from compose.activations import Activations, Manifest
from compose.activations.saved_probes import SavedProbes
from compose.errors import ComposeError
from compose.job import Job
from compose.results import StageResult
from compose.storage import fingerprint
from compose.tasks import ProbeTexts
from functional.interventions.settings import EditSettings


def obstacle(job: Job, settings: EditSettings) -> str | None:
    """Say why the job can have no interventions, or return None if it can."""
    task, spec = job.task, job.task.spec
    if not job.model.kind.can_be_edited:
        return f"the model is {job.model.kind.description}, and only a causal one's states can be edited"
    if not spec.trains_probe:
        return "it has no linear probe"
    if task.kind.predicts_number:
        return "its label is a number, and they need two classes and a question"
    if not task.kind.has_fixed_classes:
        return "its candidates come from the row, so no one direction stands for a label"
    if len(task.classes) != 2:
        return f"it has {len(task.classes)} classes, and they need two"
    if "cv_fold" in task.items:
        return "it is cross-validated, so every item has trained some probe. They need training and test splits"
    if spec.probe_text is not None:
        return "its probe reads `probe_text`, and not the question that the model answers"
    if job.chat and not spec.prompts[0].is_whole_turn:
        return "its first prompt template cannot be split into a turn and a reply"
    if job.encoder.scores_ends(["Answer:"], [list(spec.prompts[0].choices.values())]):
        return "one of its choices begins the other, so their margin could never change sign"
    if not (settings.steer or settings.erase or settings.patches(task)):
        return "only patching is asked for, and it lacks `pairs` or `words`"
    return None


@dataclass(frozen=True)
class FittedProbe:
    """A job's linear probe, as a hyperplane among each layer's raw states."""

    cache: Activations
    """The states that it was fitted on. Their shards may have been pruned."""
    layers: list[int]
    normals: dict[int, Tensor]
    """By layer, [width]: the probe's logit of the second class is this times a raw state, plus a constant."""
    offsets: dict[int, float]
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
        cached, current = (items[["split", "label"]].to_numpy().tolist() for items in (cache.items, texts.items))
        if not other and (cached != current or result.inputs.get("activations") != cache.identity):
            other = ["labels or splits"]
        if other:
            raise ComposeError(
                f"the probe of {job.subject} was fitted with other {' and '.join(other)}, so its directions do not "
                "apply. Give the dtype, limit and seed that it was extracted with, or extract and fit it again."
            )
        (saved,) = SavedProbes.read(result.folder).folds  # a cross-validated task has no interventions
        probe, layers = saved.stacked(), list(saved.by_layer)
        # The weights apply to standardised states, and edits to raw ones.
        normals = (probe["weight"][:, 1] - probe["weight"][:, 0]) * probe["inverse_std"]
        offsets = probe["bias"][:, 1] - probe["bias"][:, 0] - (normals * probe["mean"]).sum(dim=1)
        digest = hashlib.sha256(normals.numpy().tobytes() + offsets.numpy().tobytes()).hexdigest()
        identity = fingerprint([manifest.fingerprint, digest, current])
        by_layer = dict(zip(layers, normals, strict=True)), dict(zip(layers, offsets.tolist(), strict=True))
        return cls(cache, layers, *by_layer, identity, result)
