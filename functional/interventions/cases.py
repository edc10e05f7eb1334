"""The items that are edited: a seeded sample, where their tokens lie, and their partners in minimal pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from compose.conditions import Chars, Pooling
from compose.engine.edit.editor import encode_items
from compose.engine.edit.trials import EncodedItem
from compose.engine.encoding import Encoder
from compose.engine.prefix_tree import Ints
from compose.errors import ComposeError, TextError
from compose.job import Job
from compose.tasks import word_ranges
from compose.tasks.splits import Split, rows_in
from functional.interventions.asked import Asked

CHUNK_ITEMS = 64
_CELL_ITEMS = 8


@dataclass(frozen=True)
class Case:
    """One question as tokens. Ranges are positions of tokens."""

    row: int
    """Its place among the questions."""
    item: EncodedItem
    filled: range | None
    """From the first token that the row fills in to the end of the context."""
    word: range | None
    fold: int
    """The fold whose directions edit it, which were fitted without it. Without cross-validation it is 0."""
    contrast: tuple[int, int]
    """Its margin, and steering, go from the first of these classes towards the second."""
    donors: tuple[int, ...] = ()
    """Places in its chunk: its partner of another label, then an item of its own label. Or neither."""


def has_two_classes(labels: Ints) -> bool:
    """Say whether at least two classes have at least two items each, as an AUROC and a fit both need."""
    return int((np.bincount(labels) >= 2).sum()) >= 2


def sample(asked: Asked, split: Split, fold: int | None, limit: int, paired: bool) -> list[list[int]]:
    """Draw chunks of at most `limit` rows in all. With `paired`, the rows of a minimal pair come and stay together."""
    generator = np.random.default_rng(asked.task.seed)
    rows = generator.permutation(rows_in(asked.items, split, fold))
    sets = pd.Series(rows).groupby(asked.pair_sets[rows] if paired else rows, sort=False)
    # Large sets are cut up, or a few of them would make the whole sample.
    cells = [part.tolist()[at : at + _CELL_ITEMS] for _, part in sets for at in range(0, len(part), _CELL_ITEMS)]
    chosen = []
    for place in generator.permutation(len(cells)):
        if cell := cells[place][:limit]:
            chosen.append(cell)
            limit -= len(cell)
    if not has_two_classes(asked.items["label"].to_numpy()[[row for cell in chosen for row in cell]]):
        raise ComposeError(
            f"the sample of {asked.task.name} does not have two {split} items of each of two classes. "
            f"Raise {'test' if split == 'test' else 'train'}_items."
        )
    chunks: list[list[int]] = [[]]
    for cell in sorted(chosen, key=lambda cell: asked.contexts[cell[0]].rstrip()):  # neighbours share prefixes
        if len(chunks[-1]) + len(cell) > CHUNK_ITEMS:
            chunks.append([])
        chunks[-1] += cell
    return chunks


def locate(
    job: Job, asked: Asked, chunks: list[list[int]], fold: int | None, filled: bool, word: str | None
) -> list[list[Case]]:
    """Tokenize the chunks. The tokens that the row `filled` in, and the `word`, are found only if wanted.

    With no `fold`, each case belongs to the fold that tests it.
    """
    task, encoder = job.task, job.encoder
    rows = [row for chunk in chunks for row in chunk]
    contexts, described = [asked.contexts[row] for row in rows], asked.items.iloc[rows]
    texts = [context.rstrip() for context in contexts]
    with task.naming_rows(described):
        items = encode_items(encoder, contexts, [asked.candidates[row] for row in rows])

        def positions(where: Pooling | Sequence[Chars]) -> list[range]:
            return _positions(encoder, items, texts, Pooling.of(where))

        probed = positions(asked.pooling.select(rows))
        if job.pooling.method == "last":  # a quoted text's last character may be several tokens
            probed = [at[-1:] for at in probed]
        starts = positions(asked.filled(rows)) if filled else None
        words = positions(word_ranges(task, word, described, texts)) if word else None
    folds = described["cv_fold"].tolist() if fold is None and "cv_fold" in described else [fold or 0] * len(rows)
    cases = (
        Case(
            rows[i],
            replace(items[i], probed=probed[i]),
            range(starts[i].start, items[i].last.stop) if starts else None,
            words[i] if words else None,
            folds[i],
            (first, second),
        )
        for i, (first, second) in enumerate(asked.contrasts[rows].tolist())
    )
    return [[next(cases) for _ in chunk] for chunk in chunks]


def with_donors(asked: Asked, chunks: list[list[Case]]) -> list[list[Case]]:
    """Give each item its partner and a control's donor, which comes from the same set of pairs if it can."""
    sets, labels, generator = asked.pair_sets, asked.items["label"].to_numpy(), np.random.default_rng(asked.task.seed)

    def paired(chunk: list[Case], case: Case) -> Case:
        rows = np.array([other.row for other in chunk])
        near, same = sets[rows] == sets[case.row], (labels[rows] == labels[case.row]) & (rows != case.row)
        partners = near & (labels[rows] != labels[case.row])
        controls = same & near if (same & near).any() else same
        if not (partners.any() and controls.any()):
            return case
        return replace(case, donors=tuple(int(generator.choice(np.flatnonzero(fit))) for fit in (partners, controls)))

    return [[paired(chunk, case) for case in chunk] for chunk in chunks]


def _positions(encoder: Encoder, items: list[EncodedItem], texts: list[str], where: Pooling) -> list[range]:
    spans = encoder.pooled(texts, where)
    for index, (span, item) in enumerate(zip(spans, items, strict=True)):
        if tuple(span.tokens) != item.sequences[0][: min(len(span.tokens), item.last.stop)]:
            raise TextError(
                index,
                "ends in a token that changes once a candidate follows, so the probe read a state that no answer "
                "comes from. End the context with a whole word or a colon, and begin each choice with a space.",
            )
    return [range(span.start, len(span.tokens)) for span in spans]
