"""A file of rows through a probe, a batch at a time, and out as CSV or as a page."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from tqdm import tqdm

from compose.errors import ComposeError, notice
from compose.report.shading import ScoredText, shaded_page
from compose.results.table import as_csv
from compose.study.prediction.probe import LoadedProbe
from compose.tasks.readers.files import RowFile
from compose.tasks.readers.table import Layout, Table

_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Predicted:
    """The file is read twice, so that a bad row stops the work before the model loads and anything is written."""

    probe: LoadedProbe
    file: RowFile
    names: Sequence[str] = ()
    """Those of the file's columns, if it has no header."""

    def rows(self) -> Iterator[str]:
        """Yield the file's rows with their predictions, as pieces of one CSV text."""
        columns, outputs = self._checked[0], self.probe.output_columns
        header = [*(_apart(name, outputs, columns) for name in columns), *outputs]
        for number, table in enumerate(self._watched()):
            found = self.probe.predict_table(table)
            given = table.cells.reindex(index=found.index, columns=list(columns), fill_value="")
            rows = pd.concat([given, found], axis=1, ignore_index=True).map(_as_cell)
            yield as_csv(rows, number == 0 and list(map(_as_cell, header)))

    def tokens(self) -> Iterator[str]:
        """Yield a line for each token of each `row`, counted from 1, as pieces of one CSV text."""
        for number, (_, tokens) in enumerate(self._by_token()):
            rows = tokens.assign(row=number + 1)[["row", *tokens]]
            yield as_csv(rows.astype(object).map(_as_cell), number == 0 and list(rows))

    def page(self) -> Iterator[str]:
        """Yield the pieces of a page of shaded texts."""
        texts = []
        for place, tokens in self._by_token():
            prediction, share = tokens[["row_prediction", "row_probability"]].iloc[0]
            said = f"{prediction:.4g}" if share is None else f"{prediction}, with probability {share:.2f}"
            texts.append(ScoredText(place.removeprefix(f"{self.file.path}, "), said, tokens))
        return shaded_page(self.probe.subject, texts)

    def _by_token(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for table in self._watched():
            yield from ((table.origin.at(tokens.index[0]), tokens) for tokens in self.probe.predict_tokens(table))

    def _watched(self) -> Iterator[Table]:
        with tqdm(desc="Predicting", total=self._checked[1], unit=" rows", disable=None) as bar:
            for table in (table for table in self._batches() if len(table.cells)):
                yield table
                bar.update(len(table.cells))

    @cached_property
    def _checked(self) -> tuple[dict[str, None], int]:
        """The columns of all the batches, and the number of rows."""
        columns, count = dict[str, None](), 0
        for table in self._batches():
            for note in table.notes:
                notice(note.text)
            if len(table.cells):
                self.probe.checked(table)
            columns, count = columns | dict.fromkeys(table.cells), count + len(table.cells)
        if not count:
            raise ComposeError(f"{self.file.path} has no rows. Add some below its header.")
        return columns, count

    def _batches(self) -> Iterator[Table]:
        layout = Layout(self.probe.reader.wanted, self.names, reads_all=True, skips_headers=False)
        return self.file.batches(self.probe.reader.batch_size, layout)


def _apart(name: str, outputs: list[str], inputs: dict[str, None]) -> str:
    """An input column that has an output's name is kept, as `input_answer` for example."""
    if name not in outputs:
        return name
    while name in outputs or name in inputs:
        name = f"input_{name}"
    return name


def _as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A signed number is no formula."""
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
