"""Tasks whose label is a quantity, which a ridge probe predicts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.conditions import Pooling
from compose.errors import ComposeError
from compose.tasks.kinds.kind import Kind
from compose.tasks.readers.table import InvalidRows, Table
from compose.tasks.templates import columns_of

if TYPE_CHECKING:
    from compose.tasks.items import Task
    from compose.tasks.spec import TaskSpec

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


class Number(Kind):
    """In a number task a column holds each row's quantity. The model is probed for it, and is asked nothing."""

    name = "number"
    metric = "r2"
    metrics = ("r2",)
    baselines = ("surface", "lexical", "lexical_whole_text", "group_majority")
    predicts_number = True

    def check(self, spec: "TaskSpec") -> None:
        if spec.prompts or spec.shots or spec.answer or spec.options or not spec.probe:
            raise ValueError("a number is only probed. Remove `prompts`, `shots`, `answer`, `options` and `probe`")
        if not (spec.label and columns_of(spec.probe_text or "")):
            raise ValueError('a number needs `label` (a column) and a `probe_text` with a column, as in "{{ name }}"')

    def classes(self, spec: "TaskSpec") -> tuple[str, ...]:
        return (str(spec.label),)

    def read_labels(self, spec: "TaskSpec", file: Path, table: Table) -> NDArray:
        cells = table.cells[spec.label].str.strip().str.replace("\N{MINUS SIGN}", "-")
        # "1,500" is 1.5 only where another cell, such as "2,25", shows that the commas are decimal ones.
        has_decimal_commas = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
        if has_decimal_commas and not cells.str.contains(".", regex=False).any():
            cells = cells.str.replace(",", ".")
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        if (invalid := ~np.isfinite(numbers)).any():
            problems = table.cells[spec.label][invalid].map(lambda cell: f'"{cell[:80]}" is not a plain number')
            raise InvalidRows(table.origin, problems, "Write it as in 1500.25, with no unit or thousands separator")
        sizes = np.abs(numbers)
        for end in (0, -1) if len(numbers) > 10 else ():
            if np.isclose(2 * numbers[end], numbers.sum(), rtol=1e-4, atol=0) and (sizes >= sizes[end]).sum() == 1:
                problem = pd.Series(f'"{spec.label}" is the total of the other rows', cells.index[[end]])
                raise InvalidRows(table.origin, problem, "Remove that row")
        return numbers

    def cautions(self, task: "Task") -> Iterator[str]:
        cells = task.cells[task.spec.label].str.strip()
        pointed = cells[cells.str.contains(".", regex=False)]
        if len(pointed) and pointed.str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}").all():
            yield (
                f'the point in numbers such as {pointed.iloc[0]} in "{task.spec.label}" is read as a decimal point. '
                "If it separates thousands, remove it."
            )
        test = task.items[task.items["split"] == "test"]
        squares = (test["label"] - test["label"].mean()) ** 2
        if len(test) >= 20 and squares.max() > squares.sum() / 2:
            yield (
                f"one number, in {task.where(test['item'][squares.idxmax()])}, holds most of the test items' variance, "
                "and so decides R². Check it, or probe the numbers' logarithms."
            )

    def labelled(self, items: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        if items["label"].nunique() < 2:
            raise ComposeError(
                f"every {items['split'].iloc[0]} item has the same number, so there is no variance to explain. "
                "Add rows with other numbers, or raise any limit."
            )
        return items

    def probed(
        self, task: "Task", pooling: Pooling, contexts: Iterable[str], candidates: Iterable[list[str]]
    ) -> tuple[pd.DataFrame, Pooling]:
        return task.items.assign(text=[context.rstrip() for context in contexts]), pooling
