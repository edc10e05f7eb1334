"""An item's candidates as tokens. Those that differ only in their last share one span, so that many cost little."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from torch import Tensor

from compose.engine.prefix_tree import Tokens, firsts, ints, places_of
from compose.engine.steps import Span

Answers = tuple[tuple[int, ...], ...]
"""The scored tokens of each of an item's candidates."""

REMEMBERED = 64
"""Most tasks give every item the same candidates, so what is worked out for a list of them is kept, for so many."""


@dataclass(frozen=True, kw_only=True)
class Siblings(Span):
    """A span that stands for all of an item's candidates which are predicted from the same tokens."""

    lasts: Tokens
    """The last token of each."""
    places: Sequence[int]
    """The place of each among the item's candidates."""

    @property
    def read(self) -> Tokens:
        """The candidates' tokens, end to end."""
        tokens = list(self.tokens[self.start :]) * self.times
        tokens[self.stop - self.start - 1 :: self.stop - self.start] = self.lasts
        return tokens


def as_siblings(head: Tokens, answers: Answers) -> list[Span]:
    """Mark the `answers` that follow a `head`, with one span for each distinct input."""
    return [
        Siblings([*head, *answers[places[0]]], len(head), times=len(places), lasts=lasts, places=places)
        for lasts, places in _families(answers)
    ]


@lru_cache(REMEMBERED)
def _families(answers: Answers) -> list[tuple[list[int], list[int]]]:
    families = places_of(answer[:-1] for answer in answers).values()
    return [([answers[place][-1] for place in places], places) for places in families]


def by_context(terms: Tensor, spans: Sequence[Span], candidates: Sequence[Sequence[str]]) -> list[Tensor]:
    """Sum the spans' [tokens, layers] for each candidate, and return each context's [layers, candidates]."""
    counts = list(map(len, candidates))
    lengths = ints([span.stop - span.start for span in spans]).repeat(ints([span.times for span in spans]))
    # The sort is stable, so an item with a span for each candidate keeps its order.
    places = [place for span in spans for place in (span.places if isinstance(span, Siblings) else [0])]
    order = np.lexsort((ints(places), np.arange(len(counts)).repeat(ints(counts))))
    starts, lengths, sums = firsts(lengths)[order], lengths[order], terms.new_empty(len(order), terms.shape[1])
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        sums[alike] = terms[starts[alike, None] + np.arange(length)].sum(dim=1)
    return [scores.T for scores in sums.split(counts)] if counts else []
