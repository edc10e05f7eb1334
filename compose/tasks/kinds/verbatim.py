"""Options and open tasks whose texts lm-eval has written. They are asked as it asks them, and nothing is tidied."""

import json
from pathlib import Path

import pandas as pd

from compose.errors import ComposeError
from compose.tasks import pointers
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind, Row, Scored
from compose.tasks.kinds.open import ACCEPTED, Open
from compose.tasks.kinds.options import OPTIONS, PLACE, Options, rotated
from compose.tasks.readers.table import Table

PREAMBLE = "the text before the row's question"
"""This column holds a description and worked examples. No template names it, so it sets no two rows apart."""
_SCORED = "how the row's options are scored"


class _Verbatim(Kind):
    """The rows come with every column that the kind would work out."""

    def prepared(self, spec: TaskKeys, file: Path, tables: dict[str, Table]) -> dict[str, Table]:
        return tables

    def preamble(self, row: Row) -> str:
        return row[PREAMBLE]

    def option_columns(self, spec: TaskKeys) -> list[str]:
        raise ComposeError(
            f"lm-eval wrote the prompts of {spec.name}, so its probe cannot write them for new rows. "
            "Fit the probe on a task file of Compose's own."
        )


class VerbatimOptions(_Verbatim, Options):
    """The options keep their published order, their white space and their copies."""

    @staticmethod
    def cells(candidates: list[str], scored: list[Scored], right: int) -> Row:
        """Make the cells that hold a row's options. As in any options task, the right one is stored first."""
        listed: dict[str, list] = {OPTIONS: candidates, _SCORED: scored}
        cells = {name: json.dumps(one[right:] + one[:right], ensure_ascii=False) for name, one in listed.items()}
        return cells | {PLACE: str(right)}

    def labelled(self, items: pd.DataFrame, cells: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        """Multiple choice may still list them backwards, unless they point at one another."""
        items = super().labelled(items, cells, classes, seed)
        rows = zip(cells.loc[items.index, OPTIONS], items["label"], strict=True)
        published = (rotated(cell, label) for cell, label in rows)
        return items.assign(keeps_order=[pointers.keeps_order([text.strip() for text in row]) for row in published])

    def scored(self, row: Row, label: int) -> list[Scored]:
        return [Scored(*entry) for entry in rotated(row[_SCORED], label)]


class VerbatimOpen(_Verbatim, Open):
    """The prompt and the answer keep their white space, and lm-eval marks the answer."""

    @staticmethod
    def cells(accepted: list[str]) -> Row:
        """Make the cell that holds a row's accepted texts."""
        return {ACCEPTED: json.dumps(accepted, ensure_ascii=False)}

    def check(self, spec: TaskKeys) -> None:
        """No user wrote these keys, so a backslash in a stop string is no slip."""


VERBATIM: dict[str, Kind] = {"open": VerbatimOpen(), "options": VerbatimOptions()}
