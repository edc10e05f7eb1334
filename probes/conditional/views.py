"""A view is one way of seeing the items: a layer's states, a baseline's features, or some of the model's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from probes.conditional.targets import RidgeTarget

NARROW = 8
"""Views of at most so many columns are also read in ways that are not linear."""

WIDEST_CROSSED = 2**14

_ROUNDING = 1e-5


@dataclass(frozen=True)
class View:
    """Centred features, scaled so that a case's mean squared length is 1 and no view outweighs another by its width."""

    features: NDArray[np.float32]
    """[cases, width]"""

    @classmethod
    def of(cls, cases: NDArray) -> "View":
        """Centre and scale features [cases, width], and drop those that do not vary."""
        varying = cases[:, np.ptp(cases, axis=0) > _ROUNDING]
        varying = varying if varying.size else np.zeros((len(cases), 1))
        centred = (varying - varying.mean(axis=0)).astype(np.float32)
        return cls(centred / np.float32(max(np.linalg.norm(centred) / len(centred) ** 0.5, _ROUNDING)))

    @property
    def width(self) -> int:
        return self.features.shape[1]

    @cached_property
    def kernel(self) -> NDArray[np.float32]:
        """[cases, cases]: the inner products."""
        return self.features @ self.features.T

    def crossed(self, levels: NDArray) -> "View":
        """Give each of the cases' `levels` a copy of the features, so that each can weigh them in its own way."""
        return View.of(np.hstack([self.features * (levels == level)[:, None] for level in np.unique(levels)]))


def standardised(rows: NDArray) -> NDArray[np.float32]:
    """Give every column of [rows, width] the same spread. A column that varies only by rounding becomes zero."""
    centred = (rows - rows.mean(axis=0, dtype=float)).astype(np.float32)
    spread = centred.std(axis=0)
    varies = spread > np.abs(rows).max(axis=0) * np.finfo(np.float32).eps * 8
    return centred * np.where(varies, 1 / np.where(varies, spread, 1), 0).astype(np.float32)


def curved_kernels(arrays: Sequence[NDArray], target: RidgeTarget) -> list[NDArray]:
    """Make kernels [cases, cases] that follow steps and interactions in arrays [rows, width].

    They are of the narrow arrays, of their signs, which are the model's answers where they are margins, and of those
    signs crossed with the wide arrays.
    """
    if not (narrow := [rows for rows in arrays if rows.shape[1] <= NARROW]):
        return []
    of_signs = _laplace(np.sign(np.hstack(narrow)))
    kernels = [_laplace(np.hstack(narrow)), of_signs]
    if wide := [View.of(standardised(rows)).kernel for rows in arrays if NARROW < rows.shape[1] <= WIDEST_CROSSED]:
        kernels.append(of_signs * np.mean(wide, axis=0))
    return [target.cases(target.cases(kernel).T) for kernel in kernels]


def _laplace(rows: NDArray) -> NDArray:
    distances = pdist(standardised(rows), "cityblock").astype(np.float32)
    return squareform(np.exp(-distances / (distances.mean() + _ROUNDING))) + np.eye(len(rows), dtype=np.float32)


def telling(features: NDArray, values: NDArray, squares: NDArray) -> NDArray:
    """Pick the few columns of [cases, width], with these sums of `squares`, that correlate most with centred values."""
    strength = ((values.T @ features) ** 2).sum(axis=0) / (squares + 1e-12)
    return np.argsort(-strength, kind="stable")[:NARROW]
