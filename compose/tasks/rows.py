"""A source's tables checked against the task file, and joined into one table of items."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compose.errors import ComposeError, Note
from compose.targets import Classes
from compose.tasks.groups import linked_groups
from compose.tasks.labels import NO_LABEL, class_of, label_key
from compose.tasks.readers.table import InvalidRows, Origin, Table, find_column
from compose.tasks.selection import meeting
from compose.tasks.spans import with_spans
from compose.tasks.spec import TaskSpec
from compose.tasks.spelling import folded, has_equal
from compose.tasks.templates import optional_columns

_SORTING_KEYS = ("slices", "subsets", "hold_out")
"""An empty cell in a column that only sorts the items means "in no slice", and is no fault."""


def labelled_rows(
    spec: TaskSpec, file: Path, tables: dict[str, Table], skipped: list[str], notes: list[Note]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the items (`item`, `split`, `label`, `group`, `unit`, `question` and slices), and their cells.

    Each row that `skip_invalid` leaves out is described in `skipped`. What else is found is added to `notes`.
    """
    items, cells = [], []
    for split, table in tables.items():
        renamed = replace(table, cells=_as_the_task_names_them(spec, file, table.origin, table.cells))
        rows, labels = _valid_rows(spec, file, renamed, skipped)
        names = f"{split}/" + (rows.index + 1).astype(str)
        units = f"{split}/" + (_set_numbers(spec, rows.index) + 1).astype(str)
        groups = (rows[spec.group_columns[0]].str.strip() if spec.group else units).to_numpy()
        about = {"item": names, "split": split, "label": labels, "group": groups, "unit": units}
        slices = {f"slice:{name}": rows[name].str.strip().to_numpy() for name in spec.slices}
        items.append(pd.DataFrame(about | slices))
        cells.append(rows)
    joined = pd.concat(cells, ignore_index=True).fillna("")
    whole = pd.concat(items, ignore_index=True).assign(**_subsets(spec, file, joined))
    if spec.target_type is Classes:
        notes += _merged_labels(spec, joined[spec.label], whole["label"])
    # "Dog" and "dog" on two sides of a split would leak as much as "dog" on both, and would halve a slice.
    for column in [*(["group"] if spec.group else []), *(f"slice:{name}" for name in spec.slices)]:
        first: dict[str, str] = {}
        whole[column] = whole[column].map({v: first.setdefault(folded(v), v) for v in whole[column].unique()})
    if len(spec.group_columns) > 1:
        linked = linked_groups(spec, joined, notes)
        whole = whole.loc[linked.index].assign(group=linked)
    if spec.hold_out:
        whole = _with_held_out(spec, file, whole, joined, notes)
    questions = pd.Series(spec.task_kind.repeats(spec, joined.loc[whole.index, sorted(spec.shown_columns)]))
    whole["question"] = pd.factorize(questions)[0]
    if spec.span and not spec.sets:  # a text's spans cost one pass, so a sample takes all of them or none
        whole["unit"] = whole.groupby(["split", "question"])["unit"].transform("first")
    return whole, joined


def _set_numbers(spec: TaskSpec, places: pd.Index) -> pd.Index:
    return places // len(spec.sets.members) if spec.sets else places


def _as_the_task_names_them(spec: TaskSpec, file: Path, origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Find every column that the task uses, and rename it to the task's spelling."""
    found = {
        name: find_column(origin, rows, name, f"`{key}` in {file.name}")
        for key, names in spec.columns.items()
        for name in sorted(names)
    }
    if spec.label:
        _check_labelled(spec, origin, rows[found[spec.label]])
    renamed = rows.rename(columns={column: name for name, column in found.items() if column not in found})
    renamed = renamed.assign(**{name: rows[column] for name, column in found.items() if name not in renamed})
    return blanks_emptied(renamed, optional_columns(spec.templates))


def blanks_emptied(rows: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Empty the cells of these columns that hold only spaces, which would pass a template's test."""
    return rows.assign(**{name: rows[name].mask(rows[name].str.strip() == "", "") for name in columns if name in rows})


def _check_labelled(spec: TaskSpec, origin: Origin, cells: pd.Series) -> None:
    """Refuse a split whose labels were withheld, as those of a benchmark's test split often are."""
    withheld = {""} if class_of(NO_LABEL, spec.task_kind.classes(spec)) is not None else {"", NO_LABEL}
    if set(map(label_key, cells.unique())) <= withheld:
        example = "Choose others under `source`, as in `splits: {train: train, test: validation}`."
        fix = example if spec.source.hub else "Fill them in, or leave these rows out of `source`."
        raise ComposeError(f'{origin} is unlabelled: "{cells.name}" is {NO_LABEL} or empty in every row. {fix}')


def _valid_rows(spec: TaskSpec, file: Path, table: Table, skipped: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the rows that can be items, and their labels. A set with an invalid row is left out whole."""
    rows = table.cells
    while True:
        try:
            _check_filled(spec, table.origin, rows)
            labels = spec.task_kind.read_labels(spec, file, replace(table, cells=rows))
            if spec.skip_invalid:  # otherwise such a row is refused when it is asked
                _check_candidates(spec, table.origin, rows, labels)
            return with_spans(spec, replace(table, cells=rows)), labels
        except InvalidRows as invalid:
            if not spec.skip_invalid:
                raise
            problems = invalid.problems
            faulty = _set_numbers(spec, rows.index).isin(_set_numbers(spec, problems.index))
            skipped += [
                f"{table.origin.at(i)}: {problems.get(i, 'its set has an invalid row')}" for i in rows.index[faulty]
            ]
            if faulty.all():
                raise ComposeError(
                    f"every row of {table.origin} is invalid ({skipped[-1]}). Correct {file.name}."
                ) from None
            rows = rows[~faulty]


def _check_filled(spec: TaskSpec, origin: Origin, rows: pd.DataFrame) -> None:
    columns, optional = spec.columns, optional_columns(spec.templates)
    columns |= {key: columns[key] - optional for key in ("prompts", "probe_text")}
    for name in (name for key, names in columns.items() if key not in _SORTING_KEYS for name in sorted(names)):
        if (empty := rows[name].str.strip() == "").any():
            raise InvalidRows(origin, pd.Series(f'"{name}" is empty', rows.index[empty]), "Fill it in")


def _check_candidates(spec: TaskSpec, origin: Origin, rows: pd.DataFrame, labels: np.ndarray) -> None:
    for prompt in (prompt for prompt in spec.prompts if prompt.choice_columns):
        kind, labelled = spec.task_kind, zip(rows.to_dict("records"), labels, strict=True)
        offered = (kind.candidates(spec, prompt, kind.shown(spec, row, label), label) for row, label in labelled)
        equal = list(map(has_equal, offered))
        if any(equal):
            problem = f"two candidates are equal in prompt {prompt.name}"
            raise InvalidRows(origin, pd.Series(problem, rows.index[equal]), "Change one")


def _merged_labels(spec: TaskSpec, cells: pd.Series, labels: pd.Series) -> Iterator[Note]:
    """Name the labels that differ only in letter case and were read as one class, since AA and Aa may be two."""
    merged = []
    for spellings in cells.str.strip().groupby(labels).unique():
        if len({cell.casefold() for cell in spellings}) < len(spellings):
            merged.append(", ".join(f'"{cell}"' for cell in spellings))
    if merged:
        yield Note(
            "merged_labels",
            f"Labels that differ only in letter case are read as one class: {'; '.join(merged)}. "
            f"If they are different classes, list each under `{'choices' if spec.prompts else 'classes'}`.",
        )


def _subsets(spec: TaskSpec, file: Path, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Make a slice column for each subset: its description in the rows that belong to it, and empty elsewhere."""
    return {
        f"slice:{name}": np.where(
            meeting(rows, wanted, f"`subsets` in {file.name}"), ", ".join(" or ".join(v) for v in wanted.values()), ""
        )
        for name, wanted in spec.subsets.items()
    }


def _with_held_out(
    spec: TaskSpec, file: Path, items: pd.DataFrame, cells: pd.DataFrame, notes: list[Note]
) -> pd.DataFrame:
    """Make the rows that meet `hold_out` the test split, in place of any that the source brings."""
    held = meeting(cells.loc[items.index], spec.hold_out, f"`hold_out` in {file.name}")
    unused = ~held & (items["split"] == "test")
    if not held.any() or (spec.trains_probe and (held | unused).all()):
        what = "leaves no rows to train on" if held.any() else "is met by no row"
        raise ComposeError(f"`hold_out` in {file.name} {what}. Correct its conditions.")
    if unused.any():
        text = f"Test rows of the source that are left out, as they do not meet `hold_out`: {unused.sum():,}."
        notes.append(Note("rows_left_out", text))
    split = np.select([held, items["split"] == "validation"], ["test", "validation"], "train")
    return items.assign(split=split)[~unused]
