"""The stages of one job together: what their passes share, and their run in several processes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from compose.job.job import Job, SharedPass
from compose.job.processes import on_first, rank_and_size, together
from compose.job.stage import Stage

Steps = list[tuple[Job, Stage]]
"""The stages of one model on one task under one condition, in order, each with its job."""


def pipeline(job: Job, stages: Iterable[tuple[str, str, Stage]]) -> Steps:
    """Give each stage, which comes with its key and its alias, a job through which it shares the others' passes."""
    listed, steps = list(stages), Steps()
    probes = [stage for _, alias, stage in listed if stage.fits_probes and stage.control_for == "probes" and not alias]

    def shared(place: int) -> SharedPass:
        return SharedPass(
            requests=lambda: [query for later, stage in steps[place + 1 :] for query in stage.requests(later)],
            promised=lambda: {query for earlier, stage in steps[:place] for query in stage.serves(earlier)},
            layers=lambda: next(filter(None, (stage.probed_layers(own) for own, stage in steps)), None),
        )

    if any(stage.reads_tokens(job) for _, _, stage in listed):
        listed = [(key, alias, stage.with_token_states()) for key, alias, stage in listed]
    for place, (key, alias, stage) in enumerate(listed):
        steps.append((job.for_stage(key, alias, shared(place)), stage.with_probes(probes)))
    return steps


def run_shared(action: Callable[[], None], steps: Steps) -> None:
    """Call `action`, which runs the stages of `steps`, in the first process. The others take a share of the chunks."""
    from compose.job.chunks import take_share  # which brings Lightning

    def lead() -> None:
        action()
        on_first(list)

    def assist() -> None:
        while order := on_first(list[Any]):
            works = (work for job, stage in steps if job.key == order[0] for work in stage.work(job))
            together(partial(take_share, works, *order[1:]))

    try:
        together(assist if rank_and_size()[0] else lead)
    finally:
        for job, _ in steps:
            job.forget_plans()


def run_alone(job: Job, stage: Stage) -> None:
    """Run one stage as its own command does. Every process calls this."""
    run_shared(partial(stage.run, job), [(job, stage)])
    on_first(job.store_notes)
