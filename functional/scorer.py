"""What a way of asking the model must provide, and the scores that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd

from compose.engine.encoding import Encoder
from compose.job import Job, Stage
from compose.job.trainer import sorted_chunks
from compose.results import Score, metrics
from compose.targets import WrittenAnswer
from compose.tasks import Prompt, Questions, Task
from functional.calibration import sample_order

VIEW = "behaviour"

_CHUNK_ITEMS = 512
_SAMPLE_CHUNK_ITEMS = 128


class Scorer(Stage, ABC):
    """A stage that asks the model in one way and scores it. A subclass is a dataclass of the user's options."""

    output: ClassVar[str]
    """The column that holds the model's raw output."""

    @property
    def options(self) -> dict[str, Any]:
        """All the options, which the result records."""
        return dict(vars(self))

    def obstacle(self, job: Job) -> str | None:
        """Say why the job's model or task cannot be asked in this way, or return None if it can."""
        return None

    def omissions(self, job: Job) -> Iterator[str]:
        if isinstance(job.task.target, WrittenAnswer):
            return
        if reason := self.obstacle(job):
            yield f"{self.folder} is skipped, because {reason}"
            return
        for prompt in job.task.spec.prompts:
            if prompt not in self.prompts(job):
                name = job.stage_folder(self.folder).name
                yield f"{name} skips prompt template {prompt.name}, which is not a turn and a reply"

    def applies(self, job: Job) -> bool:
        """Say whether anything is asked. An open task is asked by the stage `answers`."""
        return not (isinstance(job.task.target, WrittenAnswer) or self.obstacle(job)) and bool(self.prompts(job))

    def prompts(self, job: Job) -> list[Prompt]:
        """List the prompt templates that can be asked in this way."""
        return job.task.spec.prompts

    @abstractmethod
    def shaping(self, job: Job, asked: Questions) -> list[object]:
        """List all that shapes the raw output, beside the model. Changing anything else costs no stored output."""

    @abstractmethod
    def passes(self, task: Task, prompt: Prompt) -> dict[str, list[Questions]]:
        """List the chunks of each named pass over the items."""

    @abstractmethod
    def tokens(self, encoder: Encoder, asked: Questions) -> int:
        """Count at most how many tokens the questions take. This fails on any text that asking would fail on."""

    @abstractmethod
    def read(self, task: Task, passes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Make the table of predictions from each pass's rows, which cover all the prompt templates."""

    @abstractmethod
    def scores(self, task: Task, test: pd.DataFrame) -> list[Score]:
        """Score the predictions of the test items."""


def in_chunks(task: Task, render: Callable[[str], Questions], validation_items: int) -> list[Questions]:
    """Split the test items and a sample of validation items into chunks. `render` gives the questions of a split.

    Test items that begin alike share a chunk. The sample keeps its order, so that one of another size shares all
    chunks but the last.
    """
    test = render("test")
    chunks = [test[index] for index in sorted_chunks(test.contexts, _CHUNK_ITEMS)]
    if not validation_items or not (task.items["split"] == "validation").any():
        return chunks
    asked = render("validation")
    asked = replace(asked, items=asked.items.set_axis(asked.items.index + len(test.items)))
    sample = sample_order(asked.items["label"], asked.items["group"], task.seed)[:validation_items].tolist()
    size = _SAMPLE_CHUNK_ITEMS
    return chunks + [asked[sample[start : start + size]] for start in range(0, len(sample), size)]


def habit_scores(test: pd.DataFrame, method: str, answers: list[str], shares: dict[str, str]) -> list[Score]:
    """Score how the model answers, right or wrong, under each prompt template and on average.

    `top_answer_share` is that of the commonest value in any of the columns `answers`, or of the commonest
    text where one may stand at several places. `shares` gives further metrics, each the mean of a boolean column.
    """
    if "right_text" in test:
        chosen = zip(test["candidates"], test[answers[0]], strict=True)
        texts = pd.Series([candidates[place].strip() if place >= 0 else None for candidates, place in chosen])
        test, answers = test.assign(answer_text=pd.factorize(texts)[0]), [*answers, "answer_text"]

    def measure(part: pd.DataFrame) -> dict[str, float]:
        counts = [count for column in answers for count in part[column][part[column] >= 0].value_counts()]
        top = {"top_answer_share": max(counts, default=0) / len(part)}
        return top | {metric: float(part[column].mean()) for metric, column in shares.items()}

    scores = []
    for prompt, rows in test.groupby("prompt", sort=False):
        scores += metrics.scores_by_slice(rows, measure, VIEW, method, prompt)
    return scores + metrics.over_prompts(scores)
