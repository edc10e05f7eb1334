"""Tasks with a label column: every item has the same few classes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.tasks.kinds.kind import Kind
from compose.tasks.templates import columns_of

if TYPE_CHECKING:
    from compose.tasks.items import Task
    from compose.tasks.spec import TaskSpec


class Choice(Kind):
    """The probe reads the question, and predicts the label."""

    name = "choice"
    metric = "weighted_f1"
    baselines = ("surface", "lexical", "group_majority")
    has_fixed_classes = True

    def describes(self, spec: "TaskSpec") -> bool:
        return spec.kind == "choice"

    def classes(self, spec: "TaskSpec") -> tuple[str, ...]:
        return tuple(spec.prompts[0].choices)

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
