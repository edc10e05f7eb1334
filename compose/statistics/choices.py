"""How the scores of an item's classes become a prediction."""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

UNREADABLE = -1
"""A prediction that names no class, and so is wrong."""


def padded(scores: Sequence[NDArray], classes: int) -> NDArray[np.float64]:
    """Stack the items' scores as [n, classes]. A place at which an item has no option scores minus infinity."""
    stacked = np.full((len(scores), classes), -np.inf)
    for target, row in zip(stacked, scores, strict=True):
        target[: len(row)] = row
    return stacked


def pairwise_accuracy(scores: NDArray, labels: NDArray, n_options: NDArray) -> NDArray[np.float64]:
    """Return for each row of [n, classes] the share of its wrong options that score below the right one.

    A tie counts half, so that a guess scores 0.5 whatever the number of options (after Gekhman et al., 2025).
    """
    right, places = scores[np.arange(len(labels)), labels, None], np.arange(scores.shape[1])
    is_wrong = (places < n_options[:, None]) & (places != labels[:, None])
    return (((scores < right) + (scores == right) / 2) * is_wrong).sum(axis=1) / (n_options - 1)


def constant_answers(labels: NDArray, right_texts: NDArray | None = None) -> NDArray:
    """Predict the commonest label, or the commonest right text if that is right more often. Numbers get their mean."""
    if labels.dtype == float:
        return np.full(len(labels), labels.mean())
    by_label = np.full(len(labels), np.bincount(labels).argmax())
    if right_texts is None:
        return by_label
    text = np.unique(right_texts, return_inverse=True)[1]
    by_text = np.where(text == np.bincount(text).argmax(), labels, labels == 0)  # elsewhere, some wrong place
    return by_text if (by_text == labels).sum() > (by_label == labels).sum() else by_label


def choose(scores: NDArray, keys: Iterable[str]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return the best class of each row of [n, classes], and whether it was tied.

    A tie is settled by a draw seeded with the row's key: repeatable, and blind to label and position.
    """
    best = scores == scores.max(axis=1, keepdims=True)
    chosen, tied = best.argmax(axis=1), best.sum(axis=1) > 1
    for row, key in enumerate(keys):
        if tied[row]:
            chosen[row] = np.random.default_rng(zlib.crc32(key.encode())).choice(np.flatnonzero(best[row]))
    return chosen, tied
