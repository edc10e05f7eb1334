"""Asking as a stage: which chunks are still to be asked, and the result that all of them make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lightning.pytorch.loggers import Logger

from compose import metrics
from compose.errors import ComposeError, notice
from compose.job import Cost, Job
from compose.loops.chunks import run_chunks
from compose.loops.trainer import progress_bar
from compose.results import StageResult
from compose.storage import fingerprint, write_lock
from compose.tracking.logger import log_scores, tracked
from functional.comparing import LogProbScorer
from functional.generating import MultipleChoiceScorer
from functional.methods import Method
from functional.module import Asker
from functional.parts import Part, gather, missing_parts, plan_parts

_BYTES_PER_ITEM = 200


def ask(job: Job, method: Method, trainer_options: Mapping[str, Any] | None = None) -> bool:
    """Bring the job's result for `method` up to date. False if no wording can be asked."""
    folder = job.folder / method.name
    parts = plan_parts(job, method)
    for prompt in job.task.spec.prompts:
        if prompt.name not in {part.asked.prompt for part in parts}:
            notice(f"{job.subject}: {method.name} skips wording {prompt.name}, which is not a turn and a reply.")
    if not parts:
        return False
    with write_lock(folder):
        inputs = _inputs(job, method, parts)
        if _is_current(job, method, inputs):
            return True
        missing = missing_parts(parts)
        _count_tokens(job, method, missing)  # a text that is too long fails now, not hours from now
        config = {"method": method.name} | vars(method) | job.config
        if missing:
            job.model.backbone(job.chat)  # a model that cannot be loaded leaves no W&B run behind
        with tracked(job.wandb, job.out, job.subject, method.name, config) as logger:
            if missing:
                _compute(job, method, parts, missing, logger, trainer_options)
            table = method.read(job.task, gather(job, method, parts))
            test, classes = table[table["split"] == "test"], len(job.task.classes)
            scores = method.scores(test, classes) + metrics.baselines(test.drop_duplicates("item"), classes)
            StageResult(folder, job.subject, inputs, scores).write(table, config)
            log_scores(logger, job.subject, scores, test)
    return True


def cost(job: Job, method: Method) -> Cost:
    parts = plan_parts(job, method)
    missing = [] if _is_current(job, method, _inputs(job, method, parts)) else missing_parts(parts)
    return Cost(_count_tokens(job, method, missing), _BYTES_PER_ITEM * _n_items(missing))


@dataclass(frozen=True)
class LogProbability(LogProbScorer):
    """Compares the summed log-probabilities of each item's candidates."""

    def run(self, job: Job) -> None:
        ask(job, self)

    def cost(self, job: Job) -> Cost:
        return cost(job, self)


@dataclass(frozen=True)
class MultipleChoice(MultipleChoiceScorer):
    """Shows lettered options, and reads the answer that the model generates."""

    def run(self, job: Job) -> None:
        ask(job, self)

    def cost(self, job: Job) -> Cost:
        return cost(job, self)


def _inputs(job: Job, method: Method, parts: list[Part]) -> dict[str, Any]:
    # Validation labels and named subsets change the scores, and no text.
    asked = ((p.asked.prompt, p.path.name, list(p.asked.items), p.asked.items.to_numpy().tolist()) for p in parts)
    return job.model_inputs | {"questions": fingerprint(asked), "options": dict(vars(method))}


def _is_current(job: Job, method: Method, inputs: dict[str, Any]) -> bool:
    """Whether the stored result is the one wanted. Fails if it is one that may not be replaced."""
    if (old := StageResult.read(job.folder / method.name)) is None:
        return False
    job.refuse_to_replace(old)
    return (old.inputs, old.subject) == (inputs, job.subject)


def _count_tokens(job: Job, method: Method, parts: list[Part]) -> int:
    tokens = 0
    for part in parts:
        with job.task.naming_rows(part.asked.items):
            tokens += method.tokens(job.model.encoder(job.chat), part.asked)
    return tokens


def _n_items(parts: list[Part]) -> int:
    return sum(len(part.asked.items) for part in parts)


def _compute(
    job: Job,
    method: Method,
    parts: list[Part],
    missing: list[Part],
    logger: Logger | None,
    trainer_options: Mapping[str, Any] | None,
) -> None:
    done = _n_items([part for part in parts if part.path.is_file()])
    with progress_bar(f"{job.subject}: {method.name}", done + _n_items(missing), done) as bar:
        run_chunks(job, Asker(method), missing, bar.update, logger, trainer_options)
    if missing_parts(missing):
        raise ComposeError("the --trainer options left some items unasked. To ask fewer, use --data.limit.")
