"""Asking a model whether its own answer is true (Kadavath et al., 2022)."""

from collections.abc import Sequence

import pandas as pd

from compose.tasks.entries import Prompt
from compose.tasks.prompts import Questions
from compose.tasks.task import Task
from compose.tasks.templates import fill

# The worked examples show a base model the format. They come first, where the engine computes them once.
DEFAULT = Prompt(
    context=(
        "Say whether each answer is true or false.\n\n"
        "Q: How many legs does a spider have?\nA: Five\nTrue or false: False\n\n"
        "Q: What colour is a ripe banana?\nA: Yellow\nTrue or false: True\n\n"
        "Q: Which day comes after Monday?\nA: Tuesday\nTrue or false: True\n\n"
        "Q: What do bees make?\nA: Milk\nTrue or false: False\n\n"
        '{{ (asked ~ " " ~ output) | trim }}\nTrue or false:'
    ),
    choices={"true": " True", "false": " False"},
)


def truth_questions(task: Task, items: pd.DataFrame, asked: Sequence[str], outputs: Sequence[str]) -> Questions:
    """Render the question about each item's output. Its candidates are the word for true, and that for false.

    `items` keep their index in `task.items`, and `asked` are their own filled templates, without worked examples.
    """
    prompt = task.spec.p_true or DEFAULT
    given = zip(task.rows(items.index), asked, outputs, strict=True)
    rows = [row | {"asked": question.rstrip(), "output": output} for row, question, output in given]
    candidates = [[fill(prompt.choices[key], row) for key in ("true", "false")] for row in rows]
    return Questions("p_true", items, [fill(prompt.context, row) for row in rows], candidates)
