"""How accurate a model is when it may leave its least promising answers out."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def accuracy_by_coverage(right: ArrayLike, scores: ArrayLike) -> NDArray[np.float64]:
    """Return the accuracy [n] of the 1, 2, ..., n answers with the highest scores.

    Answers with equal scores count at their mean, which is what a random order among them gives on average.
    """
    _, level, sizes = np.unique(-np.asarray(scores, float), return_inverse=True, return_counts=True)
    expected = (np.bincount(level, np.asarray(right, float)) / sizes).repeat(sizes)
    return expected.cumsum() / np.arange(1, len(expected) + 1)
