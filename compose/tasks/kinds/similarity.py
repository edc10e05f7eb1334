"""Similarity tasks: is one word closer in meaning to an anchor than another is?"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind, Row

_SWAPPED = "/swapped"


class Similarity(Kind):
    """In a similarity task a row is three words, which are asked in both orders and go to the cosine test."""

    name = "similarity"
    baselines = ("token_overlap",)
    trains_probe = False
    orders = 2
    template_names = frozenset(["anchor", "first", "second"])
    column_keys = ("anchor", "near", "far")

    def check(self, spec: TaskKeys) -> None:
        if not (spec.anchor and spec.near and spec.far):
            raise ValueError("a similarity task names three columns: `anchor`, `near` and `far`")
        if spec.prompts and set(spec.prompts[0].choices) != set(self.classes(spec)):
            raise ValueError("the `choices` of a similarity task are `first` and `second`")
        if spec.label or spec.answer or spec.sets or spec.probe_text:
            raise ValueError("a similarity task takes no `label`, `answer`, `sets` or `probe_text`")

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return ("first", "second")

    def shown(self, spec: TaskKeys, row: Row, label: int) -> Row:
        anchor, near, far = (row[str(column)] for column in (spec.anchor, spec.near, spec.far))
        first, second = (far, near) if label else (near, far)
        return row | {"anchor": anchor, "first": first, "second": second}

    def questions(self, items: pd.DataFrame) -> pd.DataFrame:
        twice = items.loc[items.index.repeat(2)]
        return twice.assign(label=[0, 1] * len(items), item=twice["item"] + ["", _SWAPPED] * len(items))

    def probed(self, spec: TaskKeys, items: pd.DataFrame, rows: Iterable[Row], contexts: Iterable[str]) -> pd.DataFrame:
        words = [row[str(column)] for row in rows for column in (spec.anchor, spec.near, spec.far)]
        thrice = items.loc[items.index.repeat(3)].reset_index(drop=True).drop(columns="label")
        return thrice.assign(word=words, text=[f"{spec.carrier.rstrip()} {word.strip()}" for word in words])

    def words(self, rows: pd.DataFrame, named: list[list[str]], texts: list[str]) -> list[list[str]]:
        return [rows["word"].str.strip().tolist()]

    def rows_each(self, classes: int) -> int:
        return 3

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
