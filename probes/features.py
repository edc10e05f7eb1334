"""Blocks of sparse features, as rows that `Logistic` can fit and apply. No dense row is ever held for each item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from compose.estimators.lbfgs import LinearFit, minimise
from probes.sparse_rows import Index, parts, take_rows, variance

_TOLERANCE = 1e-5
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class FeatureBlock:
    """A block holds the features `weights @ table`, or without a table the weights themselves."""

    weights: sparse.csr_matrix
    variance: Tensor
    table: Tensor | None = None
    penalty: float | None = None
    """This is on the summed loss, and takes the place of the estimator's `l2`."""


@dataclass(frozen=True)
class Features:
    """Blocks side by side, which behave as an array [rows, width]."""

    blocks: Sequence[FeatureBlock]

    @property
    def widths(self) -> list[int]:
        return [len(block.variance) for block in self.blocks]

    @property
    def nbytes(self) -> int:
        return sum(block.weights.data.nbytes for block in self.blocks)

    def __len__(self) -> int:
        return self.blocks[0].weights.shape[0]

    def __getitem__(self, rows: slice | Index) -> "Features":
        if isinstance(rows, slice) and rows == slice(0, len(self)):  # each model of a batch asks for these
            return self
        places = np.arange(len(self))[rows]
        return Features([replace(block, weights=take_rows(block.weights, places)) for block in self.blocks])

    def __matmul__(self, columns: Tensor) -> Tensor:
        total: NDArray = np.zeros((len(self), columns.shape[1]), np.float32)
        for block, own in zip(self.blocks, columns.split(self.widths), strict=True):
            weights = (own if block.table is None else block.table @ own).contiguous().numpy()
            for some, part in parts(block.weights):
                total[some] += part @ weights
        return torch.from_numpy(total)


class CentredFeatures:
    """Training rows, of which each item has `sizes`. They are centred in every product, which keeps them sparse."""

    def __init__(self, features: Features, sizes: Index) -> None:
        self.features, self.sizes = features, sizes
        starts, n = np.append(0, sizes.cumsum()), len(features)
        self._item_sums = sparse.csr_matrix((np.ones(n, np.float32), np.arange(n), starts)) if len(sizes) < n else None

    @cached_property
    def variance(self) -> Tensor:
        return torch.cat(list(map(self._variance, self.features.blocks)))[None]

    def solve(self, y: Tensor, l2: Sequence[float]) -> LinearFit:
        x = self.features
        by_block = [[one if block.penalty is None else block.penalty / len(x) for block in x.blocks] for one in l2]
        penalties = torch.tensor(by_block).repeat_interleave(torch.tensor(x.widths), dim=1)
        found = minimise(self, y, int(y.max()) + 1, penalties, _TOLERANCE, _MAX_ITERATIONS)
        bias = found.bias - (x @ found.weight.flatten(0, 2).T).T.contiguous().mean(dim=1).view_as(found.bias)
        return replace(found, weight=found.weight.squeeze(2), bias=bias.squeeze(2))

    def forward(self, layer: int, weight: Tensor) -> Tensor:
        return self._centred((self.features @ weight.T).T.contiguous())

    def backward(self, layer: int, residual: Tensor) -> Tensor:
        centred, gradients = self._centred(residual).T.contiguous().numpy(), []
        for block in self.features.blocks:
            sums = torch.from_numpy(reduce(np.add, (part.T @ centred[some] for some, part in parts(block.weights)))).T
            gradients.append(sums if block.table is None else sums @ block.table)
        return torch.cat(gradients, dim=1)

    def _variance(self, block: FeatureBlock) -> Tensor:
        """Candidates vary far less within their items than overall, and the solver would stop early unless told."""
        if (sums := self._item_sums) is None:
            return block.variance
        overall, means = variance(block.weights), sparse.diags(1 / self.sizes, format="csr") @ (sums @ block.weights)
        within = (overall - variance(means, self.sizes)).clamp(min=0)
        return within if block.table is None else block.variance * within.sum() / overall.sum().clamp(min=1e-12)

    def _centred(self, values: Tensor) -> Tensor:
        """Only an item's candidates compete, so what they share is taken off. Other rows lose the mean of all."""
        if (sums := self._item_sums) is None:
            return values - values.mean(dim=1, keepdim=True)
        means = (sums @ values.numpy().T).T / self.sizes.astype(np.float32)
        return values - torch.from_numpy(means.repeat(self.sizes, axis=1))
