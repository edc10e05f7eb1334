"""The items that are edited: a seeded sample, where their tokens lie, and their partners in minimal pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from compose.conditions import Chars, Pooling
from compose.engine.edit.editor import encode_items
from compose.engine.edit.trials import Item
from compose.engine.encoding import Encoder
from compose.engine.prefix_tree import shared_length
from compose.errors import ComposeError, TextError
from compose.job import Job
from compose.tasks import ProbeTexts, Task, questions, word_ranges
from compose.tasks.templates import fill

CHUNK_ITEMS = 64
_CELL_ITEMS = 8


@dataclass(frozen=True)
class Case:
    """An item under the probed prompt template. Ranges are positions of tokens."""

    row: int
    """Its place among the task's items."""
    item: Item
    filled: range | None
    """From the first token that the row fills in to the end of the context."""
    word: range | None
    donors: tuple[int, ...] = ()
    """Places in its chunk: its partner of the other label, then an item of its own label. Or neither."""


def sample(job: Job, texts: ProbeTexts, split: str, limit: int, paired: bool) -> list[list[int]]:
    """Draw chunks of at most `limit` rows in all. With `paired`, the rows of a minimal pair come and stay together."""
    task, generator = job.task, np.random.default_rng(job.task.seed)
    rows = generator.permutation(np.flatnonzero(task.items["split"] == split))
    sets = pd.Series(rows).groupby(_pair_sets(task)[rows] if paired else rows, sort=False)
    # Large sets are cut up, or a few of them would make the whole sample.
    cells = [part.tolist()[at : at + _CELL_ITEMS] for _, part in sets for at in range(0, len(part), _CELL_ITEMS)]
    chosen = []
    for place in generator.permutation(len(cells)):
        if cell := cells[place][:limit]:
            chosen.append(cell)
            limit -= len(cell)
    counts = np.bincount(task.items["label"].iloc[[row for cell in chosen for row in cell]], minlength=2)
    if counts.min() < 2:
        raise ComposeError(
            f'the sample of {task.name} has fewer than two {split} items of the class "{task.classes[counts.argmin()]}"'
            f". Add some, or raise {'test' if split == 'test' else 'train'}_items."
        )
    text = texts.texts
    chunks: list[list[int]] = [[]]
    for cell in sorted(chosen, key=lambda cell: text[cell[0]]):  # neighbours share prefixes
        if len(chunks[-1]) + len(cell) > CHUNK_ITEMS:
            chunks.append([])
        chunks[-1] += cell
    return chunks


def locate(
    job: Job, texts: ProbeTexts, split: str, chunks: list[list[int]], filled: bool, word: str | None
) -> list[list[Case]]:
    """Tokenize the chunks. The tokens that the row `filled` in, and the `word`, are found only if wanted."""
    task, encoder = job.task, job.encoder
    rows = [row for chunk in chunks for row in chunk]
    probed = texts[rows]
    first = int(np.flatnonzero(task.items["split"] == split)[0])  # a split's rows are consecutive
    asked = questions(task, task.spec.prompts[0], split)[[row - first for row in rows]]
    with task.naming_rows(probed.items):
        items = encode_items(encoder, asked.contexts, asked.candidates)

        def positions(where: Pooling | Sequence[Chars]) -> list[range]:
            return _positions(encoder, items, probed.texts, Pooling.of(where))

        items = [replace(item, probed=at) for item, at in zip(items, positions(probed.pooling), strict=True)]
        starts = positions(_filled_characters(task, rows, probed.texts)) if filled else None
        words = positions(word_ranges(task, word, probed.items, probed.texts)) if word else None
    cases = (
        Case(row, item, range(starts[i].start, item.last.stop) if starts else None, words[i] if words else None)
        for i, (row, item) in enumerate(zip(rows, items, strict=True))
    )
    return [[next(cases) for _ in chunk] for chunk in chunks]


def with_donors(task: Task, chunks: list[list[Case]]) -> list[list[Case]]:
    """Give each item its partner and a control's donor, which comes from the same set of pairs if it can."""
    sets, labels, generator = _pair_sets(task), task.items["label"].to_numpy(), np.random.default_rng(task.seed)

    def paired(chunk: list[Case], case: Case) -> Case:
        rows = np.array([other.row for other in chunk])
        near, same = sets[rows] == sets[case.row], (labels[rows] == labels[case.row]) & (rows != case.row)
        partners = near & (labels[rows] != labels[case.row])
        controls = same & near if (same & near).any() else same
        if not (partners.any() and controls.any()):
            return case
        return replace(case, donors=tuple(int(generator.choice(np.flatnonzero(fit))) for fit in (partners, controls)))

    return [[paired(chunk, case) for case in chunk] for chunk in chunks]


def _pair_sets(task: Task) -> np.ndarray:
    return task.cells.groupby(list(task.spec.pairs), sort=False).ngroup().to_numpy()


def _filled_characters(task: Task, rows: list[int], texts: list[str]) -> list[Chars]:
    """Each text without its worked examples, and without the fixed words that open the template."""
    context = task.spec.prompts[0].context
    questions = (fill(context, row).rstrip() for row in task.rows(task.items.index[rows]))
    return [
        (len(text) - max(1, len(question) - shared_length(question, context.partition("{")[0])), len(text))
        for text, question in zip(texts, questions, strict=True)
    ]


def _positions(encoder: Encoder, items: list[Item], texts: list[str], where: Pooling) -> list[range]:
    spans = encoder.pooled(texts, where)
    for index, (span, item) in enumerate(zip(spans, items, strict=True)):
        if tuple(span.tokens) != item.sequences[0][: min(len(span.tokens), item.last.stop)]:
            raise TextError(
                index,
                "ends in a token that changes once a candidate follows, so the probe read a state that no answer "
                "comes from. End the context with a whole word or a colon, and begin each choice with a space.",
            )
    return [range(span.start, len(span.tokens)) for span in spans]
