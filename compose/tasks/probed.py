"""The exact texts whose hidden states are read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from compose.conditions import Chars, Pooling
from compose.errors import ComposeError
from compose.tasks.items import Task
from compose.tasks.prompts import Examples, candidates_of
from compose.tasks.readers.table import find_column
from compose.tasks.templates import fill


@dataclass(frozen=True)
class ProbeTexts:
    """Probe texts are the texts whose hidden states are extracted, with the tokens that are read in them."""

    prompt: str
    """The name of the prompt template, or `probe_text`. Empty where the texts come from no template."""
    items: pd.DataFrame
    """A row for each `text`. After worked examples, `own_start` says where the item itself begins in it."""
    pooling: Pooling
    is_whole_turn: bool = True

    @property
    def texts(self) -> list[str]:
        """Return the probed texts, one for each stored state."""
        return self.items["text"].tolist()

    def __getitem__(self, index: list[int]) -> "ProbeTexts":
        return replace(self, items=self.items.iloc[index], pooling=self.pooling.select(index))


def probe_texts(task: Task, pooling: Pooling = Pooling()) -> ProbeTexts | None:
    """Render the texts whose hidden states are read, or return None if the task is not probed."""
    if not task.is_probed:
        return None
    spec = task.spec
    items, pooling = task.kind.probed(task, pooling, _contexts(task), _candidates(task))
    if pooling.ranges:  # the kind has made its texts without a prompt template
        return ProbeTexts("", items, pooling)
    if pooling.column:
        pooling = replace(pooling, ranges=word_ranges(task, pooling.column, items, items["text"].tolist()))
    if spec.probe_text is not None:
        return ProbeTexts("probe_text", items, pooling)
    first = spec.prompts[0]
    if spec.shots:
        examples = Examples(task, first)
        starts = pd.Series([len(examples.before(row)) for row in task.rows(task.items.index)], task.items["item"])
        items = items.assign(own_start=starts[items["item"]].to_numpy())
    return ProbeTexts(first.name, items, pooling, first.is_whole_turn)


def candidate_texts(task: Task) -> pd.DataFrame:
    """Return a row for each candidate of each item, whose `text` is the candidate without its context."""
    return task.kind.probed(task, Pooling(), [""] * len(task.items), _candidates(task))[0]


def word_ranges(task: Task, column: str, items: pd.DataFrame, texts: Sequence[str]) -> tuple[Chars, ...]:
    """Find where each item's value of `column` last stands in its text, as a whole word if possible."""
    name = find_column(task.name, task.cells, column, "the name of the word's column")
    cells = dict(zip(task.items["item"].tolist(), task.cells[name].tolist(), strict=True))
    ranges = []
    for item, text in zip(items["item"].tolist(), texts, strict=True):
        cell = cells[item]
        word = re.escape(cell.strip())
        found = [*re.finditer(rf"(?<!\w){word}(?!\w)", text, re.I)] or [*re.finditer(word, text, re.I)]
        if not word or not found:
            raise ComposeError(f'{task.where(item)}: "{cell}" is not in the probed text. Choose another column.')
        ranges.append(found[-1].span())
    return tuple(ranges)


def _contexts(task: Task) -> Iterator[str]:
    spec, rows = task.spec, task.rows(task.items.index)
    if spec.probe_text is not None:
        yield from (fill(spec.probe_text, row) for row in rows)
    else:
        examples = Examples(task, spec.prompts[0])
        yield from (examples.before(row) + fill(spec.prompts[0].context, row) for row in rows)


def _candidates(task: Task) -> Iterator[list[str]]:
    for row, label in zip(task.rows(task.items.index), task.items["label"], strict=True):
        yield candidates_of(task, next(iter(task.spec.prompts), None), row, label)
