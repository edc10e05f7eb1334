"""Interventions as a stage: fit the directions, run the edits that are still missing, and score them all."""

from collections.abc import Iterator, Mapping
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
from compose.storage import fingerprint, refuse_other_inputs, write_lock
from compose.tasks import ProbeTexts, probe_texts
from compose.tracking.logger import log_scores, tracked
from functional.interventions import outcomes
from functional.interventions.directions import Moments, fit_geometries, save_geometries
from functional.interventions.module import Intervener
from functional.interventions.plan import FOLDER, Plan
from functional.interventions.scores import intervention_scores
from functional.interventions.settings import Settings
from functional.interventions.source import Source, obstacle

_BYTES_PER_TRIAL = 16


@dataclass(frozen=True)
class Intervene(Settings):
    """Steers along the probe's direction, erases the label, and patches minimal pairs."""

    def run(self, job: Job) -> None:
        self.check()
        if (reason := obstacle(job, self)) is None:
            intervene(job, self)
        elif job.task.spec.trains_probe:
            notice(f"{job.subject}: no interventions, because {reason}.")

    def cost(self, job: Job) -> Cost:
        self.check()
        if obstacle(job, self):
            return Cost()
        _previous(job)
        texts = _texts(job)
        try:
            source = Source.of(job, texts)
        except ComposeError:  # the stages before this one have yet to make the probe
            source = None
        plan, checkpoint = Plan.of(job, self, texts, source), job.model.checkpoint
        cost, vector = Cost(), 4 * checkpoint.width
        if plan.missing and not plan.directions.is_file():
            tokens = sum(count_tokens(checkpoint.config, [c.item for c in chunk], []) for chunk in plan.training)
            cost += Cost(tokens, vector * plan.draws * len(plan.layers) * (2 if plan.training else 1))
        for part in plan.missing:
            trials = [trial for _, trial in part.trials()]
            size = sum(_BYTES_PER_TRIAL + vector * len(trial.read) for trial in trials)
            cost += Cost(count_tokens(checkpoint.config, [case.item for case in part.cases], trials), size)
        return cost


def intervene(job: Job, settings: Settings, trainer_options: Mapping[str, Any] | None = None) -> None:
    """Bring the job's interventions up to date."""
    settings.check()
    if reason := obstacle(job, settings):
        raise ComposeError(f"{job.task.name} can have no interventions, because {reason}. Choose another task.")
    texts = _texts(job)
    source = Source.of(job, texts)
    plan, folder = Plan.of(job, settings, texts, source), job.folder / FOLDER
    parts = fingerprint([[part.path.name for part in plan.parts], texts.items.to_numpy().tolist()])
    # With "states" and "rests_on", the result goes when its cache or its probe is replaced.
    inputs = _fixed_inputs(job) | {"states": source.cache.manifest.inputs, "prompt": texts.prompt, "edits": parts}
    inputs["rests_on"] = {f"../{source.result.folder.name}": fingerprint([source.result.inputs])}
    with write_lock(folder):
        old = _previous(job)
        if old is not None and (old.inputs, old.subject) == (inputs, job.subject):
            return
        if settings.patch and not any(case.donors for part in plan.parts for case in part.cases):
            why = (
                "no two of its sampled rows with different labels pair up"
                if job.task.spec.pairs
                else "it has no `pairs`"
            )
            notice(f"{job.subject}: no patching, because {why}.")
        if missing := plan.missing:
            if not plan.directions.is_file():
                geometries = fit_geometries(_moments(job, plan, source), plan.draws, job.task.seed)
                save_geometries(plan.directions, geometries)
            job.model.backbone(job.chat)  # a model that cannot be loaded leaves no W&B run behind
        config = asdict(settings) | {"layers": plan.layers, "pooling": str(job.pooling)} | job.config
        with tracked(job.wandb, job.out, job.subject, FOLDER, config) as logger:
            if missing:
                total, left = (sum(len(part.cases) for part in own) for own in (plan.parts, missing))
                with progress_bar(f"{job.subject}: interventions", total, total - left) as bar:
                    module = Intervener(plan.directions, source.normals, plan.controls)
                    run_chunks(job, module, missing, bar.update, logger, trainer_options)
                if plan.missing:
                    raise ComposeError("the --trainer options left some items unedited. To edit fewer, use test_items.")
            margins, readings = outcomes.margins(job.task, plan), outcomes.readings(job.task, plan, source)
            scores = intervention_scores(margins, readings, texts.prompt, plan.depth)
            StageResult(folder, job.subject, inputs, scores).write(margins, config, readings=readings)
            log_scores(logger, job.subject, scores, margins)


def _moments(job: Job, plan: Plan, source: Source) -> Iterator[tuple[tuple[str, int], Moments]]:
    """Of the cached training states, a layer at a time; then of the training items' own tokens."""
    cache, items = source.cache, job.task.items
    cache.check_whole()
    labels = torch.tensor(items["label"].to_numpy())
    training_labels = labels[torch.tensor((items["split"] == "train").to_numpy())]
    for layer in plan.layers:
        yield ("probed", layer), Moments(cache.width).add(cache.layer(layer, "train"), training_labels)
    if not plan.training:
        return
    sites = (
        ["before"] if job.pooling.method == "last" else ["before", "last"]
    )  # or else the cache has served for the last
    moments = {(site, layer): Moments(cache.width) for site in sites for layer in plan.layers}
    editor = Editor.of(job.model.backbone(job.chat))
    with progress_bar(f"{job.subject}: fit erasers", sum(map(len, plan.training))) as bar:
        for chunk in plan.training:
            spans = [Span(case.item.sequences[0][: case.own.stop], case.own.start) for case in chunk if case.own]
            states = torch.cat(editor.token_states(spans, plan.layers))
            own = labels[[case.row for case in chunk]].repeat_interleave(torch.tensor([len(span) for span in spans]))
            is_last = torch.tensor([place == len(span) - 1 for span in spans for place in range(len(span))])
            for (site, layer), one in moments.items():
                rows = is_last if site == "last" else ~is_last
                one.add(states[rows, plan.layers.index(layer)], own[rows])
            bar.update(len(chunk))
    yield from moments.items()


def _texts(job: Job) -> ProbeTexts:
    texts = probe_texts(job.task, job.pooling)
    assert texts is not None
    return texts


def _fixed_inputs(job: Job) -> dict[str, Any]:
    """What may not change under a finished result unless the user says so."""
    return job.model_inputs | {"test items": job.subject.test_items}


def _previous(job: Job) -> StageResult | None:
    old = StageResult.read(job.folder / FOLDER)
    if old is not None and not job.overwrite:
        fixed = _fixed_inputs(job)
        refuse_other_inputs(old.folder, {key: old.inputs.get(key) for key in fixed}, fixed)
    return old
