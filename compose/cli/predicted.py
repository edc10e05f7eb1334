"""A file of rows through a probe and out as CSV, a batch at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from tqdm import tqdm

from compose.errors import ComposeError, notice
from compose.results.table import as_csv
from compose.study.prediction.probe import Probe
from compose.tasks.readers.files import RowFile
from compose.tasks.readers.table import Layout

_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")


def predicted_csv(probe: Probe, file: RowFile, names: Sequence[str] = ()) -> Iterator[str]:
    """Yield the file's rows with their predictions, as pieces of one CSV text.

    `names` are those of its columns, if it has no header.
    The file is read twice, so that a bad row stops the work before the model loads and before anything is written.
    """
    layout = Layout(probe.reader.wanted, names, reads_all=True, skips_headers=False)
    batches = partial(file.batches, probe.reader.batch_size, layout)
    columns, count = dict[str, None](), 0
    for table in batches():
        for note in table.notes:
            notice(note.text)
        count += len(probe.checked(table)[0].items) if len(table.cells) else 0
        columns |= dict.fromkeys(table.cells)
    if not count:
        raise ComposeError(f"{file.path} has no rows. Add some below its header.")
    header = [*(_apart(name, [*probe.output_columns], columns) for name in columns), *probe.output_columns]
    with tqdm(desc="Predicting", total=count, unit=" rows", disable=None) as bar:
        for number, table in enumerate(table for table in batches() if len(table.cells)):
            found = probe.predict_table(table)
            given = table.cells.reindex(index=found.index, columns=list(columns), fill_value="")
            rows = pd.concat([given, found], axis=1, ignore_index=True).map(_as_cell)
            yield as_csv(rows, number == 0 and list(map(_as_cell, header)))
            bar.update(len(found))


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
