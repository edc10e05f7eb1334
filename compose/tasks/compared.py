"""The items on which a verdict is reached, and the worked examples with which they are also asked."""

from dataclasses import replace

import numpy as np
import pandas as pd

from compose.targets import RightCandidate
from compose.tasks import sampling
from compose.tasks.entries import Prompt
from compose.tasks.prompts import Questions, questions
from compose.tasks.task import Task, worked

WITH_EXAMPLES = "+examples"
"""This ends the name of the prompt template that has worked examples."""


def compared_items(task: Task) -> pd.DataFrame:
    """Sample the items of all splits, across as many groups as there are, but for those of any worked examples."""
    items = task.items[~task.items["group"].isin(task.example_groups)]
    options = len(task.classes) if isinstance(task.target, RightCandidate) else 1
    counts = np.broadcast_to(items.get("n_options", options), len(items))
    held_out = (items["split"] == "test").to_numpy() if task.spec.hold_out else None
    groups, costs = pd.factorize(items["group"])[0], sampling.comparison_costs(counts)
    return items[sampling.spread_sample(groups, costs, task.spec.compared_items, task.seed, held_out)]


def questions_about(task: Task, prompt: Prompt, items: pd.DataFrame) -> Questions:
    """Render these items, whatever their splits."""
    asked = questions(replace(task, items=items.assign(split="test")), prompt)
    return replace(asked, items=asked.items.assign(split=task.target.questions(items)["split"].to_numpy()))


def with_examples(task: Task, prompt: Prompt, items: pd.DataFrame, shots: int) -> list[Questions]:
    """Render the items after worked examples of other groups. It is empty if the task has too few groups for that.

    The items that share a group with the first set of examples get a second set.
    """
    pool = task.items[task.items["split"] != "test"]
    pool = pool if pool["group"].nunique() >= 2 * shots else task.items[:0] if task.spec.hold_out else task.items
    pool = pool.iloc[sampling.mixed_order(pool["label"].to_numpy(), task.seed)]
    drawn = _one_of_each_group(pool, 2 * shots)
    if len(drawn) < 2 * shots:
        return []
    first, second = drawn[:shots], drawn[shots:]
    is_near = items["group"].isin(first["group"])
    named, spec = prompt.model_copy(update={"name": prompt.name + WITH_EXAMPLES}), task.spec
    found = []
    for examples, part in ((first, items[~is_near]), (second, items[is_near])):
        rows = worked(spec, examples, task.cells)
        # A pattern in the order of the answers would be continued, whatever the question.
        shuffled = [rows[at] for at in np.random.default_rng(task.seed).permutation(shots)]
        spare = worked(spec, pool[~pool["group"].isin(part["group"])][:shots], task.cells)
        shown = replace(task, spec=spec.model_copy(update={"shots": shots}), examples=shuffled + spare)
        found += [questions_about(shown, named, part)] if len(part) else []
    return found


def _one_of_each_group(pool: pd.DataFrame, count: int) -> pd.DataFrame:
    """Take rows of different groups, with the labels in turn."""
    pool = pool.drop_duplicates(["group", "label"])
    pool = pool.iloc[np.argsort(pool.groupby("label").cumcount().to_numpy(), kind="stable")]
    return pool.drop_duplicates("group")[:count]
