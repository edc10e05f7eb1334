"""The life of every stage's work: lock, tell what is stale, compute the missing chunks, store the result, and log it.

Lightning is imported on first use, so that a fault in a study's data shows before the slow imports.
"""

import json
import time
from contextlib import ExitStack
from dataclasses import replace

from compose.job.work import Chunk, Cost, JobWork, Work
from compose.results import Score, StageResult
from compose.storage import write_lock
from compose.tracking.settings import Wandb


def is_current(work: Work) -> bool:
    """Say whether the stored result is the one wanted. Fail if it is one that may not be replaced."""
    old = work.stored
    if isinstance(work, JobWork):
        work.job.refuse_to_replace(old)
    if old is None or old.subject != work.subject:
        return False
    return old.inputs == json.loads(json.dumps(work.inputs)) and work.can_keep()


def estimate(work: Work) -> Cost:
    """Check the chunks that are still to be computed, and add up their cost."""
    if not isinstance(work, JobWork) or is_current(work):
        return Cost()
    chunks = work.foreseen()
    cost = sum(map(work.cost, chunks), Cost())
    work.job.checked.update(chunk.path for chunk in chunks)
    return cost


def run(work: Work, wandb: Wandb) -> None:
    """Bring the work's folder up to date."""
    from compose.job.chunks import compute
    from compose.tracking.logger import log_scores, log_summary, tracked

    with ExitStack() as held:
        for folder in (work.folder, *work.other_folders):
            held.enter_context(write_lock(folder, wait=work.waits_for_lock))
        if is_current(work):
            return
        chunks = _checked_chunks(work) if isinstance(work, JobWork) else []
        work.prepare()
        subject, config, logger = work.subject, work.config, None
        if name := work.logged_as:
            logger = held.enter_context(tracked(wandb, work.folder.parents[3], subject, name, config))
        started = time.perf_counter()
        if isinstance(work, JobWork) and chunks:
            compute(work, chunks, logger)
        seconds, outcome = time.perf_counter() - started, work.assemble(logger)
        if outcome is None:
            log_summary(logger, {f"{name}/items": sum(map(len, chunks)), f"{name}/seconds": seconds})
            return
        if (inputs := work.inputs) is None:
            raise TypeError(f"{type(work).__name__} has a result, and must give the `inputs` that it depends on.")
        scores = _with_alias(outcome.scores, work.job.alias) if isinstance(work, JobWork) else outcome.scores
        StageResult(work.folder, subject, inputs, scores).write(outcome.predictions, config, **outcome.tables)
        log_scores(logger, subject, scores, outcome.predictions if outcome.shown is None else outcome.shown)


def _checked_chunks(work: JobWork) -> list[Chunk]:
    """A text that is too long, or a model that cannot be loaded, fails here, before any file or W&B run is touched."""
    chunks = list(work.missing())
    for chunk in chunks:
        if chunk.path not in work.job.checked:
            work.check(chunk)
    if chunks:
        work.job.backbone()
    return chunks


def _with_alias(scores: list[Score], alias: str) -> list[Score]:
    """A second stage of one class adds its key to its methods, as in `logprob:KEY`. Baselines are the task's."""
    return [replace(s, method=f"{s.method}:{alias}") if alias and s.view != "baseline" else s for s in scores]
