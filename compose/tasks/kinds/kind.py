"""What every kind of task must answer, so that no other file asks which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from compose.conditions import Pooling

if TYPE_CHECKING:
    from torch import Tensor

    from compose.tasks.items import Task
    from compose.tasks.spec import TaskSpec

Row = dict[str, str]
"""One row of the user's table, by column."""
Logits = TypeVar("Logits", "Tensor", NDArray)


@dataclass(frozen=True)
class Kind(ABC):
    """A kind of task. By default a row is one item, which is asked once and probed as one text."""

    name: ClassVar[str]
    metric: ClassVar[str] = "accuracy"
    """The headline metric, unless the task file names another."""
    baselines: ClassVar[tuple[str, ...]]
    """The blind baselines: those that predict a target without the model's hidden states."""
    trains_probe: ClassVar[bool] = True
    """Whether the states are read by a trained probe. Otherwise they are read by the cosine test."""
    has_fixed_classes: ClassVar[bool] = False
    """Whether a class means the same in every item, so that a model can be biased towards one."""
    orders: ClassVar[int] = 1
    """How many questions a row makes, each with its options in another order."""
    template_names: ClassVar[frozenset[str]] = frozenset()
    """The names that `shown` adds to a row, and that templates may use beside its columns."""

    # The task file

    @abstractmethod
    def describes(self, spec: "TaskSpec") -> bool:
        """Whether a task file is of this kind."""

    def check(self, spec: "TaskSpec") -> None:
        """Raise a ValueError that names the fix, if the file's keys do not suit this kind."""
        if not spec.prompts:
            raise ValueError("add `prompts`, each with a `context` and `choices`")
        if (spec.label is None) == (spec.answer is None):
            raise ValueError("give either `label` (a column) or `answer` (the key of the choice that is right)")

    @abstractmethod
    def classes(self, spec: "TaskSpec") -> tuple[str, ...]:
        """The names behind the class numbers in labels and predictions."""

    # Items and questions

    def labelled(self, items: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        """The items of one split, with their final `label`."""
        return items

    def shown(self, spec: "TaskSpec", row: Row, label: int) -> Row:
        """What the templates see of a row whose right answer has the number `label`."""
        return row

    def questions(self, items: pd.DataFrame) -> pd.DataFrame:
        """A row for each question that these items make, under the index of its item."""
        return items

    def choice_keys(self, spec: "TaskSpec", label: int) -> list[str]:
        """The keys under `choices`, in the order of the classes."""
        return list(self.classes(spec))

    # Probed texts

    @abstractmethod
    def probed(
        self, task: "Task", pooling: Pooling, contexts: Iterable[str], candidates: Iterable[list[str]]
    ) -> tuple[pd.DataFrame, Pooling]:
        """A row with its `text` for each state to store, and the tokens to read."""

    def words(self, rows: pd.DataFrame, named: list[list[str]], texts: list[str]) -> list[list[str]]:
        """The columns of words whose tokens the baselines get, given the `named` columns and the probed texts."""
        return named or [texts]

    # Targets and predictions

    def rows_each(self, classes: int) -> int:
        """How many stored states an item has."""
        return 1

    def outputs(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """What a probe classes one state as. It can be tested on another task that has the same outputs."""
        return classes

    def targets(self, labels: NDArray, classes: int) -> NDArray:
        """The output [states] that is right for each state of items with these labels."""
        return labels

    def by_item(self, logits: Logits, classes: int) -> Logits:
        """The logits [items, classes], from a probe's logits [states, outputs]."""
        return logits

    def control_labels(self, labels: NDArray, drawn: NDArray, classes: int) -> NDArray:
        """The control task's labels, given a class that was `drawn` at random for each item's group."""
        return np.asarray(drawn)

    def as_answers(self, predictions: pa.Table) -> pa.Table:
        """What was read from the states, with a `label` and a `prediction` for each question that the model got."""
        return predictions
