"""A regression on the model's log-probabilities of an item's own tokens. It never sees which tokens they are."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from compose import paged
from compose.activations import Embeddings
from compose.targets import Quantity
from probes.items import Index, Items

METHOD = "token_probabilities"

_PLACES = 12
_LOWEST = 4
_AROUND_WORD = 6
_SUMMARY = 8
"""The first features are the sum, the mean, the minimum, the count and the last four log-probabilities."""
_ROUNDING = 1e-3
_FLOOR = -100.0
_VALUES_AT_ONCE = 2**18


def token_probability_predictions(
    items: Items, rows: Sequence[NDArray], named: Embeddings | None = None, whole_text: Embeddings | None = None
) -> pd.DataFrame:
    """Fit the model on each fold, and return a row for each of its validation and test items.

    If the task has `named` words, their tokens and those of the `whole_text` say where in a row the words stand.
    """
    x, of_words = token_features(rows, items.sizes, named, whole_text), 0
    if named is not None and whole_text is not None:
        of_words = named.words.shape[1] * 2 * _AROUND_WORD
    # Validation items choose a width, as fewer features need fewer items.
    widths = list(dict.fromkeys([_SUMMARY, x.shape[1] - of_words, x.shape[1]]))
    widths, tables = widths[-1:] if isinstance(items.target, Quantity) else widths, []
    for fold in items.folds:
        offered = items.offered(fold, torch.from_numpy(x), widths=widths)
        tables.append(items.held_out(fold, items.chosen(fold, [logits for _, logits in offered])))
    return pd.concat(tables).sort_index(kind="stable").assign(method=METHOD)


def token_features(
    rows: Sequence[NDArray], sizes: Index, named: Embeddings | None, whole_text: Embeddings | None
) -> NDArray:
    """Give the `features` of the rows, and then those around any `named` words."""
    starts = np.append(0, sizes.cumsum())

    def described(items: slice) -> NDArray:
        places = np.arange(starts[items.start], starts[items.stop])
        own = [floored(rows[at]) for at in places]
        if named is None or whole_text is None:
            return features(own, sizes[items])
        at_words = _at_named_words(own, named.take(places), whole_text.take(places))
        return np.hstack([features(own, sizes[items]), _within_items(at_words, sizes[items])])

    at_once = _VALUES_AT_ONCE // (sizes.max() * (len(rows[0]) + 4 * _PLACES))
    return paged.joined(map(described, paged.slices(len(sizes), at_once)), np.float32)


def floored(row: NDArray) -> NDArray:
    """Raise log-probabilities to a floor, so that one impossible token cannot set a feature's scale."""
    return np.maximum(row, _FLOOR) if len(row) and row.min() < _FLOOR else row


def features(rows: Sequence[NDArray], sizes: Index) -> NDArray[np.float32]:
    """Describe each row's log-probabilities by a few dozen numbers: [rows, features]. The items have `sizes` rows."""
    compete, lengths = len(sizes) < len(rows), np.fromiter(map(len, rows), int)
    x = np.empty((len(rows), _describe(np.zeros((1, 1))).shape[1]), float if compete else np.float32)
    for alike in pd.Series(lengths).groupby(lengths).indices.values():
        x[alike] = _describe(np.stack([rows[at] for at in alike]))
    if compete:
        parted = [_where_they_part(rows[start:end]) for start, end in pairwise([0, *sizes.cumsum()])]
        x = np.hstack([x, np.vstack(parted)])
    return _within_items(x, sizes)


def _within_items(x: NDArray, sizes: Index) -> NDArray[np.float32]:
    """Only an item's candidates compete, and items differ far more than their candidates do."""
    if len(sizes) < len(x):
        x = x - (np.add.reduceat(x, sizes.cumsum() - sizes) / sizes[:, None]).repeat(sizes, axis=0)
    return x.astype(np.float32, copy=False)


def _describe(rows: NDArray) -> NDArray:
    """Turn rows of one length [rows, tokens] into [rows, features]."""
    counts, rows = np.full(len(rows), rows.shape[1]), rows if rows.shape[1] else np.zeros((len(rows), 1))
    last, first, ordered, length = _first(rows[:, ::-1], _PLACES), _first(rows, _PLACES), np.sort(rows), rows.shape[1]
    by_place = np.hstack([last, first, _first(ordered, _LOWEST), ordered[:, -1:]])
    summary = [rows.sum(axis=1), rows.mean(axis=1), ordered[:, 0], counts]
    spread = [rows.std(axis=1), ordered[:, length // 2], rows.argmin(axis=1) / length, np.exp(rows).mean(axis=1)]
    # The logarithm tells a probability of 0.9 from one of 0.999, which are nearly the same in nats.
    return np.column_stack([*summary, by_place, *spread, np.log(_ROUNDING + np.abs(by_place))])


def _where_they_part(candidates: Sequence[NDArray]) -> NDArray:
    """Take each candidate's log-probabilities from the first token at which those of an item's candidates differ."""
    shortest = min(map(len, candidates))
    differ = np.ptp([row[:shortest] for row in candidates], axis=0) > _ROUNDING
    start = int(np.append(differ, True).argmax())
    return np.array([_first(row[start:], _LOWEST) for row in candidates])


def _at_named_words(rows: Sequence[NDArray], named: Embeddings, whole_text: Embeddings) -> NDArray:
    """Take the log-probabilities in and around each named word, where it first and where it last occurs.

    The text's tokens are counted from its end. They were made apart from the template and may be one off, which the
    neighbours cover.
    """
    x = np.zeros((*named.words.shape, 2, _AROUND_WORD))
    for (at, column), number in np.ndenumerate(named.words):
        word, text, row = named.tokens_of(number), whole_text.tokens_of(whole_text.words[at, 0]), rows[at]
        places = [place for place in range(len(text)) if word and text[place : place + len(word)] == word]
        for which, place in enumerate(places[:1] + places[-1:]):
            if (start := place + len(row) - len(text)) >= 0:
                end = start + len(word)
                before = row[start - 1] if start else 0
                x[at, column, which] = row[start:end].sum(), row[start], row[end - 1], before, *_first(row[end:], 2)
    return x.reshape(len(rows), -1)


def _first(values: NDArray, count: int) -> NDArray:
    """Take the first values along the last axis, and fill up with zeros."""
    zeros = np.zeros((*values.shape[:-1], max(0, count - values.shape[-1])))
    return np.concatenate([values[..., :count], zeros], axis=-1)
