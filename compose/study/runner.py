"""The study runner: every model on every task through every stage, one model in memory at a time.

Torch is imported only once the config and the data have been found sound.
"""

import secrets
from functools import partial
from pathlib import Path

from compose.errors import stop_if_asked
from compose.loops.processes import launch, on_first, together
from compose.models.families import ModelChoice
from compose.results import StageResult
from compose.storage import write_lock
from compose.study.config import Study
from compose.study.dry_run import estimate
from compose.study.failures import Failures
from compose.study.plan import Plan, Steps, chosen_models


def run_study(study: Study) -> None:
    """Run what is unfinished and write the report. If a model fails the others go on, and it is named last."""
    for choice in chosen_models(study).values():  # before the launch, which starts the other processes
        study.model_spec(choice).check_processes(study.devices)
    if study.dry_run:
        estimate(Plan.of(study))
        return
    launch(partial(_run_models, study), study.devices, study.num_nodes, study.device_map)


def _run_models(study: Study) -> None:
    """Every process runs this. Whatever reads or writes the run folder goes inside `on_first` or `run_shared`."""
    plan, failures = Plan.of(study), Failures()
    for choice in plan.models.values():
        with failures.of(choice):
            together(partial(_run_model, plan, choice, failures))
    on_first(partial(_publish, plan))
    failures.raise_any()


def _run_model(plan: Plan, choice: ModelChoice, failures: Failures) -> None:
    from compose.loops.chunks import run_shared

    for model in plan.forms(choice):
        try:
            for steps in plan.work(model):
                failures.task = steps[0][0].task.name
                run_shared(partial(_run_task, plan.study, steps), steps)
        finally:
            model.release()


def _run_task(study: Study, steps: Steps) -> None:
    from compose.activations import Pruned, prune, unprune

    for job, stage in steps:  # now, or a run that a later stage refuses would already have changed the folder
        job.refuse_to_replace(StageResult.read(job.stage_folder(getattr(stage, "folder", job.key))))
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
    if study.prune and any(getattr(stage, "folder", "").startswith("probes") for _, stage in steps):
        prune(cache)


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


def _publish(plan: Plan) -> None:
    from compose.report import summary
    from compose.report.publishing import current_report, has_results, tabulated

    study = plan.study
    if not has_results(study.out):
        return
    with tabulated(study.out, (plan.name, study.reading)) as run:
        print(summary([run]))
        print(f"Report: {current_report(run)}" if study.report else f"Scores: {study.out / 'results.csv'}")
