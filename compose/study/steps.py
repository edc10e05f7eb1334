"""The stages of one model on one task, run in order: with their cache's place, its pruning, and the control."""

from pathlib import Path
from typing import Literal

from compose.errors import notice, stop_if_asked
from compose.job import Stage
from compose.results.stage_files import MARKER, tables_lock
from compose.results.table import read_results
from compose.study.caches import ACTIVATIONS, ANSWER_STATES, answer_caches, link_to_scratch, prune_answer_states
from compose.study.config import Study
from compose.study.plan import Steps, serves_errors
from compose.verdicts import needs_control


def due_on_control(steps: Steps, draw: int, demanded: bool) -> list[str]:
    """List the keys of the stages that this draw of the control needs.

    The probe and the error probe each get the draw if their verdict rests on it, or to keep an earlier one current.
    """
    job = steps[0][0]
    able = [(job.key, stage) for job, stage in steps if getattr(stage, "runs_on_control", False)]
    control = job.subject.under(random_weights=draw).folder(job.out)

    def is_due(name: Literal["probes", "errors"]) -> bool:
        if not any(getattr(stage, "folder", "").startswith(name) for _, stage in able):
            return False
        if any(control.glob(f"{name}*/{MARKER}")):
            return True
        with tables_lock(job.out):
            return any(job.folder.glob(f"{name}*/{MARKER}")) and needs_control(job.folder, name)

    due = {of_errors: demanded or is_due("errors" if of_errors else "probes") for of_errors in (False, True)}
    return [key for key, stage in able if due[serves_errors(stage)]]


def run_control(study: Study, steps: Steps, demanded: bool) -> None:
    """Run one draw of the control. Unless it was `demanded`, its states are not kept: they would fill the disk."""
    if steps:
        folder = steps[0][0].folder
        was_kept = any(folder.glob(f"{ACTIVATIONS}/shard-*.h5")) and any(folder.glob(f"probes*/{MARKER}"))
        run_task(study, steps, study.prune or not (demanded or was_kept))
        if (study.prune or not demanded) and (folder / "errors" / MARKER).is_file():
            prune_answer_states(folder)


def run_task(study: Study, steps: Steps, prunes: bool, remaining: Steps | None = None) -> None:
    """Run the stages of one model on one task, and then delete its hidden states if it `prunes`.

    If some are given as `remaining`, the others run only to fill a pruned cache again.
    """
    from compose.activations import Pruned, prune, unprune

    job = steps[0][0]
    for path in [] if remaining else read_results(job.folder, "*")[1]:
        notice(f"{path} is damaged or missing. If its stage is part of this study, it runs again.")
    filled = _filled(steps)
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
    # A cache that nothing has read yet is what the user asked for, and stays.
    if prunes and any(_is_probe(stage) for _, stage in steps):
        prune(job.folder / ACTIVATIONS)


def split_at_last_task(steps: Steps) -> tuple[Steps, Steps]:
    """Split a task's steps into those that run in its turn, and those that wait for the model's other tasks."""
    waiting = [step for step in steps if getattr(step[1], "waits_for_tasks", False)]
    return [step for step in steps if not getattr(step[1], "waits_for_tasks", False)], waiting


def _filled(steps: Steps) -> list[Path]:
    """The folders of hidden states that these steps fill."""
    job, stages = steps[0][0], {getattr(stage, "folder", None): stage for _, stage in steps}
    extracts = ACTIVATIONS in stages and job.task.is_probed
    answers = "answers" in stages and (job.task.kind.writes_answers or getattr(stages["answers"], "choices", False))
    return [job.folder / ACTIVATIONS] * extracts + [job.folder / ANSWER_STATES] * answers


def _is_probe(stage: Stage) -> bool:
    return getattr(stage, "folder", "").startswith("probes")


def _run_stages(steps: Steps) -> None:
    from compose.prediction.recipe import write_recipe

    for job, stage in steps:
        stop_if_asked()
        stage.run(job)
        steps[0][0].store_notes()  # by one job, so that they are worked out once
        if not job.subject.setting.random_weights:
            write_recipe(job, job.stage_folder(getattr(stage, "folder", job.key)))
