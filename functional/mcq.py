"""Asking by multiple choice: lettered options in both orders, and the first line that the model generates.

Options that all items share come before the item, so that they are computed only once.
"""

from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from compose.engine.encoding import Encoder
from compose.job import Job
from compose.results import Score, metrics
from compose.statistics.choices import UNREADABLE
from compose.targets import NearerWord
from compose.tasks import Prompt, Questions, Task, multiple_choice
from compose.tasks.prompts import turned_rows, why_not_lettered
from functional import reading
from functional.scorer import VIEW, Scorer, habit_scores, in_chunks
from functional.settings import MultipleChoiceSettings

_ORDERS = ("as_written", "reversed")


@dataclass(frozen=True)
class MultipleChoiceScorer(MultipleChoiceSettings, Scorer):
    """This scorer shows the model lettered options, and reads the first line that it generates."""

    folder = "mcq"
    output: ClassVar[str] = "output"

    def obstacle(self, job: Job) -> str | None:
        if not job.model.kind.can_generate:
            return f"{job.model.kind.description} cannot generate text"
        return why_not_lettered(job.task) if job.task.spec.prompts else None

    def passes(self, task: Task, prompt: Prompt) -> dict[str, list[Questions]]:
        reversals = [False, True] if self.both_orders and _is_reversible(task) else [False]
        return {
            _ORDERS[reverse]: in_chunks(task, partial(multiple_choice, task, prompt, reverse), self.validation_items)
            for reverse in reversals
        }

    def shaping(self, job: Job, asked: Questions) -> list[object]:
        return [{"max_new_tokens": self.max_new_tokens} | job.model.stopping, asked.contexts, asked.candidates]

    def tokens(self, encoder: Encoder, asked: Questions) -> int:
        prompts = encoder.prompts(asked.contexts, room=self.max_new_tokens)
        return encoder.prompting_cost(prompts) + len(set(asked.contexts)) * (self.max_new_tokens - 1)

    def read(self, task: Task, passes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        orders = [_read(table, _ORDERS.index(name)) for name, table in passes.items()]
        table = pd.concat(orders, ignore_index=True)
        position = table["position"].to_numpy()
        if isinstance(task.target, NearerWord):  # each row is followed by its twin, with the two words swapped
            first, second = position.reshape(-1, 2).T
            return table.assign(follows_position=((first == second) & (first != UNREADABLE)).repeat(2))
        if len(orders) == 1:
            return table
        # The middle one of an odd number of options never moves, so choosing it twice shows nothing.
        moved = orders[0]["prediction"] != orders[1]["prediction"]
        return table.assign(follows_position=np.tile(moved & (orders[0]["position"] == orders[1]["position"]), 2))

    def scores(self, task: Task, test: pd.DataFrame) -> list[Score]:
        test = test.assign(unreadable=test["prediction"] == UNREADABLE)
        shares = {f"{column}_share": column for column in ("unreadable", "follows_position") if column in test}
        return [
            *metrics.prompt_scores(test, VIEW, "mcq_strict", "prediction"),
            # Over both orders, always "A" is each class half of the time, and is one answer all the same.
            *habit_scores(test, "mcq_strict", ["prediction", "position"], shares),
            *metrics.prompt_scores(test, VIEW, "mcq_contains", "prediction_contains"),
            *metrics.baselines(test.drop_duplicates("item"), len(task.classes)),
        ]


def _is_reversible(task: Task) -> bool:
    """Whether reversing the list of options asks something new, and still makes sense."""
    if isinstance(task.target, NearerWord):  # it is asked in both orders of its words, and the options follow them
        return False
    # Options that are themselves A, B, ... refer to a list in the context, which cannot be reordered.
    options = [[choice.strip() for choice in prompt.choices.values()] for prompt in task.spec.prompts]
    options = [listed for listed in options if listed]
    return not any(sorted(listed) == list(ascii_uppercase[: len(listed)]) for listed in options)


def _read(table: pd.DataFrame, order: int) -> pd.DataFrame:
    """Read answers against the options as they were shown, and give them as class numbers."""
    classes, is_turned = table["candidates"].map(len).to_numpy(), turned_rows(table, bool(order))

    def turned(numbers: Any) -> Any:
        """From classes to positions, or back."""
        numbers = np.asarray(numbers)
        return np.where(is_turned & (numbers != UNREADABLE), classes - 1 - numbers, numbers)

    shown = [options[::-1] if turn else options for options, turn in zip(table["candidates"], is_turned, strict=True)]
    position = list(map(reading.strict, table["output"], shown))
    lenient = list(map(reading.contains, table["output"], shown, turned(table["label"])))
    return table.assign(
        order=order, position=position, prediction=turned(position), prediction_contains=turned(lenient)
    )
