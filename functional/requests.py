"""Asking as lm-eval does, where that differs: a candidate may have its own context, and no answer's end is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.engine.endings import may_nest
from compose.statistics.choices import choose
from compose.tasks import Questions, Task

T = TypeVar("T")


@dataclass(frozen=True)
class Requests:
    """Questions as the engine gets them. One that is taken apart has a row for each of its candidates."""

    asked: Questions
    counts: list[int]
    """The number of rows of each question."""

    @classmethod
    def of(cls, questions: Questions) -> "Requests":
        """Take those questions apart whose candidates the engine would not score as lm-eval does."""
        if questions.scored is None:
            return cls(questions, [1] * len(questions.contexts))
        contexts, candidates, counts = list[str](), list[list[str]](), list[int]()
        for context, texts, scored in zip(questions.contexts, questions.candidates, questions.scored, strict=True):
            rows = [(context, texts)]
            if may_nest(texts) or any(one.start for one in scored):
                cuts = zip(texts, scored, strict=True)
                rows = [(context + text[: one.start], [text[one.start :]]) for text, one in cuts]
            contexts += [before for before, _ in rows]
            candidates += [after for _, after in rows]
            counts.append(len(rows))
        items = questions.items.iloc[np.repeat(np.arange(len(counts)), counts)]
        return cls(Questions(questions.prompt, items, contexts, candidates), counts)

    def by_question(self, found: Sequence[T]) -> list[list[T]]:
        """Gather what was found for each row under its question."""
        rows = iter(found)
        return [list(islice(rows, count)) for count in self.counts]


def best(task: Task, scores: NDArray, rows: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Choose each row's best class, and say whether it was tied. lm-eval gives a tie to the first option."""
    chosen, tied = choose(scores, rows["item"] + " " + rows["prompt"])
    return scores.argmax(axis=1) if task.spec.is_verbatim else chosen, tied
