"""The order of a study's work: every model on every task through every stage, one model in memory at a time.

Torch is imported only once the config and the data have been found sound.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from compose import trace
from compose.errors import notice
from compose.job.begun import as_begun
from compose.job.pipeline import Steps, run_shared
from compose.job.processes import launch, on_first, together
from compose.models.families import ModelChoice
from compose.results import StageResult
from compose.results.stage_files import MARKER
from compose.study.caches import answered_by_all, prune_answer_states
from compose.study.config import Study
from compose.study.dry_run import estimate
from compose.study.failures import Failures
from compose.study.plan import Plan, chosen_models, control_steps
from compose.study.steps import due_on_control, prune_probed, pruned_for_control, run_control, run_task, runnable
from compose.verdicts.stored import needs_choices

if TYPE_CHECKING:
    from compose.engine.lazy import LazyModel


def run_study(study: Study) -> None:
    """Run what is unfinished and write the report. A failure is raised after the rest has run."""
    for choice in chosen_models(study).values():  # before the launch, which starts the other processes
        study.model_spec(choice).check_processes(study.devices)
    if study.dry_run:
        estimate(_planned(study))
        return
    launch(partial(_run_models, study), study.devices, study.num_nodes, study.device_map)


def _planned(study: Study) -> Plan:
    plan = Plan.of(study)
    dtypes = on_first(lambda: [as_begun(study.model_spec(choice), study.out).dtype for choice in plan.models.values()])
    models = zip(plan.models.items(), dtypes, strict=True)
    return replace(plan, models={index: replace(choice, dtype=dtype) for (index, choice), dtype in models})


def _run_models(study: Study) -> None:
    """Every process runs this. Whatever reads or writes the run folder goes inside `on_first` or `run_shared`."""
    plan, failures = _planned(study), Failures()
    sound: dict[int, list[Steps]] = {index: [] for index in plan.models}
    for index, choice in plan.models.items():
        with failures.of(choice):
            together(partial(_check_model, plan, choice, failures, sound[index]))
    folders = [steps[0][0].folder for work in sound.values() for steps in work]
    for index, choice in plan.models.items():
        if work := sound.pop(index):
            with failures.of(choice):
                together(partial(_run_model, plan, choice, failures, work))
    _finish(plan, failures, folders)
    on_first(partial(_publish, plan, folders))
    failures.raise_any()


def _check_model(plan: Plan, choice: ModelChoice, failures: Failures, sound: list[Steps]) -> None:
    """Add to `sound` the tasks in which the stages find no fault, such as a text too long for this model."""

    def check(steps: Steps) -> None:
        for job, stage in steps:  # now, or a run that a later stage refuses would already have changed the folder
            job.refuse_to_replace(StageResult.read(job.stage_folder(stage.folder or job.key)))
            with suppress(NotImplementedError):  # a user's stage need not be able to estimate its work
                stage.cost(job)
        steps[0][0].forget_plans()

    for steps in filter(None, map(runnable, plan.work(plan.model(choice)))):
        with failures.of(choice, steps[0][0].task.name):
            on_first(partial(check, steps))
            sound.append(steps)


def _run_model(plan: Plan, choice: ModelChoice, failures: Failures, work: list[Steps]) -> None:
    """The control needs the model's states, so a study that prunes them takes each task through it at once."""
    study, model, reported = plan.study, work[0][0][0].model, set[str]()
    one_by_one = study.prune and not any(stage.waits_for_tasks for steps in work for _, stage in steps)
    with _released(model):
        for batch in [[steps] for steps in work] if one_by_one else [work]:
            done = _run_tasks(study, choice, failures, batch)
            if on_first(lambda: model.fails_to_load):
                return
            if study.random_weights is not False:
                _run_controls(plan, choice, failures, done, reported)
            for steps in done if study.prune else ():
                on_first(partial(prune_probed, steps))


def _run_tasks(study: Study, choice: ModelChoice, failures: Failures, work: list[Steps]) -> list[Steps]:
    """Run a model's stages on some tasks, and return those that did not fail."""
    done = []
    for steps in work:
        with failures.of(choice, steps[0][0].task.name):
            if now := [(job, stage) for job, stage in steps if not stage.waits_for_tasks]:
                run_shared(partial(run_task, study, now), now)
                if on_first(partial(needs_choices, now[0][0].folder)):  # the stages ask those now, and compare again
                    run_shared(partial(run_task, study, now), now)
            done.append(steps)
        if on_first(partial(getattr, steps[0][0].model, "fails_to_load")):
            return []
    for steps in done:
        if waiting := [(job, stage) for job, stage in steps if stage.waits_for_tasks]:
            with failures.of(choice, steps[0][0].task.name):
                run_shared(partial(run_task, study, steps, waiting), steps)
    return done


def _run_controls(plan: Plan, choice: ModelChoice, failures: Failures, work: list[Steps], reported: set[str]) -> None:
    study, demanded = plan.study, bool(plan.study.random_weights)

    def report_first(control: Steps) -> None:
        """The control takes as long as the model, and a job that ends meanwhile should leave a report."""
        if study.report and not reported and any(stage.cost(job).tokens for job, stage in control):
            _report(plan)
            reported.add(choice.name)

    with _released(plan.model(choice, untrained=True)) as untrained:
        for steps in work:
            with failures.of(choice, steps[0][0].task.name, forgiven=not demanded):
                if due := on_first(partial(due_on_control, steps, demanded)):
                    if pruned := on_first(partial(pruned_for_control, steps)):
                        untrained.release()
                        _refill_steps(steps, list(map(Path, pruned)))
                    steps[0][0].model.release()
                    control = control_steps([(job, stage) for job, stage in steps if job.key in due], untrained)
                    on_first(partial(report_first, control))
                    run_shared(partial(run_control, study, control, demanded), control)


@contextmanager
def _released(model: "LazyModel") -> Iterator["LazyModel"]:
    try:
        yield model
    finally:
        model.release()


def _finish(plan: Plan, failures: Failures, folders: list[Path]) -> None:
    """Let the stages compare the models that have run so far, and then prune the states that were kept for that."""
    study = plan.study

    def compare() -> list[str]:
        return [str(cache) for stage in plan.stages.values() for cache in stage.finish(study.out, study.device)]

    # Listed first, since another job may finish its model meanwhile, and has yet to compare it.
    answered = on_first(lambda: list(map(str, answered_by_all(plan))) if study.prune else [])
    needed = list(map(Path, on_first(compare)))
    tasks = {folder.parent for folder in folders}  # each holds a model's caches and its control's
    if own := [cache for cache in needed if not tasks.isdisjoint(cache.parents)]:
        for choice in plan.models.values():
            with failures.of(choice):
                together(partial(_refill, plan, choice, own))
        needed = list(map(Path, on_first(compare)))
    for states in dict.fromkeys(cache.parent for cache in needed):
        notice(f"the other models are not compared with {states}, which was pruned. Run a study of all these models.")
    for folder in answered:
        on_first(partial(prune_answer_states, Path(folder)))


def _refill(plan: Plan, choice: ModelChoice, pruned: list[Path]) -> None:
    """Compute again those of the `pruned` caches that are this model's, or its control's."""
    with _released(plan.model(choice)) as model:
        work = [steps for planned in plan.work(model) if (steps := runnable(planned, quiet=True))]
        for steps in work:
            _refill_steps(steps, pruned)
    with _released(plan.model(choice, untrained=True)) as untrained:
        for steps in work if plan.study.random_weights is not False else ():
            _refill_steps(control_steps(steps, untrained), pruned)


def _refill_steps(steps: Steps, pruned: list[Path]) -> None:
    from compose.activations import unprune

    for job, stage in steps:
        if caches := [cache for cache in pruned if stage.states_folder(job) in (cache, cache.parent)]:
            for cache in caches:
                on_first(partial(unprune, cache))
            run_shared(partial(stage.run, job), [(job, stage)])


def _report(plan: Plan) -> None:
    from compose.report.publishing import current_report, has_results, tabulated

    if has_results(out := plan.study.out):
        with tabulated(out, (plan.name, plan.study.reading)) as run:
            notice(f"{current_report(run)} has the results so far. The untrained control comes next.")


def _publish(plan: Plan, folders: list[Path]) -> None:
    from compose.report import summary
    from compose.report.publishing import current_report, has_results, tabulated
    from compose.report.wandb_verdicts import log_verdicts

    study = plan.study
    if not has_results(study.out):
        return
    trace.reads(study.out, f"*/*/*/*/{MARKER}")  # first, as another job may add a result that the tables then lack
    with tabulated(study.out, (plan.name, study.reading)) as run:
        print(scores := summary([run]))
        print(place := f"Report: {current_report(run)}" if study.report else f"Scores: {study.out / 'results.csv'}")
        trace.reads(study.out, "*.csv", "*.json", "*.html", "figures/*", "tables/*")
    log_verdicts(run, plan.wandb, folders)
    for folder in {*folders, *(result.folder.parent for result in run.results)}:
        trace.reads(folder.parent)
    trace.concludes(f"{scores}\n{place}")
