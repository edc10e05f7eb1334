"""The stages of one model on one task, run in order: with their cache's place, its pruning, and the control."""

from contextlib import suppress
from typing import Literal

from compose.errors import ComposeError, notice, stop_if_asked
from compose.job import Job, Stage
from compose.job.pipeline import Steps, pipeline
from compose.job.processes import on_first
from compose.results.stage_files import MARKER, tables_lock
from compose.results.table import read_results
from compose.study.caches import ACTIVATIONS, ANSWER_STATES, answer_caches, link_to_scratch
from compose.study.config import Study
from compose.verdicts import needs_control


def runnable(steps: Steps, quiet: bool = False) -> Steps:
    """Leave out the stages that ask for scores, if the model has no head to give them. There may be none left."""
    job = steps[0][0]
    if job.model.kind.can_score:
        return steps
    # Each is tried alone, as a pass also scores what the later stages ask for.
    asking = on_first(lambda: [own.key for own, stage in steps if _scores(job.for_stage(own.key, own.alias), stage)])
    for key in () if quiet else asking:
        notice(f"{job.subject}: {key} is skipped, because {job.model.kind.description} gives no scores.")
    return pipeline(job, [(own.key, own.alias, stage) for own, stage in steps if own.key not in asking])


def _scores(job: Job, stage: Stage) -> bool:
    from compose.engine.kinds.headless import NoHeadError

    with suppress(ComposeError, NotImplementedError):  # any other fault shows when the stage is checked
        try:
            stage.cost(job)
        except NoHeadError:
            return True
    return False


def due_on_control(steps: Steps, demanded: bool) -> list[str]:
    """List the keys of the stages that the untrained control needs.

    The probe and the error probe each get the control if their verdict rests on it, or to keep it current.
    """
    job = steps[0][0]
    control = job.subject.under(random_weights=1).folder(job.out)
    probed = [stage.control_for for _, stage in steps if stage.fits_probes]
    kept = [name for name in probed if any(control.glob(f"{name}*/{MARKER}"))]
    due = ("probes", "errors") if demanded else [*kept, *_waiting(steps)]
    return [job.key for job, stage in steps if stage.control_for in due]


def pruned_for_control(steps: Steps) -> list[str]:
    """List the model's own caches that are pruned, though a verdict waits to compare them with the control's."""
    from compose.activations.pruning import is_pruned

    folder, waiting = steps[0][0].folder, _waiting(steps)
    caches = [folder / ACTIVATIONS] * ("probes" in waiting) + answer_caches(folder) * ("errors" in waiting)
    return [str(cache) for cache in caches if is_pruned(cache)]


def _waiting(steps: Steps) -> list[Literal["probes", "errors"]]:
    job, probed = steps[0][0], [stage.control_for for _, stage in steps if stage.fits_probes]
    with tables_lock(job.out):
        return [name for name in probed if name and needs_control(job.folder, name)]


def run_control(study: Study, steps: Steps, demanded: bool) -> None:
    """Run the control. Unless it was `demanded`, its states of the labels are not kept: they would fill the disk."""
    if steps:
        folder = steps[0][0].folder
        was_kept = any(folder.glob(f"{ACTIVATIONS}/shard-*.h5")) and any(folder.glob(f"probes*/{MARKER}"))
        run_task(study, steps)
        if study.prune or not (demanded or was_kept):
            prune_probed(steps)


def prune_probed(steps: Steps) -> None:
    """Delete a task's hidden states. A cache that no probe has read is what the user asked for, and stays."""
    from compose.activations import prune

    if any(stage.fits_probes and stage.control_for == "probes" for _, stage in steps):
        prune(steps[0][0].folder / ACTIVATIONS)


def run_task(study: Study, steps: Steps, remaining: Steps | None = None) -> None:
    """Run the stages of one model on one task.

    If some are given as `remaining`, the others run only to fill a pruned cache again.
    """
    from compose.activations import Pruned, unprune

    job = steps[0][0]
    for path in [] if remaining else read_results(job.folder, "*")[1]:
        notice(f"{path} is damaged or missing. If its stage is part of this study, it runs again.")
    filled = [cache for own, stage in steps if (cache := stage.states_folder(own))]
    if study.scratch:
        for cache in filled:
            link_to_scratch(cache, study.out, study.scratch)
    while True:
        try:
            _run_stages(remaining or steps)
            break
        except Pruned as needed:  # a stage or a setting is new since the cache was pruned
            cache = needed.folder.resolve()
            if (folder := next((one for one in filled if cache.is_relative_to(one.resolve())), None)) is None:
                raise
            filled.remove(folder)
            remaining = None
            for pruned in answer_caches(job.folder) if folder.name == ANSWER_STATES else [folder]:
                unprune(pruned)


def _run_stages(steps: Steps) -> None:
    from compose.job.recipe import write_recipe

    for job, stage in steps:
        stop_if_asked()
        stage.run(job)
        steps[0][0].store_notes()  # by one job, so that they are worked out once
        if not job.subject.setting.random_weights:
            write_recipe(job, job.stage_folder(stage.folder or job.key))
