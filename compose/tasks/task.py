"""A task with its rows loaded, split and sampled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd

from compose import trace
from compose.errors import ComposeError, Note, TextError
from compose.storage import fingerprint
from compose.targets import Classes, Target, WrittenAnswer
from compose.tasks import harness, sampling, splits
from compose.tasks.groups import with_repeats_together, without_leaks
from compose.tasks.kinds import Kind
from compose.tasks.readers.table import Origin, refuse_row
from compose.tasks.rows import labelled_rows
from compose.tasks.selection import selected
from compose.tasks.sources import read_source
from compose.tasks.spans import unclear_questions
from compose.tasks.spec import TaskSpec, find_task, read_spec
from compose.tasks.spelling import column_key
from compose.tasks.templates import refuse_slips

SPLITS = ("train", "validation", "test")

Limit = int | dict[str, int] | None
"""At most so many items in every split, or in the named ones."""

_SPARE_EXAMPLES = 32
_MOST_UNCLEAR = 0.02
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Task:
    """A task holds its items, with the rows and the task file that they come from."""

    spec: TaskSpec
    file: Path
    fold: int
    seed: int
    items: pd.DataFrame
    """`item`, `split`, `label`, `group` and `slice:<column>`, split by split in the source's order.

    A cross-validated task has only test items, and also the column `cv_fold`. Items whose numbers of candidates may
    differ have `n_options`, and those in which one text may be right at several places have `right_text`.
    """
    cells: pd.DataFrame
    """The items' rows, as text."""
    examples: list[tuple[dict[str, str], int]]
    """Training rows and their labels, in the order in which they serve as worked examples."""
    origins: dict[str, Origin]
    skipped: tuple[str, ...] = ()
    """The place and the fault of each row that `skip_invalid` left out."""
    notes: tuple[Note, ...] = ()
    """What loading has found out about the rows. `checks.notes_on` adds what the finished task shows."""
    accepted_texts: frozenset[str] = frozenset()
    """Those of all an open task's rows, whichever are sampled, so that no mark depends on the limit."""
    example_groups: frozenset[str] = frozenset()
    """The groups whose answers the worked examples show."""
    marker: Callable[..., object] | None = None
    """Marks written answers, where `marking` names no function that could be imported."""

    @property
    def name(self) -> str:
        """Return the name under which results record the task."""
        return self.spec.name

    @property
    def kind(self) -> Kind:
        """Return the object that reads the labels and options of this task's rows."""
        return self.spec.task_kind

    @cached_property
    def target(self) -> Target:
        """Return what is predicted of each item."""
        return self.spec.target_type(self.kind.classes(self.spec))

    @property
    def classes(self) -> tuple[str, ...]:
        """Return the names behind the class numbers: label values, or the places in which candidates are shown."""
        return self.target.classes

    @property
    def metric(self) -> str:
        """Return the name of the task's headline metric."""
        return self.spec.metric or self.target.metric

    @property
    def is_probed(self) -> bool:
        """Say whether the hidden states are read, by a probe of the labels or by the cosine test."""
        return self.spec.probe and not isinstance(self.target, WrittenAnswer)

    @property
    def probes_labels(self) -> bool:
        """Say whether a probe is fitted to the labels, which is so neither for the cosine test nor for free answers."""
        return self.is_probed and self.spec.trains_probe

    @property
    def calibrates(self) -> bool:
        """Say whether the answers can be calibrated on held-out labels: those of validation items, or other folds."""
        held_out = "cv_fold" in self.items or (self.items["split"] == "validation").any()
        return isinstance(self.target, Classes) and bool(held_out)

    @cached_property
    def test_identity(self) -> str:
        """Hash the test items' names and labels. Groups and slices only change how they are scored."""
        return fingerprint(self.items.loc[self.items["split"] == "test", ["item", "label"]].to_numpy().tolist())

    @cached_property
    def test_cells(self) -> dict[str, str]:
        """Hash the test items' cells, for each column that reaches the model."""
        test = self.cells[self.items["split"] == "test"]
        return {column_key(name): fingerprint(test[name].tolist()) for name in sorted(self.spec.shown_columns)}

    @property
    def literal_cells(self) -> Iterator[str]:
        """Yield the cells that reach the model and must stay text, even where they spell a special token."""
        for name in () if self.spec.special_tokens else self.spec.shown_columns:
            yield from self.cells[name].tolist()
            yield from (row[name] for row, _ in self.examples)

    def rows(self, index: pd.Index) -> Iterator[dict[str, str]]:
        """Yield the cells of the items at `index`, by column."""
        columns = list(self.cells)
        # In blocks, since the cells take several times the table's memory as Python's strings.
        blocks = (self.cells.loc[index[at : at + _BLOCK_ROWS]].to_numpy() for at in range(0, len(index), _BLOCK_ROWS))
        return (dict(zip(columns, row, strict=True)) for block in blocks for row in block)

    def where(self, item: str) -> str:
        """Name the place of an item in the user's data."""
        return _where(self.origins, item)

    @contextmanager
    def naming_rows(self, items: pd.DataFrame, within: str = "") -> Iterator[None]:
        """Report a fault in one of the items' texts by its row."""
        try:
            yield
        except TextError as error:
            raise ComposeError(f"{self.where(items['item'].iloc[error.index])} {within}{error.problem}") from None


def load_task(task: str, *, fold: int = 1, limit: Limit = None, seed: int = 0) -> Task:
    """Load a built-in task, a task file or `lm_eval:NAME`. `seed` decides every split and sample made here."""
    if task.startswith(harness.PREFIX):
        harness.require_lm_eval()
        trace.gives_up()
        from compose.tasks.harness.conversion import converted

        file, (spec, tables, marker) = Path(task), converted(task.removeprefix(harness.PREFIX))
    else:
        file = find_task(task)
        spec, tables, marker = read_spec(file), {}, None
    if not spec.marking.isidentifier():
        trace.runs(spec.marking)
    limits = split_limits(limit)
    if not 1 <= fold <= spec.source.folds:
        folds = f"folds 1 to {spec.source.folds}" if spec.source.folds > 1 else "only fold 1"
        raise ComposeError(f"{spec.name} has {folds}, not fold {fold}. Choose another fold.")
    if not 0 <= seed < 2**32:
        raise ComposeError(f"the seed is {seed}. Choose one from 0 to {2**32 - 1}.")
    skipped: list[str] = []
    # A row that is missing would shift every later set.
    on_invalid = (lambda problem, fix: skipped.append(problem)) if spec.skip_invalid and not spec.sets else refuse_row
    tables = selected(spec, file, tables or read_source(spec, file.parent, fold, on_invalid))
    if spec.source.hub:  # results record the commit that was read
        source = spec.source.model_copy(update={"revision": next(iter(tables.values())).revision})
        spec = spec.model_copy(update={"source": source})
    tables = spec.task_kind.prepared(spec, file, tables)
    notes = list(dict.fromkeys(note for table in tables.values() for note in table.notes))
    origins = {split: table.origin for split, table in tables.items()}
    spec = spec.model_copy(update=spec.task_kind.settled(spec, file, tables.values()))
    items, cells = labelled_rows(spec, file, tables, skipped, notes)
    refuse_slips(spec.templates, [*cells, *spec.task_kind.template_names], file.name)
    if skipped:
        text = f"Invalid rows that are left out: {len(skipped):,} ({skipped[0]}). `compose show` lists them all."
        notes.append(Note("rows_left_out", text))

    rows = cells.to_dict("records") if spec.target_type is WrittenAnswer else []
    accepted = frozenset(text for row in rows for text in spec.task_kind.accepted(row))
    items, crossed = _split(spec, items, seed, partial(_where, origins), notes)
    drawn = _examples(spec, items, seed)
    examples, shown = worked(spec, drawn, cells), frozenset(drawn["group"][: spec.shots])
    kept = SPLITS if spec.trains_probe and not crossed else ("test",)
    items = pd.concat([splits.sample(spec, items, cells, split, limits.get(split), seed) for split in kept])
    if crossed:
        items["cv_fold"] = splits.cv_folds(spec, items, seed)
    if spec.target_type is Classes and spec.trains_probe and items["label"].nunique() < 2 and not limits:
        raise ComposeError(f'every row of {spec.name} has the same "{spec.label}". Add others, or set `probe: false`.')
    cells = cells.loc[items.index].reset_index(drop=True)
    items = items.drop(columns=["unit", "question"]).reset_index(drop=True)
    for prompt, unclear in unclear_questions(spec, items, cells):
        if unclear.any():
            text = (
                f"prompt {prompt} does not say which span it asks about, so it asks rows with different labels alike: "
                f"{unclear.sum():,} ({_where(origins, items['item'][unclear.idxmax()])}). Show the span in it."
            )
            if unclear.mean() > _MOST_UNCLEAR:  # the states would beat the answers only by knowing the question
                raise ComposeError(text)
            notes.append(Note("conflicting_labels", text[0].upper() + text[1:]))
    if (texts := spec.task_kind.right_texts(spec, items, cells)) is not None:
        items["right_text"] = texts
    found = (tuple(skipped), tuple(notes), accepted, shown, marker)
    return Task(spec, file, fold, seed, items, cells, examples, origins, *found)


def split_limits(limit: Limit) -> dict[str, int]:
    """Return the largest number of items for each split that has a limit."""
    limits = limit if isinstance(limit, dict) else {} if limit is None else dict.fromkeys(SPLITS, limit)
    if set(limits) - set(SPLITS) or not all(isinstance(most, Integral) and most > 0 for most in limits.values()):
        raise ComposeError(f"limit is {limit}. Give a positive number, or one for any of {', '.join(SPLITS)}.")
    return limits


def _where(origins: dict[str, Origin], item: str) -> str:
    split, row = item.split("/")[:2]
    return origins[split].at(int(row) - 1)


def _split(
    spec: TaskSpec, items: pd.DataFrame, seed: int, where: Callable[[str], str], notes: list[Note]
) -> tuple[pd.DataFrame, bool]:
    """Give each row its split, with no question on two sides, and say whether the task is cross-validated."""
    crossed = splits.is_cross_validated(spec, items)
    if spec.trains_probe:  # first, so that the missing splits are made of the rows that stay
        items = without_leaks(spec, items, where, notes)
    # The baselines and the intervals go by given groups, so those are joined only where that decides what is tested.
    is_split_here = crossed or (spec.trains_probe and splits.is_one_table(items))
    if not (spec.group or spec.sets) or spec.span or is_split_here:
        items = with_repeats_together(spec, items, notes)
    items = splits.all_tested(spec, items, seed) if crossed else splits.completed(spec, items, seed)
    return without_leaks(spec, items, where, notes) if spec.trains_probe or spec.shots else items, crossed


def _examples(spec: TaskSpec, items: pd.DataFrame, seed: int) -> pd.DataFrame:
    train = items[items["split"] == "train"] if spec.shots else items[:0]
    return train.iloc[sampling.mixed_order(train["label"].to_numpy(), seed)[: spec.shots + _SPARE_EXAMPLES]]


def worked(spec: TaskSpec, chosen: pd.DataFrame, cells: pd.DataFrame) -> list[tuple[dict[str, str], int]]:
    """Turn items into worked examples: each one's cells, and the number of its right answer."""
    in_turn = np.arange(len(chosen)) % len(spec.task_kind.classes(spec))  # for where a class is only a place
    labels = chosen["label"] if spec.target_type is Classes else in_turn
    return list(zip(cells.loc[chosen.index].to_dict("records"), map(int, labels), strict=True))
