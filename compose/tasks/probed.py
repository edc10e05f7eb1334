"""The exact texts whose hidden states are read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from compose.conditions import Chars, Pooling, Spans
from compose.errors import ComposeError
from compose.targets import Classes, NearerWord, RightCandidate
from compose.tasks.items import PROBE_TEXT, probed_items
from compose.tasks.readers.table import find_column
from compose.tasks.spans import SPANS, is_whole_word
from compose.tasks.task import Task
from compose.tasks.templates import cells_only, columns_of, fill


@dataclass(frozen=True)
class ProbeTexts:
    """Probe texts are the texts whose hidden states are extracted, with the tokens that are read in them."""

    prompt: str
    """The name of the prompt template, or `probe_text`. Empty where the texts come from no template."""
    items: pd.DataFrame
    """A row for each `text`. After worked examples, `own_start` says where the item itself begins in it.

    A pooled word lies from `word_start` to `word_end`, counted from there. A task's `spans` are JSON.
    """
    pooling: Pooling
    is_whole_turn: bool = True

    @property
    def texts(self) -> list[str]:
        """Return the probed texts, one for each stored state."""
        return self.items["text"].tolist()

    def __getitem__(self, index: list[int]) -> "ProbeTexts":
        return replace(self, items=self.items.iloc[index], pooling=self.pooling.select(index))


def task_pooling(task: Task, given: str | None = None, site: str | None = None) -> Pooling:
    """Work out which states of a task are read, from the flags --pooling and --site."""
    is_role = any(span.role for span in task.spec.span)
    pooling = Pooling.of(given or ("mean" if is_role else "last"))
    if pooling.column and (task.spec.span or task.spec.messages):
        raise ComposeError(f"{task.name} says itself which part is read. Choose last, first or mean, not {given}.")
    chosen = pooling if task.spec.trains_probe else Pooling()
    return replace(chosen, site=site or pooling.site) if task.is_probed else chosen


def probe_texts(task: Task, pooling: Pooling = Pooling()) -> ProbeTexts | None:
    """Render the texts whose hidden states are read, or return None if the task is not probed."""
    if not task.is_probed:
        return None
    spec = task.spec
    if isinstance(task.target, NearerWord):
        return _words_after_carrier(task, pooling.site)
    if isinstance(task.target, Classes) and spec.probe_text is None:
        _check_whole_in_context(task)
    items, spans = _by_state(task)
    if spec.span:
        items, pooling = items.assign(spans=task.cells.loc[items.index, SPANS]), replace(pooling, spans=spans)
    elif pooling.column:
        ranges = _pooled_ranges(task, pooling.column, items)
        pooling, (start, end), before = replace(pooling, ranges=ranges), np.transpose(ranges), items.get("own_start", 0)
        items = items.assign(word_start=start - before, word_end=end - before)
    if spec.probe_text is not None:
        return ProbeTexts(PROBE_TEXT, items, pooling)
    return ProbeTexts(spec.prompts[0].name, items, pooling, spec.prompts[0].is_whole_turn)


def candidate_texts(task: Task) -> pd.DataFrame:
    """Return a row for each candidate of each item, whose `text` is the candidate without its context."""
    return _by_state(replace(task, spec=task.spec.model_copy(update={"probe_text": ""})))[0]


def word_ranges(task: Task, column: str, items: pd.DataFrame, texts: Sequence[str]) -> tuple[Chars, ...]:
    """Find where each item's value of `column` last stands in its question, which is in the first prompt template."""
    context = cells_only(task.spec.prompts[0].context)
    own = [fill(context, row).rstrip() for row in task.rows(items.index)]
    return tuple(places[-1] for places in _places(task, column, items, texts, own))


def _pooled_ranges(task: Task, column: str, items: pd.DataFrame) -> tuple[Chars, ...]:
    """Find the one place of each item's value of `column` in its probed text."""
    found = list(_places(task, column, items, items["text"].tolist(), _cells_in_place(task)))
    if several := [row for row, places in enumerate(found) if len(places) > 1]:
        row, places = items.iloc[several[0]], found[several[0]]
        raise ComposeError(
            f'{task.where(row["item"])}: "{row["text"][slice(*places[0])]}" occurs {len(places)} times in the probed '
            f"text, so word:{column} does not say which to read (such texts: {len(several):,}). "
            "Reword or remove those rows, show the word only once in `probe_text`, or choose another pooling."
        )
    return tuple(place for (place,) in found)


def _places(
    task: Task, column: str, items: pd.DataFrame, texts: Sequence[str], own_texts: Sequence[str]
) -> Iterator[list[Chars]]:
    """Yield the best matches of each item's word: whole words before parts of words, and then in its own case.

    Each of `own_texts` is the end of a text, without the worked examples and with NUL for the template's own words.
    """
    name = find_column(task.name, task.cells, column, "the name of the word's column")
    cells = dict(zip(task.items["item"].tolist(), task.cells[name].tolist(), strict=True))
    for item, text, own in zip(items["item"].tolist(), texts, own_texts, strict=True):
        word, own = re.escape(cells[item].strip()), own.rjust(len(text), "\0")
        for is_whole, flags in product((True, False), (re.NOFLAG, re.IGNORECASE)):
            places = [at.span(1) for at in re.finditer(f"(?=({word}))", text, flags)]
            places = [(a, b) for a, b in places if own[a:b].strip("\0")]
            if is_whole:  # not a part of the pattern, which would then take milliseconds to compile for every word
                places = [chars for chars in places if is_whole_word(text, chars)]
            if places:
                yield places
                break
        else:
            raise ComposeError(
                f'{task.where(item)}: "{cells[item]}" is not in the probed text of this row. Choose another column.'
            )


def _cells_in_place(task: Task) -> list[str]:
    """The probed texts without worked examples, and with NUL characters in place of the templates' own words."""
    spec = task.spec
    prompts = [
        first.model_copy(
            update={
                "context": cells_only(first.context),
                "option": first.option and cells_only(first.option),
                "choices": {key: cells_only(choice) for key, choice in first.choices.items()},
            }
        )
        for first in spec.prompts[:1]
    ]
    keys = {"prompts": prompts, "probe_text": spec.probe_text and cells_only(spec.probe_text), "shots": 0}
    bare = replace(task, spec=spec.model_copy(update=keys))
    return _by_state(bare)[0]["text"].tolist()


def _by_state(task: Task) -> tuple[pd.DataFrame, tuple[Spans, ...]]:
    """Give a row for each probed text, and each item's spans. The columns' order is part of a cache's identity."""
    texts, lengths, starts, counts, spans = list[str](), [], [], [], []
    for item in probed_items(task):
        texts += map(str.rstrip, item.texts)
        lengths.append(len(item.text))
        starts.append(item.own_start)
        counts.append(len(item.options) or 1)
        spans.append(item.spans)
    spec, rows, own_start = task.spec, task.items, np.repeat(starts, counts)
    if isinstance(task.target, RightCandidate):
        rows = rows.loc[rows.index.repeat(counts)].reset_index(drop=True)
        rows = rows.assign(own_start=own_start) if spec.is_verbatim and any(lengths) else rows
        places = np.concatenate([np.arange(count) for count in counts])
        rows = rows.assign(candidate=places, candidate_start=np.repeat(lengths, counts))
    rows = rows.assign(text=texts)
    return rows.assign(own_start=own_start) if spec.probe_text is None and spec.shots else rows, tuple(spans)


def _words_after_carrier(task: Task, site: str) -> ProbeTexts:
    """The cosine test reads each of a row's three words alone, and has no prompt template."""
    spec, carrier = task.spec, task.spec.carrier.rstrip()
    words = task.cells.loc[task.items.index, [spec.anchor, spec.near, spec.far]].to_numpy().ravel().tolist()
    texts = [f"{carrier} {word.strip()}" for word in words]
    rows = task.items.loc[task.items.index.repeat(3)].reset_index(drop=True).drop(columns="label")
    ranges = tuple((len(carrier) + 1, len(text)) for text in texts)
    return ProbeTexts("", rows.assign(word=words, text=texts), Pooling("word", ranges=ranges, site=site))


def _check_whole_in_context(task: Task) -> None:
    first = task.spec.prompts[0]
    if unseen := first.choice_columns - columns_of(first.context):
        raise ComposeError(
            f'the first prompt of {task.name} has "{min(unseen)}" only in its choices, so a probe of its '
            "context would not see the whole item. Add `probe_text`, or set `probe: false`."
        )
