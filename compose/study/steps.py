"""The stages of one model on one task, run in order: with their cache's place, its pruning, and the control."""

import secrets
from pathlib import Path

from compose.errors import notice, stop_if_asked
from compose.job import Stage
from compose.results.stage_files import MARKER, tables_lock
from compose.results.table import read_results
from compose.storage import write_lock
from compose.study.config import Study
from compose.study.plan import Steps
from compose.verdicts import needs_control


def is_control_due(steps: Steps, draw: int) -> bool:
    """Say whether the verdict rests on this draw of the control, or it has run before and must be kept current."""
    job = steps[0][0]
    if not any(getattr(stage, "runs_on_control", False) and _is_probe(stage) for _, stage in steps):
        return False
    if any(job.subject.under(random_weights=draw).folder(job.out).glob(f"*/{MARKER}")):
        return True
    with tables_lock(job.out):
        return needs_control(job.folder)


def run_control(study: Study, steps: Steps, demanded: bool) -> None:
    """Run one draw of the control. Unless it was `demanded`, its states are not kept: they would fill the disk."""
    if steps:
        folder = steps[0][0].folder
        was_kept = any(folder.glob("activations/shard-*.h5")) and any(folder.glob(f"*/{MARKER}"))
        run_task(study, steps, study.prune or not (demanded or was_kept))


def run_task(study: Study, steps: Steps, prunes: bool) -> None:
    """Run the stages of one model on one task, and then delete its hidden states if it `prunes`."""
    from compose.activations import Pruned, prune, unprune

    job = steps[0][0]
    for path in read_results(job.folder, "*")[1]:
        notice(f"{path} is damaged or missing. If its stage is part of this study, it runs again.")
    cache = job.folder / "activations"
    extracts = job.task.is_probed and any(getattr(stage, "folder", None) == cache.name for _, stage in steps)
    if study.scratch and extracts:
        _link(cache, study.out, study.scratch)
    try:
        _run_stages(steps)
    except Pruned as needed:  # a stage or a setting is new since the cache was pruned
        if not extracts or needed.folder.resolve() != cache.resolve():
            raise
        unprune(cache)
        _run_stages(steps)
    # A cache that nothing has read yet is what the user asked for, and stays.
    if prunes and any(_is_probe(stage) for _, stage in steps):
        prune(cache)


def _is_probe(stage: Stage) -> bool:
    return getattr(stage, "folder", "").startswith("probes")


def _run_stages(steps: Steps) -> None:
    for job, stage in steps:
        stop_if_asked()
        stage.run(job)


def _link(cache: Path, out: Path, scratch: Path) -> None:
    """Make `cache` a link into `scratch`, unless it already holds something somewhere."""
    with write_lock(cache):
        if cache.exists() or (cache.is_symlink() and cache.readlink().is_relative_to(scratch.resolve())):
            return
        # Random, as a later run may get this one's path. Each link has its own, so jobs need not agree on one.
        place = cache.parent.relative_to(out)
        target = scratch.resolve() / out.resolve().name / f"{place}-{secrets.token_hex(4)}"
        cache.unlink(missing_ok=True)
        cache.symlink_to(target, target_is_directory=True)
