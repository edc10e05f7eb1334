"""The further questions that a verdict needs: every template on all the compared items, and one with examples."""

from dataclasses import dataclass, field, replace
from functools import cache
from heapq import nlargest
from typing import ClassVar

import pandas as pd

from compose.engine.encoding import Encoder
from compose.errors import ComposeError
from compose.job import Job
from compose.job.trainer import sorted_chunks
from compose.results import Score, metrics
from compose.statistics.choices import padded
from compose.tasks import Prompt, Questions, Task
from compose.tasks.compared import WITH_EXAMPLES, compared_items, questions_about, with_examples
from compose.verdicts.finding import FEWEST_FOR_VERDICT
from compose.verdicts.stored import CHOICES, OUTPUTS
from functional.logprob import LogProbScorer
from functional.mcq import MultipleChoiceScorer
from functional.requests import Requests, best
from functional.scorer import VIEW

_SHOTS = (8, 4, 2)
_CHUNK_ITEMS = 512
_LONGEST_TRIED = 4
"""So many of an item's candidates show whether it fits the model."""
_LONGEST_EXAMPLES = 4000
"""Characters. Beyond them, fewer examples are shown."""


def further_scorer(job: Job, scorer: LogProbScorer) -> "FurtherScorer | None":
    """Make what asks all that the `scorer` leaves unasked. With too few items for a verdict, nothing needs it."""
    task, items, found = job.task, compared_items(job.task), []
    if len(items) < FEWEST_FOR_VERDICT:
        return None
    prompts = scorer.prompts(job)
    for prompt in prompts:
        asked = pd.concat(chunk.items["item"] for chunk in scorer.passes(task, prompt)["asked"])
        if len(unasked := items[~items["item"].isin(asked)]):
            found.append(questions_about(task, prompt, unasked))
    # A masked model would read the examples again for every token that it scores.
    if not task.spec.shots and job.model.kind.can_generate:
        found += _with_examples_that_fit(task, prompts[0], items, job.encoder)
    chunks = [asked[index] for asked in found for index in sorted_chunks(asked.contexts, _CHUNK_ITEMS)]
    return FurtherScorer(questions=chunks) if chunks else None


def further_choices(job: Job, scorer: MultipleChoiceScorer) -> "FurtherChoices":
    """Make what asks the other compared items in the way that the `scorer` asks the test items."""
    return FurtherChoices(scorer.max_new_tokens, scorer.both_orders)


def _with_examples_that_fit(task: Task, prompt: Prompt, items: pd.DataFrame, encoder: Encoder) -> list[Questions]:
    size = cache(lambda text: max(len(encoder.tokenizer.tokenize(one)) for one in (text, text.lstrip())))
    for shots in _SHOTS:
        try:
            parts = with_examples(task, prompt, items, shots)
            if parts and (shots == _SHOTS[-1] or min(map(len, parts[0].contexts)) <= _LONGEST_EXAMPLES):
                for asked in (Requests.of(part).asked for part in parts):
                    encoder.answers(asked.contexts, [nlargest(_LONGEST_TRIED, row, size) for row in asked.candidates])
                return parts
        except ComposeError:  # the texts are too long for the model, or too many rows are alike
            continue
    return []


@dataclass(frozen=True)
class FurtherScorer(LogProbScorer):
    """This scorer asks the questions that it is given, and scores only those with worked examples."""

    questions: list[Questions] = field(default_factory=list)
    lens: bool = False

    folder: ClassVar[str] = OUTPUTS  # type: ignore[misc]

    @property
    def options(self) -> dict[str, object]:
        return {}

    def passes(self, task: Task, prompt: Prompt) -> dict[str, list[Questions]]:
        return {"asked": [one for one in self.questions if one.prompt in (prompt.name, prompt.name + WITH_EXAMPLES)]}

    def read(self, task: Task, passes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        table = passes["asked"]
        scores = padded(table["scores"].tolist(), len(task.classes))
        return table.assign(scores=list(scores), prediction=best(task, scores, table)[0])

    def scores(self, task: Task, test: pd.DataFrame) -> list[Score]:
        rows = test[test["prompt"].str.endswith(WITH_EXAMPLES)]
        found = metrics.prompt_scores(rows, VIEW, "logprob_examples", "prediction", "scores") if len(rows) else []
        return [score for score in found if score.prompt != "mean"]


@dataclass(frozen=True)
class FurtherChoices(MultipleChoiceScorer):
    """This scorer asks the compared items that are no test items by multiple choice, and scores nothing."""

    folder: ClassVar[str] = CHOICES  # type: ignore[misc]

    def passes(self, task: Task, prompt: Prompt) -> dict[str, list[Questions]]:
        return super().passes(
            replace(task, items=compared_items(task).query("split != 'test'").assign(split="test")), prompt
        )

    def read(self, task: Task, passes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        table = super().read(task, passes)
        return table.assign(split=table["item"].map(task.items.set_index("item")["split"]))

    def scores(self, task: Task, test: pd.DataFrame) -> list[Score]:
        return []
