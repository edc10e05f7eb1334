"""The stage `answers`: the model's own answer to every item, marked, with the states from which it came."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compose.activations.answers import FOLDER
from compose.errors import ComposeError, notice
from compose.job import Cost, Job
from compose.loops.chunks import run_chunks
from compose.loops.trainer import progress_bar
from compose.results import StageResult
from compose.results.agreement import resting_on
from compose.storage import fingerprint, write_lock
from compose.tasks import Task
from compose.tasks.marking import marking_function
from compose.tracking.logger import log_scores, tracked
from functional.answers.chunks import AnswerChunk, ChunkModule, TruthChunk
from functional.answers.embeddings import store_embeddings
from functional.answers.plan import Plan
from functional.answers.table import CONFIDENCES, answer_table, open_scores

_BYTES_PER_ITEM = 500
_STAND_IN = "a short answer"
"""This takes the place of an answer that is not yet written, when the cost of asking about it is estimated."""


@dataclass(frozen=True)
class Answer:
    """The stage that stores a model's answers to an open task, and the states that a probe of its errors reads.

    Args:
        choices: Also do so for tasks with choices or options, where the answer is the likeliest candidate.
        layers: The layers to keep. By default 0, 5, 10, ... and the last.
        shard_size: Items in a chunk. At most one chunk is in memory, or lost when a run is stopped.
        p_true: Ask the model whether each of its answers is true. That about doubles the work.
    """

    choices: bool = False
    layers: list[int] | None = None
    shard_size: int = 256
    p_true: bool = True

    folder = FOLDER
    runs_on_control = True

    def __post_init__(self) -> None:
        if self.shard_size < 1:
            raise ComposeError(f"shard_size must be at least 1, not {self.shard_size}.")

    def obstacle(self, job: Job) -> str | None:
        """Say why the job's answers cannot be stored, or return None if they can."""
        task, kind = job.task, job.model.kind
        if not task.spec.prompts:
            return "it has no `prompts`, so the model gives no answer"
        first = task.spec.prompts[0]
        if task.kind.writes_answers and not kind.can_generate:
            return f"{kind.description} cannot generate text"
        if not (task.kind.writes_answers or task.spec.trains_probe):
            return "it has no training items for a probe of the model's errors"
        # Any text can be a turn that the model replies to, but a candidate may have to continue it.
        if job.chat and (first.mid_sentence if task.kind.writes_answers else not first.is_whole_turn):
            return "its first prompt template cannot be split into a turn and a reply"
        return None

    def run(self, job: Job, trainer_options: Mapping[str, Any] | None = None) -> None:
        """Bring the job's answers, states and marks up to date."""
        if (plan := self._plan(job)) is None:
            if self._is_for(job.task) and not job.subject.setting.random_weights:
                notice(f"{job.subject}: {FOLDER} is skipped, because {self.obstacle(job)}.")
            return
        if plan.is_control and plan.trained_rows is None:
            return
        for prompt in job.task.spec.prompts if job.task.kind.writes_answers and not plan.is_control else ():
            if job.chat and prompt.mid_sentence:
                notice(f"{job.subject}: {FOLDER} skips prompt template {prompt.name}, which is not a turn and a reply.")
        with write_lock(plan.folder):
            job.refuse_to_replace(StageResult.read(plan.folder))
            if self._cost(plan).tokens:  # a text that is too long fails now, before anything is touched
                job.backbone()  # and so does a model that cannot be loaded
            plan.claim()
            self._compute(job, FOLDER, _due(plan.chunks()), trainer_options)
            chunks = plan.chunks()
            truths = plan.truth_chunks(chunks) if self.p_true else []
            self._compute(job, "p_true", _unwritten(truths), trainer_options)
            self._finish(plan, chunks, truths)

    def cost(self, job: Job) -> Cost:
        """Check the job's texts, and count at most how many tokens and bytes are still to come."""
        return Cost() if (plan := self._plan(job)) is None else self._cost(plan)

    def check_task(self, task: Task, earlier: Sequence[Task], out: Path) -> None:
        """Import a marking function before any model is run."""
        marking_function(task)

    def chunks(self, job: Job) -> tuple[ChunkModule, list[AnswerChunk | TruthChunk]]:
        """Return the module and the unwritten chunks, for a process that takes a share of them."""
        plan = Plan(job, self.layers, self.shard_size)
        chunks = plan.chunks()
        return ChunkModule(), [*_due(chunks), *_unwritten(plan.truth_chunks(chunks))]

    def _is_for(self, task: Task) -> bool:
        return task.kind.writes_answers or self.choices

    def _plan(self, job: Job) -> Plan | None:
        if job.alias:
            raise ComposeError(f'the stage "{job.alias}" would write the same files as `{FOLDER}`. Keep one of them.')
        return Plan(job, self.layers, self.shard_size) if self._is_for(job.task) and not self.obstacle(job) else None

    def _cost(self, plan: Plan) -> Cost:
        job, chunks = plan.job, plan.chunks()
        if any(chunk.given is None for chunk in chunks):
            _check_room(job)
        truths = plan.truth_chunks(chunks, _STAND_IN) if self.p_true else []
        due: list[AnswerChunk | TruthChunk] = [*_due(chunks), *_unwritten(truths)]
        layers = len(plan.caches[0].layers) if plan.caches else 0
        per_state = 4 * layers * job.model.checkpoint.width
        size = sum(len(c.asked.items) * (len(c.shards) * per_state + _BYTES_PER_ITEM) for c in _due(chunks))
        return Cost(sum(chunk.tokens(job.encoder) for chunk in due), size)

    def _compute(self, job: Job, title: str, due: Sequence[AnswerChunk | TruthChunk], options: Any) -> None:
        if due:
            for chunk in due:
                chunk.tokens(job.encoder)
            with progress_bar(f"{job.subject}: {title}", sum(len(chunk.asked.items) for chunk in due)) as bar:
                run_chunks(job, ChunkModule(), due, bar.update, None, options)

    def _finish(self, plan: Plan, chunks: list[AnswerChunk], truths: list[TruthChunk]) -> None:
        """Mark the answers, which is done in every run as a user's function may have changed, and write the result."""
        job = plan.job
        inputs = job.model_inputs | {"caches": [cache.manifest.fingerprint for cache in plan.caches]}
        if plan.trained and plan.trained_rows is not None:
            table = plan.trained_rows.assign(**{name: np.nan for name in CONFIDENCES if name in plan.trained_rows})
            table = table.drop(columns="log_probabilities")
            inputs |= resting_on(plan.folder, plan.trained)
        else:
            table = answer_table(job, chunks, truths)
            inputs |= {"answers": _identity(table), "marking": job.task.spec.marking}
            if plan.caches:
                store_embeddings(job, plan.caches[0], table[: len(job.task.items)])
        old = StageResult.read(plan.folder)
        if old is not None and (old.inputs, old.subject) == (inputs, job.subject):
            return
        test = table[table["split"] == "test"]
        scores = open_scores(test) if job.task.kind.writes_answers and not plan.is_control else []
        config = asdict(self) | job.config
        StageResult(plan.folder, job.subject, inputs, scores).write(table, config)
        if scores:
            with tracked(job.wandb, job.out, job.subject, FOLDER, config) as logger:
                log_scores(logger, job.subject, scores, test)


def _check_room(job: Job) -> None:
    """Refuse a task whose limit on new tokens, and not the model, would decide most of the marks."""
    task, limit = job.task, job.task.spec.max_new_tokens
    if not task.kind.writes_answers or marking_function(task):  # a function may accept any text
        return
    test = task.items[task.items["split"] == "test"]
    needed = []
    for row in task.rows(test.index):
        spellings = [space + text for text in task.kind.accepted(row) for space in ("", " ")]
        needed.append(min(map(len, job.encoder.tokenizer(spellings, add_special_tokens=False)["input_ids"])))
    if 2 * (too_long := sum(count > limit for count in needed)) > len(test):
        raise ComposeError(
            f"{too_long:,} of the {len(test):,} test items of {task.name} have no accepted text that {job.model.spec} "
            f"can write in {limit} tokens ({task.where(test['item'].iloc[np.argmax(needed)])} takes {max(needed)}). "
            f"Set `max_new_tokens` to at least {max(needed)} in {task.file.name}, or accept shorter texts."
        )


def _due(chunks: list[AnswerChunk]) -> list[AnswerChunk]:
    return [chunk for chunk in chunks if chunk.is_due]


def _unwritten(truths: list[TruthChunk]) -> list[TruthChunk]:
    return list({truth.path: truth for truth in truths if not truth.path.is_file()}.values())


def _identity(table: pd.DataFrame) -> str:
    plain = table.drop(columns=["tokens", "log_probabilities"])
    return fingerprint([name, plain[name].tolist()] for name in plain)
