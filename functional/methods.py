"""What a way of asking must provide, and the scores that all of them share."""

from typing import Any, ClassVar, Protocol

import pandas as pd

from compose import metrics
from compose.engine.backbone import Backbone
from compose.engine.encoding import Encoder
from compose.engine.steps import Progress
from compose.loops.trainer import sorted_chunks
from compose.results import Score
from compose.tasks import Prompt, Questions, Task

VIEW = "behaviour"
_CHUNK_ITEMS = 512


class Method(Protocol):
    """A dataclass whose fields are the user's options."""

    name: ClassVar[str]
    output: ClassVar[str]
    """The column that holds the model's raw output."""

    @property
    def settings(self) -> dict[str, Any]:
        """The options that shape the raw output to a given text. Changing another costs no stored output."""

    def passes(self, task: Task, prompt: Prompt, chat: bool) -> dict[str, list[Questions]]:
        """By name, each pass over the items in this wording, in chunks. Empty if it cannot be asked in a chat."""

    def tokens(self, encoder: Encoder, asked: Questions) -> int:
        """At most how many tokens `ask` computes. Fails on any text that it would fail on."""

    def ask(self, backbone: Backbone, asked: Questions, progress: Progress) -> list[Any]:
        """The model's raw output for each item."""

    def read(self, task: Task, passes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """The predictions, from each pass's rows in all wordings."""

    def scores(self, test: pd.DataFrame, classes: int) -> list[Score]:
        """What the test items' predictions score."""


def in_chunks(asked: Questions) -> list[Questions]:
    return [asked[index] for index in sorted_chunks(asked.contexts, _CHUNK_ITEMS)]


def answer_scores(
    test: pd.DataFrame, classes: int, method: str, prediction: str, logits: str | None = None
) -> list[Score]:
    """How right the answers are in each wording, and on average over the wordings."""
    columns: dict[str, Any] = {"prediction": prediction, "logits": logits}
    scores = []
    for prompt, own in test.groupby("prompt", sort=False):
        scores += metrics.class_scores(own, classes, VIEW, method, prompt, **columns)
    return scores + metrics.mean_scores(test, classes, VIEW, method, **columns)


def habit_scores(test: pd.DataFrame, method: str, answers: list[str], shares: dict[str, str]) -> list[Score]:
    """How the model answers, right or wrong, in each wording and on average.

    `top_answer_share` is that of the commonest value in any of the columns `answers`. `shares` gives
    further metrics, each the mean of a boolean column.
    """

    def measure(part: pd.DataFrame) -> dict[str, float]:
        counts = [count for column in answers for count in part[column][part[column] >= 0].value_counts()]
        top = {"top_answer_share": max(counts, default=0) / len(part)}
        return top | {metric: float(part[column].mean()) for metric, column in shares.items()}

    scores = []
    for prompt, own in test.groupby("prompt", sort=False):
        scores += metrics.scores_by_slice(own, measure, VIEW, method, prompt)
    return scores + metrics.over_prompts(scores)
