"""The stage's work, in order: the answers, the model's own rating of each, and their marks."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from lightning.pytorch.loggers import Logger

from compose.activations.answers import FOLDER
from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.engine.steps import Progress
from compose.errors import ComposeError
from compose.job import Cost, Job, JobWork, Outcome, Work
from compose.job.parts import write_part
from compose.results.agreement import resting_on
from compose.storage import fingerprint, is_stored
from compose.targets import WrittenAnswer
from compose.tasks.marking import marking_function
from functional.answers.chunks import AnswerChunk, TruthChunk
from functional.answers.embeddings import has_embeddings, store_embeddings
from functional.answers.plan import AnswerPlan
from functional.answers.table import CONFIDENCES, answer_table, open_scores

_BYTES_PER_ITEM = 500
_STAND_IN = "a short answer"
"""This takes the place of an answer that is not yet written, when the cost of asking about it is estimated."""

C = TypeVar("C", AnswerChunk, TruthChunk)


class _Questioning(JobWork[C]):
    """Work that only stores what the model says. `Marking` makes the result of it, and logs that."""

    logged_as = None

    def __init__(self, plan: AnswerPlan) -> None:
        super().__init__(plan.job, FOLDER)
        self.plan = plan


class Answering(_Questioning[AnswerChunk]):
    """The answers, and the states from which they came."""

    _has_room = False

    def missing(self) -> list[AnswerChunk]:
        return [chunk for chunk in self.plan.chunks() if chunk.given is None or chunk.shards]

    def cost(self, chunk: AnswerChunk) -> Cost:
        if chunk.given is None and not self._has_room:
            _check_room(self.job)
            self._has_room = True
        states = sum(len(manifest.inputs["layers"]) for _, manifest in chunk.shards)
        size = 4 * states * self.job.model.checkpoint.width + _BYTES_PER_ITEM
        return Cost(chunk.tokens(self.job.encoder), len(chunk) * size)

    def prepare(self) -> None:
        self.plan.claim()

    def compute(self, chunk: AnswerChunk, backbone: Backbone, progress: Progress) -> None:
        chunk.compute(backbone, progress)


class SelfRating(_Questioning[TruthChunk]):
    """The model's probability that each of its answers is true."""

    title = "p_true"

    def missing(self, stand_in: str | None = None) -> list[TruthChunk]:
        return list({one.path: one for one in self.plan.truth_chunks(stand_in) if not is_stored(one.path)}.values())

    def foreseen(self) -> list[TruthChunk]:
        return self.missing(_STAND_IN)

    def cost(self, chunk: TruthChunk) -> Cost:
        encoder, asked = self._encoder(chunk), chunk.asked
        with self.job.task.naming_rows(asked.items, "with its answer, in the prompt for `p_true`, "):
            return Cost(encoder.scoring_cost(encoder.answers(asked.contexts, asked.candidates)))

    def compute(self, chunk: TruthChunk, backbone: Backbone, progress: Progress) -> None:
        backbone, asked = replace(backbone, encoder=self._encoder(chunk)), chunk.asked
        scores = backbone.score_choices(asked.contexts, asked.candidates, ends=True, progress=progress)
        write_part(chunk.path, pd.DataFrame({"p_true": torch.stack(scores).double().softmax(dim=1)[:, 0].numpy()}))

    def _encoder(self, chunk: TruthChunk) -> Encoder:
        """An answer that spells a special token stays text, as a cell does."""
        task = self.job.task
        cells = replace(task, cells=task.cells.loc[chunk.asked.items.index]).literal_cells
        written = chunk.outputs if not task.spec.special_tokens else []
        return self.job.encoder.for_cells([*cells, *written], task.spec.templates)


class Marking(Work):
    """The result. The answers are marked in every run, as a user's function may have changed."""

    def __init__(self, plan: AnswerPlan, options: dict[str, Any]) -> None:
        super().__init__(plan.job.subject, plan.folder)
        self.plan, self.options = plan, options
        self._is_scored = isinstance(plan.job.task.target, WrittenAnswer) and not plan.is_control
        self._keeps_words = plan.job.task.spec.trains_probe and not plan.is_control

    @cached_property
    def inputs(self) -> dict[str, Any]:
        plan = self.plan
        inputs = plan.job.model_inputs | {"caches": [cache.manifest.fingerprint for cache in plan.caches]}
        if plan.is_control and plan.trained:
            return inputs | resting_on(plan.folder, plan.trained)
        plain = self._table.drop(columns=["tokens", "log_probabilities"])
        answers = fingerprint([name, plain[name].tolist()] for name in plain)
        return inputs | {"answers": answers, "marking": plan.job.task.spec.marking}

    @property
    def config(self) -> dict[str, Any]:
        return self.options | self.plan.job.config

    @property
    def logged_as(self) -> str | None:
        return FOLDER if self._is_scored else None

    def can_keep(self) -> bool:
        return not self._keeps_words or has_embeddings(self.plan.caches[0], self._probed)

    def prepare(self) -> None:
        if not self.can_keep():
            store_embeddings(self.plan.job, self.plan.caches[0], self._probed)

    def assemble(self, logger: Logger | None) -> Outcome:
        return Outcome(open_scores(self._table.query("split == 'test'")) if self._is_scored else [], self._table)

    @property
    def _probed(self) -> pd.DataFrame:
        return self._table[: len(self.plan.job.task.items)]

    @cached_property
    def _table(self) -> pd.DataFrame:
        plan = self.plan
        if (rows := plan.trained_rows) is None:
            return answer_table(plan.job, plan.answered, plan.truth_chunks())
        return rows.assign(**{name: np.nan for name in CONFIDENCES if name in rows}).drop(columns="log_probabilities")


def _check_room(job: Job) -> None:
    """Refuse a task whose limit on new tokens, and not the model, would decide most of the marks."""
    task, limit = job.task, job.task.spec.max_new_tokens
    if not isinstance(task.target, WrittenAnswer) or marking_function(task):  # a function may accept any text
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
