"""Tasks whose label is a quantity, which a ridge probe predicts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.errors import ComposeError
from compose.targets import Quantity
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind
from compose.tasks.numerals import DecimalMark, decimal_mark, value_of
from compose.tasks.readers.table import InvalidRows, Table, find_column
from compose.tasks.templates import columns_of


class Number(Kind):
    """In a number task a column holds each row's quantity. The model is probed for it, and is asked nothing."""

    target_type = Quantity

    def check(self, spec: TaskKeys) -> None:
        if spec.prompts or spec.shots or spec.answer or spec.options or not spec.probe:
            raise ValueError("a number is only probed. Remove `prompts`, `shots`, `answer`, `options` and `probe`")
        if not (spec.label and columns_of(spec.probe_text or "")):
            raise ValueError('a number needs `label` (a column) and a `probe_text` with a column, as in "{{ name }}"')

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return (str(spec.label),)

    def settled(self, spec: TaskKeys, file: Path, tables: Iterable[Table]) -> dict[str, Any]:
        if spec.decimal:
            return {}
        tables, setting = list(tables), f"`label` in {file.name}"
        columns = [table.cells[find_column(table.origin, table.cells, str(spec.label), setting)] for table in tables]
        mark = decimal_mark(tables, pd.concat(columns, keys=range(len(tables))), file.name)
        return {} if mark == "." else {"decimal": mark}

    def read_labels(self, spec: TaskKeys, file: Path, table: Table) -> NDArray:
        cells = table.cells[spec.label]
        mark: DecimalMark = spec.decimal or "."
        numbers = cells.map(lambda cell: value_of(cell, "." if cell in table.numerals else mark)).to_numpy(dtype=float)
        if (invalid := ~np.isfinite(numbers)).any():
            problems = cells[invalid].map(lambda cell: f'"{cell[:80]}" is not a plain number')
            raise InvalidRows(table.origin, problems, f"Write it as in 1500{mark}25, with no unit")
        sizes = np.abs(numbers)
        for end in (0, -1) if len(numbers) > 10 else ():
            if np.isclose(2 * numbers[end], numbers.sum(), rtol=1e-4, atol=0) and (sizes >= sizes[end]).sum() == 1:
                problem = pd.Series(f'"{spec.label}" is the total of the other rows', cells.index[[end]])
                raise InvalidRows(table.origin, problem, "Remove that row")
        return numbers

    def labelled(self, items: pd.DataFrame, cells: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        if items["label"].nunique() < 2:
            raise ComposeError(
                f"every {items['split'].iloc[0]} item has the same number, so there is no variance to explain. "
                "Add rows with other numbers, or raise any limit."
            )
        return items
