"""Interventions as a stage: fit the directions, run the edits that are still missing, and score them all."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from compose.engine.edit.editor import count_tokens
from compose.errors import ComposeError, notice
from compose.job import Cost, Job
from compose.loops.chunks import run_chunks
from compose.loops.trainer import progress_bar
from compose.results import StageResult
from compose.results.agreement import resting_on
from compose.storage import fingerprint, write_lock
from compose.tasks import ProbeTexts, probe_texts
from compose.tracking.logger import log_scores, tracked
from compose.verdicts.use import Scope
from functional.interventions import outcomes
from functional.interventions.chunks import EditChunk
from functional.interventions.fitting import fit_directions
from functional.interventions.module import EditModule
from functional.interventions.plan import FOLDER, EditPlan
from functional.interventions.probe import FittedProbe, obstacle
from functional.interventions.scores import intervention_scores
from functional.interventions.settings import EditSettings
from functional.scorer import with_alias

_BYTES_PER_CLASS = 8
_NO_PAIRS = "it has no `pairs`"


@dataclass(frozen=True)
class Intervene(EditSettings):
    """The stage that steers along the probe's direction, erases the label, and patches minimal pairs."""

    folder = FOLDER

    def run(self, job: Job, trainer_options: Mapping[str, Any] | None = None) -> None:
        """Bring the job's interventions up to date."""
        if reason := obstacle(job, self):
            if job.task.spec.trains_probe:
                notice(f"{job.subject}: no interventions, because {reason}.")
            return
        probe = FittedProbe.of(job, texts := _texts(job))
        plan, folder = EditPlan.of(job, self, texts, probe), job.stage_folder(FOLDER)
        edits = fingerprint([[part.path.name for part in plan.parts], texts.items.to_numpy().tolist()])
        inputs = job.model_inputs | {"test items": job.subject.test_items, "prompt": texts.prompt, "edits": edits}
        # With "states" and "rests_on", the result goes when its cache or its probe is replaced.
        inputs["states"] = probe.cache.manifest.inputs
        inputs |= resting_on(folder, probe.result)
        if plan.asked.scope != Scope():
            inputs["scope"] = asdict(plan.asked.scope)
        with write_lock(folder):
            job.refuse_to_replace(old := StageResult.read(folder))
            if old is not None and (old.inputs, old.subject) == (inputs, job.subject):
                return
            if (
                self.patch
                and not plan.asked.scope.judges_options
                and not any(case.donors for part in plan.parts for case in part.cases)
            ):
                unpaired = "no two of its sampled rows with different labels pair up"
                notice(f"{job.subject}: no patching, because {unpaired if job.task.spec.pairs else _NO_PAIRS}.")
            if missing := plan.missing:
                fit_directions(job, plan, probe)
                job.backbone()  # a model that cannot be loaded leaves no W&B run behind
            config = asdict(self) | {"layers": plan.layers, "pooling": str(job.pooling)} | job.config
            with tracked(job.wandb, job.out, job.subject, folder.name, config) as logger:
                if missing:
                    total, left = (sum(len(part.cases) for part in parts) for parts in (plan.parts, missing))
                    with progress_bar(f"{job.subject}: {folder.name}", total, total - left) as bar:
                        run_chunks(job, EditModule(plan, probe), missing, bar.update, logger, trainer_options)
                margins, readings = outcomes.margins(plan), outcomes.readings(plan, probe)
                scores = with_alias(intervention_scores(margins, readings, plan.asked.prompt, plan.depth), job.alias)
                StageResult(folder, job.subject, inputs, scores).write(margins, config, readings=readings)
                log_scores(logger, job.subject, scores, margins)

    def cost(self, job: Job) -> Cost:
        """Check the job, and count the tokens and bytes of the edits that are still missing."""
        if obstacle(job, self):
            return Cost()
        job.refuse_to_replace(StageResult.read(job.stage_folder(FOLDER)))
        texts, probe = _texts(job), None
        with suppress(ComposeError):  # the stages before this one may have yet to make the probe
            probe = FittedProbe.of(job, texts)
        plan, checkpoint = EditPlan.of(job, self, texts, probe), job.model.checkpoint
        cost, vector = Cost(), 4 * checkpoint.width
        drawn = plan.draws * (len(plan.asked.classes) - 1) * len(plan.layers) * (2 if plan.erases_items else 1)
        for fold in plan.folds if plan.missing else ():
            if not fold.directions.is_file():
                tokens = sum(count_tokens(checkpoint.config, [c.item for c in chunk], []) for chunk in fold.training)
                cost += Cost(tokens, vector * drawn)
        for part in plan.missing:
            items, groups = [case.item for case in part.cases], [group.trials for group in part.groups()]
            size = _BYTES_PER_CLASS * len(plan.asked.classes) * len(part.n_read) + vector * int(part.n_read.sum())
            cost += Cost(count_tokens(checkpoint.config, items, groups), size)
        return cost

    def chunks(self, job: Job) -> tuple[EditModule, list[EditChunk]]:
        """Return the module and the unwritten chunks, for a process that takes a share of them."""
        probe = FittedProbe.of(job, texts := _texts(job))
        plan = EditPlan.of(job, self, texts, probe)
        return EditModule(plan, probe), plan.missing


def _texts(job: Job) -> ProbeTexts:
    texts = probe_texts(job.task, job.pooling)
    assert texts is not None
    return texts
