"""Tasks whose rows bring any number of options, and a column that says which is right."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.errors import ComposeError, Note
from compose.targets import RightOption
from compose.tasks import pointers
from compose.tasks.entries import Prompt
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.candidates import Candidates
from compose.tasks.kinds.kind import Row
from compose.tasks.labels import NO_LABEL, classes_among, label_key
from compose.tasks.readers.table import InvalidRows, Table, find_column
from compose.tasks.spelling import column_key, folded
from compose.tasks.templates import columns_of, fill

OPTIONS = "the row's options"
"""This column is added to the rows. It holds a JSON list that starts with the right option, or else what is wrong."""
_ALL = ["all"]
_MOST_OF_ALL = 1000
PLACE = "the place of the row's right option"
"""This column is added too. It is empty unless the row's options keep their order."""


class Options(Candidates):
    """In an options task each item has its own number of candidates, which one template makes from its options.

    The options are rotated, so that the right one takes each place equally often whatever the file's habits are. Only
    those that point at one another, as "both A and B" does, keep their order.
    """

    target_type = RightOption
    template_names = frozenset(["option"])
    column_keys = ("options",)

    def check(self, spec: TaskKeys) -> None:
        if not (spec.options and spec.correct) or spec.label or spec.answer:
            raise ValueError("give `options` and `correct` (the column with the right one), and no `label` or `answer`")
        if not isinstance(spec.correct, str):
            raise ValueError("with `options`, `correct` names one column. Write it without brackets")
        if spec.correct_as == "list":
            raise ValueError("with `options`, `correct` points at one of them. Remove `correct_as: list`")
        if spec.options != _ALL and spec.options_by:
            raise ValueError("`options_by` goes with `options: all`")
        if spec.options == _ALL and spec.correct_as not in (None, "text"):
            raise ValueError("with `options: all`, `correct` holds the options' text. Remove `correct_as`")
        if not spec.prompts and (spec.shots or not (spec.probe and spec.probe_text)):
            raise ValueError("add `prompts`, each with a `context` and an `option`")
        if any(prompt.choices or "option" not in columns_of(prompt.option or "") for prompt in spec.prompts):
            raise ValueError('each prompt needs an `option`, as in `option: " {{ option }}"`, and takes no `choices`')
        before = [spec.probe_text or "", *(text for p in spec.prompts for text in (p.context, p.example or ""))]
        if any("option" in columns_of(template) for template in before):
            raise ValueError("{{ option }} belongs under `option`, which follows the `context` or the `probe_text`")

    def columns(self, spec: TaskKeys) -> dict[str, set[str]]:
        correct = set() if spec.options == [spec.correct] else {str(spec.correct)}  # options that map to scores
        return {"options": {OPTIONS}, "correct": correct, "options_by": set(spec.options_by)}

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return tuple(spec.classes)

    def prepared(self, spec: TaskKeys, file: Path, tables: dict[str, Table]) -> dict[str, Table]:
        # The splits are read together, so that all are read in the same way.
        if spec.options == _ALL:
            correct = [cell for one in tables.values() for cell in _column(one, str(spec.correct), "correct", file)]
            options, reading = _all_values(spec, file, tables.values(), correct), "text"
        else:
            options, correct, reading = _listed(spec, file, tables.values())
        rows = zip(correct, options, strict=True)
        return {split: _with_options(spec, reading, one, islice(rows, len(one.cells))) for split, one in tables.items()}

    def settled(self, spec: TaskKeys, file: Path, tables: Iterable[Table]) -> dict[str, Any]:
        entries = map(json.loads, chain.from_iterable(table.cells[OPTIONS] for table in tables))
        most = max((len(entry) for entry in entries if isinstance(entry, list)), default=2)
        return {"classes": [f"option {place + 1}" for place in range(most)]}

    def read_labels(self, spec: TaskKeys, file: Path, table: Table) -> NDArray:
        """Until `labelled`, a row's label is its number of options, by which the splits are stratified."""
        entries = table.cells[OPTIONS].map(json.loads)
        if (invalid := entries.map(lambda entry: isinstance(entry, str))).any():
            raise InvalidRows(table.origin, entries[invalid], "Correct it")
        return entries.map(len).to_numpy(dtype="int64")

    def labelled(self, items: pd.DataFrame, cells: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        counts, random = items["label"].to_numpy(), np.random.default_rng(seed)
        labels = np.empty_like(counts)
        for count in np.unique(counts):
            labels[counts == count] = random.permutation(np.resize(random.permutation(count), (counts == count).sum()))
        places = cells.loc[items.index, PLACE].to_numpy()
        kept = places != ""
        labels[kept] = places[kept].astype(int)
        if (cells[PLACE] != "").any():
            items = items.assign(keeps_order=kept)
        return items.assign(label=labels, n_options=counts)

    def repeats(self, spec: TaskKeys, shown: pd.DataFrame) -> list[str]:
        """A question is the same with other wrong options: a probe could still remember its answer."""
        rights = [json.loads(cell)[0] for cell in shown[OPTIONS]]
        return super().repeats(spec, shown.assign(**{OPTIONS: rights}))

    def right_texts(self, spec: TaskKeys, items: pd.DataFrame, cells: pd.DataFrame) -> list[str] | None:
        return [json.loads(cell)[0] for cell in cells[OPTIONS]]

    def candidates(self, spec: TaskKeys, prompt: Prompt, row: Row, label: int) -> list[str]:
        template = str(prompt.option)
        used = {name: row[name] for name in columns_of(template) - self.template_names}
        return [fill(template, used | {"option": option}) for option in rotated(row[OPTIONS], label)]

    def option_sets(self, spec: TaskKeys, cells: pd.DataFrame) -> dict[str, list[str]]:
        if spec.options != _ALL:
            return {}
        listed = dict(zip(map(_set_name, cells[spec.options_by].to_numpy()), cells[OPTIONS], strict=True))
        return {name: sorted(json.loads(cell)) for name, cell in listed.items()}

    def option_columns(self, spec: TaskKeys) -> list[str]:
        return spec.options_by if spec.options == _ALL else spec.options

    def unlabelled(self, spec: TaskKeys, table: Table, option_sets: dict[str, list[str]]) -> dict[str, list[str]]:
        if spec.options == _ALL:
            options = _stored_options(spec, table, option_sets)
        else:  # row by row, so that no row's reading depends on its neighbours
            found = _options_in(spec, Path(spec.name), table)[0]
            options = [pointers.without_letters([listed], [""])[0][0] for listed in found]
        for index, listed in zip(table.cells.index, options, strict=True):
            if len(set(listed)) < 2 or "" in listed:
                raise ComposeError(f"{table.origin.at(index)} has an empty option, or fewer than two. Fill them in.")
        return {OPTIONS: [json.dumps(list(dict.fromkeys(listed)), ensure_ascii=False) for listed in options]}

    def answer_names(self, spec: TaskKeys, row: Row) -> list[str]:
        return json.loads(row[OPTIONS])


def rotated(cell: str, label: int) -> list:
    """Read a JSON list that starts with the right option's entry, and move that to the place `label`."""
    entries = json.loads(cell)
    return [entries[(place - label) % len(entries)] for place in range(len(entries))]


def _set_name(cells: Iterable[str]) -> str:
    return " / ".join(map(folded, cells))


def _stored_options(spec: TaskKeys, table: Table, option_sets: dict[str, list[str]]) -> list[list[str]]:
    """Give each new row the options that the task's rows with the same `options_by` had."""
    if not option_sets:
        raise ComposeError(f"this probe was saved without its options. Run a study of {spec.name} in its run folder.")
    columns = [_column(table, name, "options_by", Path(spec.name)) for name in spec.options_by]
    names = [_set_name(column[row] for column in columns) for row in range(len(table.cells))]
    for index, name in zip(table.cells.index, names, strict=True):
        if name not in option_sets:
            known = ", ".join(list(option_sets)[:10])
            raise ComposeError(f'{table.origin.at(index)}: the task had no options for "{name}". Use one of: {known}.')
    return [option_sets[name] for name in names]


def _column(table: Table, name: str, key: str, file: Path) -> list[str]:
    return table.cells[find_column(table.origin, table.cells, name, f"`{key}` in {file.name}")].tolist()


def _listed(spec: TaskKeys, file: Path, tables: Iterable[Table]) -> tuple[list[list[str]], list[str], str]:
    """Return each row's options, the cell that points at the right one, and how those cells are read."""
    options, correct = list[list[str]](), list[str]()
    reading: str | None = spec.correct_as
    for table in tables:
        found, names = _options_in(spec, file, table)
        options += found
        if (scored := pointers.best_scored(table.cells, str(spec.correct))) is not None:
            correct, reading = correct + scored, "score"
        else:
            correct += pointers.as_letters(table.cells, _column(table, str(spec.correct), "correct", file), names)
    options, correct = pointers.without_letters(options, correct)
    if reading:
        return options, correct, reading
    readings = pointers.possible_readings(correct, options, spec.options)
    return options, correct, pointers.only_reading(readings, str(spec.correct), correct[0], file.name)


def _options_in(spec: TaskKeys, file: Path, table: Table) -> tuple[list[list[str]], list[str]]:
    """Return each row's options as they are written, and the columns that hold them."""
    names = spec.options
    if len(names) == 1 and column_key(names[0]) not in map(column_key, table.cells):
        names = pointers.list_columns(table.cells, names[0]) or names
    if not any(found := pointers.options_in([_column(table, name, "options", file) for name in names])):
        raise ComposeError(
            f'"{names[0]}" in {table.origin} holds no list, such as ["red", "green"]. '
            f"Name a list or several columns under `options` in {file.name}."
        )
    return found, names


def _all_values(spec: TaskKeys, file: Path, tables: Iterable[Table], correct: list[str]) -> list[list[str]]:
    """Return for each row every value of `correct` among the rows that agree with it in `options_by`."""
    sets: list[tuple[str, ...]] = []
    for table in tables:
        columns = [_column(table, name, "options_by", file) for name in spec.options_by]
        sets += [tuple(folded(column[row]) for column in columns) for row in range(len(table.cells))]
    negatives = {key for key in map(label_key, set(correct)) if re.match(r"-\d", key)}
    is_a_value = len(negatives) > 1 or NO_LABEL in map(label_key, classes_among(set(correct)))
    spellings: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for key, cell in zip(sets, correct, strict=True):
        if cell.strip() and (is_a_value or label_key(cell) != NO_LABEL):
            spellings[key].setdefault(folded(cell), cell.strip())
    values = {key: sorted(spellings[key].values()) for key in set(sets)}
    if (most := max(map(len, values.values()))) > _MOST_OF_ALL:
        raise ComposeError(
            f"`options: all` would give a row {most:,} options, and the limit is {_MOST_OF_ALL:,}. "
            f"Add `options_by` to {file.name}, with a column that sorts the rows into smaller sets."
        )
    return [values[key] for key in sets]


def _with_options(spec: TaskKeys, reading: str, table: Table, rows: Iterable[tuple[str, list[str]]]) -> Table:
    """Add the columns of options to a table, given each row's `correct` cell and its options."""
    entries, places, twice = [], [], []
    is_fixed = cache(lambda options: spec.options != _ALL and pointers.keeps_order(options))
    for cell, options in rows:
        place, kept = pointers.place(reading, cell, options, spec.options), is_fixed(tuple(options))
        problem = _problem(spec, reading, cell, options, place, kept)
        entry = problem or list(dict.fromkeys(options[place:] + options[:place]))
        entries.append(json.dumps(entry, ensure_ascii=False))
        places.append(str(place) if kept and not problem else "")
        twice.append(not problem and len(entry) < len(options))
    found: dict[tuple[str, str], list] = {
        ("repeated_options", "give an option twice, which counts once"): twice,
        ("options_in_order", 'keep the order of their options, as one such as "both A and B" needs it'): places,
    }
    notes = [
        Note(flag, f"Rows that {what}: {len(at):,} ({table.origin.at(at[0])}).")
        for (flag, what), which in found.items()
        if (at := list(compress(table.cells.index, which)))
    ]
    return replace(table, cells=table.cells.assign(**{OPTIONS: entries, PLACE: places}), notes=(*table.notes, *notes))


def _problem(spec: TaskKeys, reading: str, cell: str, options: list[str], place: int | None, kept: bool) -> str:
    if len(set(options)) < 2:
        return "the row has fewer than two different options"
    if "" in options:
        return f"option {options.index('') + 1} is empty"
    if kept and len(set(options)) < len(options):
        return "an option is given twice, and another points at them by their places"
    if place is not None:
        return ""
    if reading == "score":
        return "not exactly one option has a score other than 0"
    if label_key(cell) == NO_LABEL:
        return f"the row is unlabelled ({cell})"
    how = reading.replace("_", " ")
    return f'"{spec.correct}" is "{cell[:80]}", which as a {how} names none of its {len(options)} options'
