"""Tasks in which the model writes its answer, which is then marked against the accepted texts."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.errors import ComposeError
from compose.targets import MARKINGS, WrittenAnswer
from compose.tasks import pointers
from compose.tasks.entries import Prompt
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind, Row
from compose.tasks.readers.table import InvalidRows, Table, find_column
from compose.tasks.spelling import column_key, folded
from compose.tasks.templates import fill

ACCEPTED = "the row's accepted texts"
"""This column is added to the rows. It holds a JSON list."""
_SEPARATED = re.compile(r"[^\s|] ?([;|]) ?[^\s|]")
_IMPORT_PATH = re.compile(r"\w+(\.\w+)*[.:]\w+")


class Open(Kind):
    """In an open task the model writes its answer. There are no classes, and only its errors are probed."""

    target_type = WrittenAnswer

    def check(self, spec: TaskKeys) -> None:
        if not spec.correct or spec.label or spec.answer or spec.options or spec.options_by:
            raise ValueError("give `correct` (the column of accepted texts), and no `label`, `answer` or `options`")
        if spec.correct_as not in (None, "text", "list") or (spec.separator and spec.correct_as == "text"):
            raise ValueError("`correct_as` is text or list for written answers, and only a list has a `separator`")
        if not spec.prompts or any(prompt.choices or prompt.option for prompt in spec.prompts):
            raise ValueError("add `prompts`, each with a `context` and with no `choices` or `option`")
        if spec.probe_text is not None or spec.words or spec.pairs:
            raise ValueError("only the question and the answer are probed. Remove `probe_text`, `words` and `pairs`")
        if any(not stop or "\\n" in stop for stop in spec.stop):
            raise ValueError('a `stop` string is empty or holds a backslash and an n. Write a line break as "\\n"')
        if spec.marking not in MARKINGS and not _IMPORT_PATH.fullmatch(spec.marking):
            raise ValueError(f"`marking` is {', '.join(MARKINGS)} or a function's import path, as in my_module.mark")

    def columns(self, spec: TaskKeys) -> dict[str, set[str]]:
        return {"correct": {ACCEPTED}}

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return ("answer",)

    def prepared(self, spec: TaskKeys, file: Path, tables: dict[str, Table]) -> dict[str, Table]:
        return {
            split: replace(table, cells=table.cells.assign(**{ACCEPTED: _accepted_cells(spec, file, table)}))
            for split, table in tables.items()
        }

    def read_labels(self, spec: TaskKeys, file: Path, table: Table) -> NDArray:
        if (empty := table.cells[ACCEPTED] == "[]").any():
            problem = f'"{spec.correct_columns[0]}" holds no accepted text'
            raise InvalidRows(table.origin, pd.Series(problem, table.cells.index[empty]), "Fill it in")
        if spec.marking in MARKINGS:  # a function of the user's may make anything of the accepted texts
            accepted = table.cells[ACCEPTED].map(json.loads)
            if (cut := accepted.map(lambda texts: all(_is_cut(text, spec.stop) for text in texts))).any():
                problem = "no answer could be right, as an answer ends at a `stop` string, and {!r} goes on after one"
                problems = accepted[cut].map(lambda texts: problem.format(texts[0][:80]))
                raise InvalidRows(table.origin, problems, "Accept a part of it with `derived`, change `stop`")
        return np.zeros(len(table.cells), dtype=np.int64)

    def repeats(self, spec: TaskKeys, shown: pd.DataFrame) -> list[str]:
        asked = (folded(fill(spec.prompts[0].context, row)) for row in shown.to_dict("records"))
        return [re.sub(r" ?[?.]+(?!\S)", "", question) for question in asked]  # its closing mark may be missing

    def accepted(self, row: Row) -> list[str]:
        return json.loads(row[ACCEPTED])

    def unlabelled(self, spec: TaskKeys, table: Table, option_sets: dict[str, list[str]]) -> dict[str, list[str]]:
        return {ACCEPTED: [json.dumps([""])] * len(table.cells)}

    def candidates(self, spec: TaskKeys, prompt: Prompt, row: Row, label: int) -> list[str]:
        """The first accepted text is the answer that a worked example shows."""
        is_spaced = (prompt.example or prompt.context)[-1:].isspace()
        return [("" if is_spaced else " ") + self.accepted(row)[0]]


def _is_cut(text: str, stops: list[str]) -> bool:
    """Say whether a stop string would end an answer before the last word of this text."""
    return any(re.search(r"\w", text.partition(stop)[2]) for stop in stops)


def _accepted_cells(spec: TaskKeys, file: Path, table: Table) -> list[str]:
    columns = [_texts(spec, table, name, file) for name in spec.correct_columns]
    rows = ((text.strip() for texts in row for text in texts) for row in zip(*columns, strict=True))
    return [json.dumps(list(dict.fromkeys(filter(None, texts))), ensure_ascii=False) for texts in rows]


def _texts(spec: TaskKeys, table: Table, name: str, file: Path) -> list[list[str]]:
    """Each row's texts under one name. A JSON file may have a text in one row and a list in the next."""
    cells = table.cells
    listed = cells[pointers.list_columns(cells, name)].to_numpy().tolist()
    if listed[0] and column_key(name) not in map(column_key, cells):
        return listed
    column = find_column(table.origin, cells, name, f"`correct` in {file.name}")
    plain = cells[column].str.strip()
    is_one_text = spec.correct_as == "text" or (not spec.correct_as and table.has_lists and column not in spec.derived)
    if is_one_text and not spec.separator:
        return [[cell] if cell else texts for cell, texts in zip(plain, listed, strict=True)]
    for index, cell in plain.items() if not spec.separator else ():
        _refuse_doubtful(spec, cell, table.origin.at(index), file)
    return [_in_cell(spec, cell) if cell else texts for cell, texts in zip(plain, listed, strict=True)]


def _in_cell(spec: TaskKeys, cell: str) -> list[str]:
    texts = _bracketed(cell)
    return texts if texts is not None else cell.split(spec.separator) if spec.separator else [cell]


def _bracketed(cell: str) -> list[str] | None:
    """Read a list as programs or people write one. Numbers in round brackets are a point or an interval."""
    if re.fullmatch(r"\[[^][()'\"]+,[^][()'\"]+\]", cell):
        return cell[1:-1].split(",")
    return pointers.list_in(cell, "[(" if cell[1:2] in "'\"" else "[")


def _refuse_doubtful(spec: TaskKeys, cell: str, place: str, file: Path) -> None:
    """Where the format has no lists, a cell that looks like one may be a single answer, such as a sorted list."""
    if _bracketed(cell) is not None:
        key = "" if spec.correct_as else "correct_as: list"
    else:
        key = f'separator: "{found[1]}"' if (found := _SEPARATED.search(cell)) else ""
    if key:
        raise ComposeError(
            f"{place}: {cell[:80]!r} may be one accepted text or a list of them. "
            f"Write `correct_as: text` or `{key}` in {file.name}."
        )
