"""Marking the answers that a model has written, by the task's `marking`."""

import pkgutil
from collections.abc import Callable

import numpy as np
import pandas as pd

from compose.errors import ComposeError, first_line
from compose.targets import MARKINGS
from compose.tasks.kinds.kind import Row
from compose.tasks.matching import contains, is_exact
from compose.tasks.rivals import Mark, Rivals
from compose.tasks.task import Task


def marks(task: Task, answers: pd.DataFrame) -> pd.DataFrame:
    """Mark each `output`, given whether it was `cut_off` and its `question`: the filled template without examples.

    `answers` keep their index in `task.items`. The result has their order, and the columns `accepted`, `exact` and
    `contains`, then `right` and `unsettled` by the task's marking. An unsettled answer is not right.
    """
    function, rivals, found = marking_function(task), Rivals(task.accepted_texts), []
    given = zip(task.rows(answers.index), answers["question"], answers["output"], answers["cut_off"], strict=True)
    for row, question, output, cut_off in given:
        accepted = task.kind.accepted(row)
        marked = {"exact": is_exact(output, accepted), "contains": contains(output, accepted, question)}
        if task.spec.marking == "sole":
            mark = rivals.mark(output, accepted, question, cut_off)
        else:
            right = _called(task, function, output, accepted, row) if function else marked[task.spec.marking]
            mark = Mark.RIGHT if right else Mark.WRONG
        found.append((accepted, *marked.values(), mark is Mark.RIGHT, mark is Mark.UNSETTLED))
    return pd.DataFrame(found, columns=["accepted", "exact", "contains", "right", "unsettled"])


def marking_function(task: Task) -> Callable[..., object] | None:
    """Import the user's function that `marking` names, or return None if it names a built-in marking."""
    if task.spec.marking in MARKINGS:
        return None
    try:
        return task.marker or pkgutil.resolve_name(task.spec.marking)
    except Exception as error:  # importing the user's module may raise anything
        raise ComposeError(
            f"`marking: {task.spec.marking}` in {task.file.name} cannot be imported ({first_line(error)}). "
            "Correct it, or put its module in the current folder or on PYTHONPATH."
        ) from None


def _called(task: Task, function: Callable[..., object], output: str, accepted: list[str], row: Row) -> bool:
    try:
        mark = function(output=output, accepted=list(accepted), row=dict(row))
    except ComposeError:
        raise
    except Exception as error:  # the user's function may raise anything
        problem = f"raised {type(error).__name__} ({first_line(error)})"
    else:
        if isinstance(mark, bool | np.bool_):
            return bool(mark)
        problem = f"returned {repr(mark)[:80]}"  # a score of 0.2, or the text "no", would count as right
    raise ComposeError(
        f"the marking {task.spec.marking} {problem} for the answer {output[:80]!r}. It must take `output`, `accepted` "
        "and `row`, and return True or False. Correct it and run again: the model's answers are kept."
    )
