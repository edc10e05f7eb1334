"""Interventions as a stage: fit the directions, run the edits that are still missing, and score them all."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from lightning.pytorch.loggers import Logger

from compose.engine.backbone import Backbone
from compose.engine.edit.editor import count_tokens
from compose.engine.steps import Progress
from compose.errors import ComposeError, notice
from compose.job import Cost, Job, JobWork, Outcome, Stage
from compose.results.agreement import resting_on
from compose.storage import fingerprint, is_stored
from compose.tasks import ProbeTexts, probe_texts
from compose.verdicts.use import Scope
from functional.interventions import outcomes
from functional.interventions.chunks import EditChunk
from functional.interventions.editing import ChunkEditor
from functional.interventions.fitting import fit_directions
from functional.interventions.plan import FOLDER, EditPlan
from functional.interventions.probe import FittedProbe, obstacle
from functional.interventions.scores import intervention_scores
from functional.interventions.settings import EditSettings

_BYTES_PER_CLASS = 8
_NO_PAIRS = "it has no `pairs`"


@dataclass(frozen=True)
class Intervene(EditSettings, Stage):
    """The stage that steers along the probe's direction, erases the label, and patches minimal pairs."""

    folder = FOLDER

    def work(self, job: Job) -> list["Editing"]:
        return [] if obstacle(job, self) else [Editing(job, self)]

    def omissions(self, job: Job) -> Iterator[str]:
        if job.task.spec.trains_probe and (reason := obstacle(job, self)):
            yield f"no interventions, because {reason}"

    def cost(self, job: Job) -> Cost:
        """Check the job, and count the tokens and bytes of the edits that are still missing."""
        if obstacle(job, self):
            return Cost()
        texts, probe = _texts(job), None
        with suppress(ComposeError):  # the stages before this one may have yet to make the probe
            probe = FittedProbe.of(job, texts)
        plan, checkpoint = EditPlan.of(job, self, texts, probe), job.model.checkpoint
        cost, vector = Cost(), 4 * checkpoint.width
        drawn = plan.draws * (len(plan.asked.classes) - 1) * len(plan.layers) * (2 if plan.erases_items else 1)
        for fold in plan.folds if plan.missing else ():
            if not is_stored(fold.directions):
                tokens = sum(count_tokens(checkpoint.config, [c.item for c in chunk], []) for chunk in fold.training)
                cost += Cost(tokens, vector * drawn)
        for part in plan.missing:
            items, groups = [case.item for case in part.cases], [group.trials for group in part.groups()]
            size = _BYTES_PER_CLASS * len(plan.asked.classes) * len(part.n_read) + vector * int(part.n_read.sum())
            cost += Cost(count_tokens(checkpoint.config, items, groups), size)
        return cost


class Editing(JobWork[EditChunk]):
    """The edits of one job, along the directions of its probe."""

    def __init__(self, job: Job, settings: EditSettings) -> None:
        super().__init__(job, FOLDER)
        self.settings, self.texts = settings, _texts(job)
        self.probe = FittedProbe.of(job, self.texts)
        self.plan = EditPlan.of(job, settings, self.texts, self.probe)
        self._editor: ChunkEditor | None = None

    @cached_property
    def inputs(self) -> dict[str, Any]:
        plan, texts = self.plan, self.texts
        edits = fingerprint([[part.path.name for part in plan.parts], texts.items.to_numpy().tolist()])
        inputs = self.job.model_inputs | {"test items": self.subject.test_items, "prompt": texts.prompt, "edits": edits}
        # With "states" and "rests_on", the result goes when its cache or its probe is replaced.
        inputs |= {"states": self.probe.cache.manifest.inputs} | resting_on(self.folder, self.probe.result)
        return inputs | ({"scope": asdict(plan.asked.scope)} if plan.asked.scope != Scope() else {})

    @property
    def config(self) -> dict[str, Any]:
        return asdict(self.settings) | {"layers": self.plan.layers, "pooling": str(self.job.pooling)} | self.job.config

    def missing(self) -> list[EditChunk]:
        return self.plan.missing

    def prepare(self) -> None:
        plan = self.plan
        has_pairs = plan.asked.scope.judges_options or any(case.donors for part in plan.parts for case in part.cases)
        if self.settings.patch and not has_pairs:
            unpaired = "no two of its sampled rows with different labels pair up"
            notice(f"{self.subject}: no patching, because {unpaired if self.job.task.spec.pairs else _NO_PAIRS}.")
        if plan.missing:
            fit_directions(self.job, plan, self.probe)

    def compute(self, chunk: EditChunk, backbone: Backbone, progress: Progress) -> None:
        self._editor = self._editor or ChunkEditor(self.plan, self.probe, backbone)
        self._editor.run(chunk, progress)

    def assemble(self, logger: Logger | None) -> Outcome:
        plan = self.plan
        margins, readings = outcomes.margins(plan), outcomes.readings(plan, self.probe)
        scores = intervention_scores(margins, readings, plan.asked.prompt, plan.depth)
        return Outcome(scores, margins, {"readings": readings})


def _texts(job: Job) -> ProbeTexts:
    texts = probe_texts(job.task, job.pooling)
    assert texts is not None
    return texts
