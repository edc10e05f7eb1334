"""What is predicted of an item. This is all that probes, verdicts and the report know of a task's kind."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Logits = TypeVar("Logits", "Tensor", NDArray)

MARKINGS = {
    "sole": "it gives an accepted text and no rival, such as another number or another of the task's answers",
    "exact": "it is an accepted text",
    "contains": "it contains an accepted text, not just by repeating the question",
}
"""When a written answer is right, under each built-in marking."""

_OF_WORDS = ("surface", "lexical", "lexical_whole_text")
_SWAPPED = "/swapped"


@dataclass(frozen=True)
class Target:
    """The type of a task's labels. By default an item is asked once, and a probe classes its one state."""

    classes: tuple[str, ...]
    """The names behind the class numbers in labels and predictions."""

    name: ClassVar[str]
    """Results record this as their `kind`."""
    metrics: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "weighted_f1")
    """The metrics that a task file may name."""
    metric: ClassVar[str] = "accuracy"
    """The headline metric, unless the task file names another."""
    baselines: ClassVar[tuple[str, ...]] = ()
    """The methods that predict a label without the model's hidden states."""

    @property
    def rows_each(self) -> int:
        """An item has so many stored states, or as many as its `n_options` if it has that column."""
        return 1

    @property
    def outputs(self) -> tuple[str, ...]:
        """A probe classes a state as one of these. It can be tested on another task that has the same."""
        return self.classes

    def of_states(self, labels: NDArray) -> NDArray:
        """Return the output [states] that is right for each state of items with these labels."""
        return labels

    def by_item(self, logits: Logits) -> Logits:
        """Turn a probe's logits [states, outputs] into logits [items, classes]."""
        return logits

    def control_labels(self, labels: NDArray, drawn: NDArray) -> NDArray:
        """Return the control task's labels, given a class that was `drawn` at random for each item's group."""
        return drawn

    def questions(self, items: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each question that these items make, under the index of its item."""
        return items

    def as_answers(self, predictions: pa.Table) -> pa.Table:
        """Turn what was read from the states into a `label` and a `prediction` for each question that was asked."""
        return predictions


class Classes(Target):
    """One of a few classes, which mean the same in every item. So a model can be biased towards one."""

    name = "choice"
    metrics = (*Target.metrics, "auroc")
    metric = "weighted_f1"
    baselines = (*_OF_WORDS, "group_majority")


class Quantity(Target):
    """A number, held as a float and predicted by regression. Its one class is its name."""

    name = "number"
    metrics = ("r2",)
    metric = "r2"
    baselines = (*_OF_WORDS, "group_majority")


class RightCandidate(Target):
    """A place among the item's own candidates. A probe rates the state of each, and picks the best."""

    name = "candidates"
    baselines = (*_OF_WORDS, "candidates_only")

    @property
    def rows_each(self) -> int:
        return len(self.classes)

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("wrong candidate", "right candidate")

    def of_states(self, labels: NDArray) -> NDArray:
        return (labels[:, None] == np.arange(self.rows_each)).ravel()

    def by_item(self, logits: Logits) -> Logits:
        return (logits[:, 1] - logits[:, 0]).reshape(-1, self.rows_each)

    def control_labels(self, labels: NDArray, drawn: NDArray) -> NDArray:
        return (labels + drawn) % self.rows_each  # a text does not show its place, so the draw moves the right one


class RightOption(RightCandidate):
    """A place among options whose number, names and lengths differ from item to item."""

    name = "options"
    metrics = ("accuracy",)


class WrittenAnswer(Target):
    """Any of some accepted texts, which the model must write. Only its errors are probed."""

    name = "open"
    metrics = ("accuracy",)


class NearerWord(Target):
    """Which of two words is nearer to an anchor. It is asked in both orders, and cosines stand in for a probe."""

    name = "similarity"
    baselines = ("token_overlap",)

    @property
    def rows_each(self) -> int:
        return 3

    def questions(self, items: pd.DataFrame) -> pd.DataFrame:
        twice = items.loc[items.index.repeat(2)]
        return twice.assign(label=[0, 1] * len(items), item=twice["item"] + ["", _SWAPPED] * len(items))

    def as_answers(self, predictions: pa.Table) -> pa.Table:
        """A triple's `correct` counts for both orders. A credit of one half is right in one of them."""
        credit, items = predictions["correct"].to_numpy().astype(float), predictions["item"].to_pylist()
        return pa.table(
            {
                "item": items + [item + _SWAPPED for item in items],
                "group": predictions["group"].to_pylist() * 2,
                "label": np.repeat([0, 1], len(items)),
                "prediction": np.concatenate([credit < 0.5, credit > 0.5]).astype(int),
            }
        )


TARGETS = {one.name: one for one in (Classes, Quantity, RightCandidate, RightOption, WrittenAnswer, NearerWord)}
