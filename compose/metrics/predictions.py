"""How the scores of an item's classes become a prediction."""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

UNREADABLE = -1
"""A prediction that names no class, and so is wrong."""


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
