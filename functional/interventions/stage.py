"""Interventions as a stage: fit the directions, run the edits that are still missing, and score them all."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import torch

from compose.engine.edit.editor import Editor, count_tokens
from compose.engine.steps import Span
from compose.errors import ComposeError, notice
from compose.job import Cost, Job
from compose.loops.chunks import run_chunks
from compose.loops.trainer import progress_bar
from compose.results import StageResult
from compose.results.agreement import resting_on
from compose.storage import fingerprint, write_lock
from compose.tasks import ProbeTexts, probe_texts
from compose.tracking.logger import log_scores, tracked
from functional.interventions import outcomes
from functional.interventions.directions import Moments, save_geometries
from functional.interventions.module import EditModule
from functional.interventions.plan import FOLDER, EditChunk, EditPlan
from functional.interventions.probe import FittedProbe, obstacle
from functional.interventions.scores import intervention_scores
from functional.interventions.settings import EditSettings
from functional.scorer import with_alias

_BYTES_PER_TRIAL = 16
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
        with write_lock(folder):
            job.refuse_to_replace(old := StageResult.read(folder))
            if old is not None and (old.inputs, old.subject) == (inputs, job.subject):
                return
            if self.patch and not any(case.donors for part in plan.parts for case in part.cases):
                unpaired = "no two of its sampled rows with different labels pair up"
                notice(f"{job.subject}: no patching, because {unpaired if job.task.spec.pairs else _NO_PAIRS}.")
            if missing := plan.missing:
                if not plan.directions.is_file():
                    save_geometries(plan.directions, _moments(job, plan, probe), plan.draws, job.task.seed)
                job.backbone()  # a model that cannot be loaded leaves no W&B run behind
            config = asdict(self) | {"layers": plan.layers, "pooling": str(job.pooling)} | job.config
            with tracked(job.wandb, job.out, job.subject, folder.name, config) as logger:
                if missing:
                    total, left = (sum(len(part.cases) for part in parts) for parts in (plan.parts, missing))
                    with progress_bar(f"{job.subject}: {folder.name}", total, total - left) as bar:
                        run_chunks(job, EditModule(plan, probe), missing, bar.update, logger, trainer_options)
                margins, readings = outcomes.margins(job.task, plan), outcomes.readings(job.task, plan, probe)
                scores = with_alias(intervention_scores(margins, readings, texts.prompt, plan.depth), job.alias)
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
        if plan.missing and not plan.directions.is_file():
            tokens = sum(count_tokens(checkpoint.config, [c.item for c in chunk], []) for chunk in plan.training)
            cost += Cost(tokens, vector * plan.draws * len(plan.layers) * (2 if plan.training else 1))
        for part in plan.missing:
            trials = [trial for _, trial in part.trials()]
            size = sum(_BYTES_PER_TRIAL + vector * len(trial.read) for trial in trials)
            cost += Cost(count_tokens(checkpoint.config, [case.item for case in part.cases], trials), size)
        return cost

    def chunks(self, job: Job) -> tuple[EditModule, list[EditChunk]]:
        """Return the module and the unwritten chunks, for a process that takes a share of them."""
        probe = FittedProbe.of(job, texts := _texts(job))
        plan = EditPlan.of(job, self, texts, probe)
        return EditModule(plan, probe), plan.missing


def _moments(job: Job, plan: EditPlan, probe: FittedProbe) -> Iterator[tuple[tuple[str, int], Moments]]:
    """The moments of the cached training states, a layer at a time, and then of the training items' tokens."""
    cache, items = probe.cache, job.task.items
    cache.check_whole()
    labels = torch.tensor(items["label"].to_numpy())
    training_labels = labels[torch.tensor((items["split"] == "train").to_numpy())]
    for layer in plan.layers:
        yield ("probed", layer), Moments(cache.width).add(cache.layer(layer, "train"), training_labels)
    if not plan.training:
        return
    sites = ["before"] if job.pooling.method == "last" else ["before", "last"]  # the cache may hold the last
    moments = {(site, layer): Moments(cache.width) for site in sites for layer in plan.layers}
    editor = Editor.of(job.backbone())
    with progress_bar(f"{job.subject}: fit erasers", sum(map(len, plan.training))) as bar:
        for chunk in plan.training:
            spans = [Span(c.item.sequences[0][: c.filled.stop], c.filled.start) for c in chunk if c.filled]
            states = torch.cat(editor.token_states(spans, plan.layers))
            gold = labels[[case.row for case in chunk]].repeat_interleave(torch.tensor([len(span) for span in spans]))
            is_last = torch.tensor([place == len(span) - 1 for span in spans for place in range(len(span))])
            for (site, layer), one in moments.items():
                rows = is_last if site == "last" else ~is_last
                one.add(states[rows, plan.layers.index(layer)], gold[rows])
            bar.update(len(chunk))
    yield from moments.items()


def _texts(job: Job) -> ProbeTexts:
    texts = probe_texts(job.task, job.pooling)
    assert texts is not None
    return texts
