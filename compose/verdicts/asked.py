"""Every way in which the model was asked, with its answers to the test items and to the validation items."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from compose.results import StageResult
from compose.results.predictions import Predictions, read_rows, rows_where

_COLUMNS = {
    "logprob": {
        "logprob": "prediction",
        "logprob_length": "prediction_length",
        "logprob_pmi": "prediction_pmi",
        "logprob_calibrated": "prediction_calibrated",
    },
    # The lenient reading looks for the right answer in the output, so it is no answer that the model chose.
    "mcq": {"mcq_strict": "prediction"},
}
"""By stage and method, the column that holds the answers."""
_SCORES = {"logprob": "scores", "logprob_length": "scores_length", "logprob_pmi": "scores_pmi"}
"""The columns by which AUROC ranks the answers. Calibration keeps their order, and a generated answer has no score."""


@dataclass(frozen=True)
class AnswerSet:
    """The model's answers by one method, to one prompt template or to all of them."""

    method: str
    prompt: str
    """The template's name, or `mean` for all."""
    test: Predictions
    validation: Predictions | None

    def only(self, prompt: str) -> "AnswerSet":
        """Keep the answers to one template."""
        return AnswerSet(self.method, prompt, self.test.only(prompt), self.validation and self.validation.only(prompt))


def asks_model(result: StageResult) -> bool:
    """Say whether a result holds the model's answers."""
    return result.folder.name.partition("-")[0] in _COLUMNS


def read_answers(results: Iterable[StageResult]) -> Iterator[AnswerSet]:
    """Yield the answers of each method, over all of its prompt templates."""
    for result in filter(asks_model, results):
        stage, _, alias = result.folder.name.partition("-")
        ranked = _SCORES if result.subject.metric == "auroc" else {"logprob": _SCORES["logprob"]}
        columns = ["split", "prompt", "order", *ranked.values(), *_COLUMNS[stage].values()]
        table = read_rows(result, "predictions", columns)
        for method, column in _COLUMNS[stage].items():
            if table is not None and column in table.column_names:
                logits = ranked.get(method, "")
                test, held = (rows_where(table, split=split) for split in ("test", "validation"))
                validation = Predictions.of(held, column, logits) if len(held) else None
                name = f"{method}:{alias}" if alias else method
                yield AnswerSet(name, "mean", Predictions.of(test, column, logits), validation)


def best_on_validation(answer_sets: list[AnswerSet], metric: str) -> AnswerSet | None:
    """Choose the answers that do best on validation items; the first of several such.

    The methods are asked samples of different sizes, so each score is first lowered by the most that two standard
    errors can be. The result is None if any set has no validation items.
    """
    held = [one.validation for one in answer_sets if one.validation and one.validation.has(metric)]
    if not held or len(held) < len(answer_sets):
        return None
    return answer_sets[int(np.argmax([answers.value(metric) - answers.n**-0.5 for answers in held]))]
