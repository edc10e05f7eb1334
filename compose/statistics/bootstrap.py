"""The bootstrap over groups, as one matrix product with the groups' sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_MOST_BUNDLES = 1000
_SEED = 0


@dataclass(frozen=True)
class Groups:
    """The groups of items that the bootstrap resamples together.

    Beyond a thousand groups, whole groups are dealt at random into that many bundles. Bundles are as
    independent as their groups, so the variance is the same, while time and memory stay bounded.
    """

    bundle: NDArray[np.intp]
    """[items]"""
    bundles: int
    count: int
    """The number of groups before bundling."""

    @classmethod
    def of(cls, names: ArrayLike) -> "Groups":
        """Number the groups, given the name of each item's group."""
        names = np.asarray(names)
        # Numbered in sorted order, so that the order of the rows changes no interval.
        unique, number = np.unique(names.astype(str) if names.dtype == object else names, return_inverse=True)
        if len(unique) > _MOST_BUNDLES:
            number = np.random.default_rng(_SEED).permutation(len(unique))[number] % _MOST_BUNDLES
        return cls(number, min(len(unique), _MOST_BUNDLES), len(unique))

    def sums(self, values: ArrayLike, column: NDArray | int = 0, columns: int = 1) -> NDArray[np.float64]:
        """Add each item's value to its bundle and column, and return the totals [bundles, columns]."""
        totals = np.bincount(self.bundle * columns + column, np.asarray(values, float), self.bundles * columns)
        return totals.reshape(self.bundles, columns).astype(float, copy=False)


@dataclass(frozen=True)
class Tally:
    """A score in a form that is cheap to resample."""

    sums: NDArray[np.float64]
    """[bundles, k]: all that the score needs to know about each bundle."""
    score: Callable[[NDArray], NDArray]
    """From totals [..., k] to the score [...]."""
    shares: NDArray[np.float64]
    """[items]: how much each item counts. They sum to 1."""
    residuals: NDArray[np.float64]
    """[items]: how much better each item went than those that it is averaged with."""

    @property
    def value(self) -> float:
        return float(self.score(self.sums.sum(axis=0)))

    def resampled(self) -> NDArray[np.float64]:
        """Return the score of each resample. Tallies of the same groups share their draws, so they are paired."""
        # In this layout each total is contiguous, which makes the score's sums over classes several times faster.
        return self.score((self.sums.T @ _draws(len(self.sums)).T).T)


@lru_cache(maxsize=8)
def _draws(bundles: int) -> NDArray[np.float64]:
    """[RESAMPLES, bundles]: how often each bundle is drawn."""
    drawn = np.random.default_rng(_SEED).integers(bundles, size=(RESAMPLES, bundles))
    drawn += bundles * np.arange(RESAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
