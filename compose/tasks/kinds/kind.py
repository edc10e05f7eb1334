"""How a kind of task file turns its rows into items."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.targets import Target
from compose.tasks.entries import Prompt
from compose.tasks.keys import TaskKeys
from compose.tasks.readers.table import Table
from compose.tasks.spelling import folded
from compose.tasks.templates import fill

Row = dict[str, str]
"""One row of the user's table, by column."""


class Scored(NamedTuple):
    """How lm-eval scores a candidate, in characters."""

    start: int
    """What comes before this is only context."""
    length: int
    """The score by length is divided by this."""


@dataclass(frozen=True)
class Kind(ABC):
    """A kind checks its keys of a task file, and reads each row's label and options."""

    target_type: ClassVar[type[Target]]
    template_names: ClassVar[frozenset[str]] = frozenset()
    """The names that `shown` adds to a row, and that templates may use beside its columns."""
    column_keys: ClassVar[tuple[str, ...]] = ()
    """Those of its own keys that name a column which reaches the model."""

    # The task file

    def check(self, spec: TaskKeys) -> None:
        """Raise a ValueError that names the fix, if the file's keys do not suit this kind."""
        if not spec.prompts:
            raise ValueError("add `prompts`, each with a `context` and `choices`")
        if (spec.label is None) == (spec.answer is None):
            raise ValueError("give either `label` (a column) or `answer` (the key of the choice that is right)")

    def columns(self, spec: TaskKeys) -> dict[str, set[str]]:
        """Return the columns that each of the kind's own keys names."""
        return {key: {getattr(spec, key)} - {None} for key in self.column_keys}

    @abstractmethod
    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        """Return the names behind the class numbers in labels and predictions."""

    def prepared(self, spec: TaskKeys, file: Path, tables: dict[str, Table]) -> dict[str, Table]:
        """Return each split's rows, with any column that the kind works out from them."""
        return tables

    def settled(self, spec: TaskKeys, file: Path, tables: Iterable[Table]) -> dict[str, Any]:
        """Return the keys that the task's file leaves to the rows to say."""
        return {}

    # Items and questions

    def read_labels(self, spec: TaskKeys, file: Path, table: Table) -> NDArray:
        """Read each row's label. A kind that has no label column sets them later, in `labelled` or `questions`."""
        return np.zeros(len(table.cells), dtype=np.int64)

    def labelled(self, items: pd.DataFrame, cells: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        """Give the items of one split their final `label`."""
        return items

    def repeats(self, spec: TaskKeys, shown: pd.DataFrame) -> list[str]:
        """Name each row's question by the cells that are `shown`. No question is ever on two sides of a split."""
        return ["\0".join(map(folded, row)) for row in shown.to_numpy()]

    def accepted(self, row: Row) -> list[str]:
        """Return the texts that are right as a written answer."""
        return []

    def right_texts(self, spec: TaskKeys, items: pd.DataFrame, cells: pd.DataFrame) -> list[str] | None:
        """Return the text of each item's right answer, if one text may be right at several places."""
        return None

    def shown(self, spec: TaskKeys, row: Row, label: int) -> Row:
        """Return what the templates see of a row whose right answer has the number `label`."""
        return row

    def preamble(self, row: Row) -> str:
        """Return the instructions and worked examples that a row brings with it."""
        return ""

    def scored(self, row: Row, label: int) -> list[Scored]:
        """Say how each candidate of a verbatim row is scored, in the order of the classes."""
        return []

    def choice_keys(self, spec: TaskKeys, label: int) -> list[str]:
        """Return the keys under `choices`, in the order of the classes."""
        return list(self.classes(spec))

    def candidates(self, spec: TaskKeys, prompt: Prompt, row: Row, label: int) -> list[str]:
        """Render one row's candidates, in the order of the classes."""
        return [fill(prompt.choices[key], row) for key in self.choice_keys(spec, label)]

    # New rows, which a saved probe is given without their right answers

    def option_sets(self, spec: TaskKeys, cells: pd.DataFrame) -> dict[str, list[str]]:
        """Return the options that the task's rows get from one another, and that new rows cannot bring."""
        return {}

    def option_columns(self, spec: TaskKeys) -> list[str]:
        """Return the columns from which `unlabelled` works out a new row's options."""
        return []

    def unlabelled(self, spec: TaskKeys, table: Table, option_sets: dict[str, list[str]]) -> dict[str, list[str]]:
        """Return the columns that `candidates` needs beside a template's, for rows that are given the label 0."""
        return {}

    def answer_names(self, spec: TaskKeys, row: Row) -> list[str]:
        """Name what may be predicted for a new row, in the order of its candidates."""
        return self.choice_keys(spec, 0)
