"""Tasks in which the model writes its answer, which is then marked against the accepted texts."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from compose.conditions import Pooling
from compose.tasks import pointers
from compose.tasks.entries import Names, Prompt
from compose.tasks.kinds.kind import Kind, Row
from compose.tasks.readers.table import InvalidRows, Table, column_key, find_column, folded
from compose.tasks.templates import columns_of, fill

if TYPE_CHECKING:
    from compose.tasks.items import Task
    from compose.tasks.spec import TaskSpec

MARKINGS = ("exact", "contains")

_ACCEPTED = "the row's accepted texts"
"""This column is added to the rows. It holds a JSON list."""
_IMPORT_PATH = re.compile(r"\w+(\.\w+)*[.:]\w+")


class Open(Kind):
    """In an open task the model writes its answer. There are no classes, and only its errors are probed."""

    name = "open"
    metrics = ("accuracy",)
    baselines = ()
    writes_answers = True

    class Keys(Kind.Keys):
        stop: Names = Field(["\n"])
        max_new_tokens: PositiveInt = 32
        marking: str = "contains"

    def check(self, spec: "TaskSpec") -> None:
        if not spec.correct or spec.label or spec.answer or spec.options or spec.options_by or spec.correct_as:
            raise ValueError("give `correct` (the column of accepted texts), and no `label`, `answer` or `options`")
        if not spec.prompts or any(prompt.choices or prompt.option for prompt in spec.prompts):
            raise ValueError("add `prompts`, each with a `context` and with no `choices` or `option`")
        if spec.probe_text is not None or spec.words or spec.pairs:
            raise ValueError("only the question and the answer are probed. Remove `probe_text`, `words` and `pairs`")
        if any(not stop or "\\n" in stop for stop in spec.stop):
            raise ValueError('a `stop` string is empty or holds a backslash and an n. Write a line break as "\\n"')
        if spec.marking not in MARKINGS and not _IMPORT_PATH.fullmatch(spec.marking):
            raise ValueError(f"`marking` is {', '.join(MARKINGS)} or a function's import path, as in my_module.mark")

    def columns(self, spec: "TaskSpec") -> dict[str, set[str]]:
        return {"correct": {_ACCEPTED}}

    def classes(self, spec: "TaskSpec") -> tuple[str, ...]:
        return ("answer",)

    def prepared(self, spec: "TaskSpec", file: Path, tables: dict[str, Table]) -> dict[str, Table]:
        return {
            split: replace(table, cells=table.cells.assign(**{_ACCEPTED: _accepted_cells(spec, file, table)}))
            for split, table in tables.items()
        }

    def read_labels(self, spec: "TaskSpec", file: Path, table: Table) -> NDArray:
        if (empty := table.cells[_ACCEPTED] == "[]").any():
            problem = f'"{spec.correct_columns[0]}" holds no accepted text'
            raise InvalidRows(table.origin, pd.Series(problem, table.cells.index[empty]), "Fill it in")
        return np.zeros(len(table.cells), dtype=np.int64)

    def repeats(self, spec: "TaskSpec", cells: pd.DataFrame) -> list[str]:
        context = spec.prompts[0].context
        asked = (folded(fill(context, row)) for row in cells[sorted(columns_of(context))].to_dict("records"))
        return [re.sub(r" ?[?.]+(?!\S)", "", question) for question in asked]  # its closing mark may be missing

    def accepted(self, row: Row) -> list[str]:
        return json.loads(row[_ACCEPTED])

    def candidates(self, spec: "TaskSpec", prompt: Prompt | None, row: Row, label: int) -> list[str]:
        """The first accepted text is the answer that a worked example shows."""
        is_spaced = prompt is None or (prompt.example or prompt.context)[-1:].isspace()
        return [("" if is_spaced else " ") + self.accepted(row)[0]]

    def probed(
        self, task: "Task", pooling: Pooling, contexts: Iterable[str], candidates: Iterable[list[str]]
    ) -> tuple[pd.DataFrame, Pooling]:
        return task.items.assign(text=list(contexts)), pooling


def _accepted_cells(spec: "TaskSpec", file: Path, table: Table) -> list[str]:
    columns = [_texts(table, name, file) for name in spec.correct_columns]
    rows = ((text.strip() for texts in row for text in texts) for row in zip(*columns, strict=True))
    return [json.dumps(list(dict.fromkeys(filter(None, texts))), ensure_ascii=False) for texts in rows]


def _texts(table: Table, name: str, file: Path) -> list[list[str]]:
    """Each row's texts under one name. A JSON file may have a text in one row and a list in the next."""
    cells = table.cells
    listed = cells[pointers.list_columns(cells, name)].to_numpy().tolist()
    if listed[0] and column_key(name) not in map(column_key, cells):
        return listed
    plain = cells[find_column(table.origin, cells, name, f"`correct` in {file.name}")]
    rows = zip(plain.str.strip(), listed, strict=True)
    return [texts if cell in ("", "[]") else pointers.texts_in(cell) for cell, texts in rows]
