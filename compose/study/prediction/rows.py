"""New rows as a task with no labels, from which the task's own templates make the probed texts."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from compose.errors import ComposeError
from compose.job.recipe import Recipe
from compose.tasks import Task
from compose.tasks.readers.table import InvalidRows, Layout, Origin, Table, find_column
from compose.tasks.rows import blanks_emptied
from compose.tasks.selection import selected
from compose.tasks.sources import WHOLE
from compose.tasks.spans import with_spans
from compose.tasks.spelling import column_key
from compose.tasks.templates import columns_of, optional_columns

Rows: TypeAlias = pd.DataFrame | Iterable[Mapping[str, Any]]

_BATCH = 512


@dataclass(frozen=True)
class RowReader:
    """This finds, or derives, the `columns` that a probe's templates use."""

    recipe: Recipe
    columns: frozenset[str]

    @property
    def batch_size(self) -> int:
        """How many rows are read at a time. A batch splits no set of rows."""
        sets = self.recipe.spec.sets
        return _BATCH * (len(sets.members) if sets else 1)

    @property
    def wanted(self) -> set[str]:
        """Every column that may be read, by which a file's header is recognised."""
        spec = self.recipe.spec
        return self._with_sources(()) | {column for name in self.columns if (column := _of_member(spec.sets, name))}

    def task(self, table: Table) -> Task:
        """Make the items of a table. They keep the index of their rows."""
        spec, origin = self.recipe.spec, table.origin
        present = set(map(column_key, table.cells))
        needed = self._with_sources(present)
        derived = {
            name: text for name, text in spec.derived.items() if name in needed and column_key(name) not in present
        }
        given = needed - set(derived) - set(spec.task_kind.option_columns(spec)).difference(self.columns)
        absent = {name for name in given if column_key(name) not in present}
        # The columns of a set's members may be given as they are, or as the rows of whole sets.
        sets = (
            spec.sets if spec.sets and any(n == spec.sets.column or _of_member(spec.sets, n) for n in absent) else None
        )
        for name in sorted(absent):
            if not (sets and (name == sets.column or column_key(_of_member(sets, name)) in present)):
                has = ", ".join(column[:40] for column in table.cells.columns[:30]) or "none"
                raise ComposeError(f'{origin} has no column "{name}", which the probe reads. It has: {has}. Add it.')
        bare = spec.model_copy(update={"derived": derived, "sets": sets, "where": {}, "group": None, "shots": 0})
        bare = bare if spec.span_columns <= self.columns else bare.model_copy(update={"span": []})
        table = selected(bare, Path(spec.name), {WHOLE: table})[WHOLE]
        found = {name: table.cells[find_column(origin, table.cells, name, "its name")] for name in sorted(self.columns)}
        optional = optional_columns(spec.templates)
        for name, column in found.items():
            if name not in optional and (empty := column.str.strip() == "").any():
                raise ComposeError(f'{origin.at(empty.idxmax())}: "{name}" is empty. Fill it in, or remove the row.')
        index = table.cells.index
        cells = pd.DataFrame(found | spec.task_kind.unlabelled(spec, table, self.recipe.option_sets), index)
        names = [f"{WHOLE}/{at + 1}" for at in index]
        items = pd.DataFrame({"item": names, "split": "test", "group": names, "label": 0}, index)
        try:
            cells = with_spans(bare, replace(table, cells=blanks_emptied(cells, optional)))
        except InvalidRows as invalid:
            raise ComposeError(invalid.refusal) from None
        return Task(bare, Path(spec.name), 1, 0, items, cells, [], {WHOLE: origin})

    def _with_sources(self, present: Collection[str]) -> set[str]:
        """The columns, and those from which the ones that are not `present` are derived."""
        spec = self.recipe.spec
        needed = {*self.columns, *spec.task_kind.option_columns(spec)}
        for name, template in reversed(spec.derived.items()):
            if column_key(name) in map(column_key, needed) and column_key(name) not in present:
                needed = {other for other in needed if column_key(other) != column_key(name)}
                needed |= {name, *columns_of(template)}
        return needed


def _of_member(sets: Any, name: str) -> str:
    """The column of a set's rows that a column such as `good_sentence` comes from. Other columns give nothing."""
    starts = [f"{member}_" for member in sets.members] if sets and sets.ask else []
    return next((name.removeprefix(start) for start in starts if name.startswith(start)), "")


def tables_of(rows: Rows, size: int, wanted: Collection[str]) -> Iterator[Table]:
    """Turn a DataFrame, or dicts, into tables of text with `size` rows each."""
    if isinstance(rows, str | bytes | Mapping | Path) or not isinstance(rows, Iterable):
        raise ComposeError(
            'give a DataFrame or a list of dicts, as in [{"text": "..."}]. For a file, use `compose predict`.'
        )
    if isinstance(rows, pd.DataFrame):
        names = list(map(str, rows.columns))
        rows = (dict(zip(names, row, strict=True)) for row in rows.itertuples(index=False, name=None))
    records, done = iter(rows), 0
    while batch := list(islice(records, size)):
        origin = Origin("the input", "row", range(done + 1, done + len(batch) + 1))
        for place, record in enumerate(batch):
            if not isinstance(record, Mapping):
                raise ComposeError(f'{origin.at(place)} is no dict. Write each row as {{"column": "text"}}.')
        plain = ({str(name): _plain(value) for name, value in row.items()} for row in batch)
        yield Table.of(origin, plain, Layout(wanted))
        done += len(batch)


def _plain(value: Any) -> Any:
    """Pandas' and NumPy's own types as the Python values that a JSON file would give."""
    if isinstance(value, np.ndarray | np.bool_):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else None if value is pd.NA or value is pd.NaT else value
