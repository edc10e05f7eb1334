"""The stages of one model on one task, run in order: with their cache's place, its pruning, and the control."""

from typing import Literal

from compose.errors import notice, stop_if_asked
from compose.job.pipeline import Steps
from compose.results.stage_files import MARKER, tables_lock
from compose.results.table import read_results
from compose.storage import is_stored
from compose.study.caches import ACTIVATIONS, ANSWER_STATES, answer_caches, link_to_scratch, prune_answer_states
from compose.study.config import Study
from compose.verdicts import needs_control


def due_on_control(steps: Steps, draw: int, demanded: bool) -> list[str]:
    """List the keys of the stages that this draw of the control needs.

    The probe and the error probe each get the draw if their verdict rests on it, or to keep an earlier one current.
    """
    job = steps[0][0]
    control = job.subject.under(random_weights=draw).folder(job.out)

    def is_due(name: Literal["probes", "errors"]) -> bool:
        if not any(stage.fits_probes and stage.control_for == name for _, stage in steps):
            return False
        if any(control.glob(f"{name}*/{MARKER}")):
            return True
        with tables_lock(job.out):
            return any(job.folder.glob(f"{name}*/{MARKER}")) and needs_control(job.folder, name)

    due = [name for name in ("probes", "errors") if demanded or is_due(name)]
    return [job.key for job, stage in steps if stage.control_for in due]


def run_control(study: Study, steps: Steps, demanded: bool) -> None:
    """Run one draw of the control. Unless it was `demanded`, its states are not kept: they would fill the disk."""
    if steps:
        folder = steps[0][0].folder
        was_kept = any(folder.glob(f"{ACTIVATIONS}/shard-*.h5")) and any(folder.glob(f"probes*/{MARKER}"))
        run_task(study, steps, study.prune or not (demanded or was_kept))
        if (study.prune or not demanded) and is_stored(folder / "errors" / MARKER):
            prune_answer_states(folder)


def run_task(study: Study, steps: Steps, prunes: bool, remaining: Steps | None = None) -> None:
    """Run the stages of one model on one task, and then delete its hidden states if it `prunes`.

    If some are given as `remaining`, the others run only to fill a pruned cache again.
    """
    from compose.activations import Pruned, prune, unprune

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
    # A cache that nothing has read yet is what the user asked for, and stays.
    if prunes and any(stage.fits_probes and stage.control_for == "probes" for _, stage in steps):
        prune(job.folder / ACTIVATIONS)


def _run_stages(steps: Steps) -> None:
    from compose.job.recipe import write_recipe

    for job, stage in steps:
        stop_if_asked()
        stage.run(job)
        steps[0][0].store_notes()  # by one job, so that they are worked out once
        if not job.subject.setting.random_weights:
            write_recipe(job, job.stage_folder(stage.folder or job.key))
