"""Tasks with a label column: every item has the same few classes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import NDArray

from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.tasks.kinds.kind import Kind
from compose.tasks.labels import class_of
from compose.tasks.readers.table import Table, folded
from compose.tasks.templates import columns_of

if TYPE_CHECKING:
    from compose.tasks.items import Task
    from compose.tasks.spec import TaskSpec


class Choice(Kind):
    """In a choice task a column holds each row's class, which the probe predicts from the question."""

    name = "choice"
    metric = "weighted_f1"
    baselines = ("surface", "lexical", "group_majority")
    has_fixed_classes = True

    def describes(self, spec: "TaskSpec") -> bool:
        return spec.kind == self.name and spec.answer is None

    def classes(self, spec: "TaskSpec") -> tuple[str, ...]:
        return tuple(spec.prompts[0].choices)

    def read_labels(self, spec: "TaskSpec", file: Path, table: Table) -> NDArray:
        classes, cells = self.classes(spec), table.cells[spec.label]
        numbers = cells.map({cell: class_of(cell, classes) for cell in cells.unique()})
        if (unknown := numbers.isna()).any():
            cell = cells[unknown.idxmax()]
            several = sum(folded(name) == folded(cell) for name in classes) > 1
            raise ComposeError(
                f'{table.origin.at(unknown.idxmax())}: the label "{" ".join(cell.split())[:80]}" is '
                f"{'more than one' if several else 'none'} of {', '.join(classes)}. "
                f"Correct it, or add it to `choices` in {file.name}."
            )
        return numbers.to_numpy(dtype="int64")

    def probed(
        self, task: "Task", pooling: Pooling, contexts: Iterable[str], candidates: Iterable[list[str]]
    ) -> tuple[pd.DataFrame, Pooling]:
        first = task.spec.prompts[0]
        if task.spec.probe_text is None and (unseen := first.choice_columns - columns_of(first.context)):
            raise ComposeError(
                f'the first prompt of {task.file.name} has "{min(unseen)}" only in its choices, so a probe of its '
                "context would not see the whole item. Add `probe_text`, or set `probe: false`."
            )
        # Stripped, so that the probed token is the one from which the answer is predicted.
        return task.items.assign(text=[context.rstrip() for context in contexts]), pooling
