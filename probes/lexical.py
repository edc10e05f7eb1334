"""Logistic regression on surface features and input embeddings, which never holds a dense row for each item.

Shapes, n-grams and embeddings each have their own penalty. Under a shared one, thousands of n-grams would learn
the training words by heart, and leave the embeddings, which carry over to new words, nothing to explain.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from compose import paged
from compose.activations import Embeddings
from compose.estimators.fitting import standardise
from compose.estimators.lbfgs import minimise
from compose.estimators.solver import principal_axes
from compose.estimators.strengths import STRENGTHS
from probes.items import Index
from probes.sparse_rows import changed, parts, stacked, take_columns, take_rows, variance
from probes.surface import MEASURES, Surface

# Penalties on the summed loss, so that a rare n-gram counts the same in a set of any size.
_NGRAM_PENALTIES = (30.0, 3.0, 0.3, 0.03)
_NGRAM_PENALTIES_WITH_EMBEDDINGS = (10.0, 0.3)
MOST_PATTERNS = 256
_PATTERN_PENALTIES = {8: (0.3,), MOST_PATTERNS: (10.0, 1.0)}
"""These go by the number of patterns that are kept of each family."""
_SHAPE_PENALTY = 1.0
_SHAPE_PENALTY_WITH_PATTERNS = 10.0
_MOST_NGRAMS = 20_000
_SAMPLE = 4096
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class FeatureBlock:
    """A block holds the features `weights @ table`, or without a table the weights themselves."""

    weights: sparse.csr_matrix
    variance: Tensor
    table: Tensor | None = None


@dataclass(frozen=True)
class Rows:
    """A model is fitted to the targets `y` of the `train` rows, and predicts the `held` ones."""

    train: Index
    y: Tensor
    held: Index
    sizes: Index
    """Each training item has so many rows."""

    @cached_property
    def item_sums(self) -> sparse.csr_matrix | None:
        """This matrix [training items, rows] adds up each item's rows. It is None if each has only one."""
        sizes, n = self.sizes, len(self.train)
        starts = np.append(0, sizes.cumsum())
        return sparse.csr_matrix((np.ones(n, np.float32), np.arange(n), starts)) if len(sizes) < n else None


def surface_blocks(surface: Surface, train: Index, units: Index) -> tuple[FeatureBlock, FeatureBlock]:
    """Make blocks of the shapes, and of the commonest n-grams that occur in two or more training `units`."""
    std = _block(surface.shape, train).variance.sqrt().numpy()
    scale = np.where(np.arange(len(std)) < MEASURES, 1 / np.maximum(std, 1e-2), 1).astype(np.float32)
    shape = changed(surface.shape, lambda part: part @ sparse.diags(scale))
    membership = sparse.csr_matrix((np.ones(len(train), np.float32), (units, train)), (units.max() + 1, shape.shape[0]))
    spread = _occurrences(membership[some] @ surface.ngrams for some in paged.slices(membership.shape[0], _SAMPLE))
    commonest = np.argsort(-spread, kind="stable")[:_MOST_NGRAMS]
    ngrams = take_columns(surface.ngrams, np.sort(commonest[spread[commonest] > 1]))
    return _block(shape, train), _block(ngrams, train)


def _occurrences(matrices: Iterable[sparse.csr_matrix]) -> NDArray:
    """Count the rows that have each column."""
    return reduce(np.add, (matrix.getnnz(axis=0) for matrix in matrices))


def _block(weights: sparse.csr_matrix, train: Index) -> FeatureBlock:
    return FeatureBlock(weights, variance(weights, np.bincount(train, minlength=weights.shape[0])))


def token_shares(embeddings: Embeddings) -> sparse.csr_matrix:
    """Make the matrix [words, distinct tokens] that averages each word's tokens."""
    lengths = np.diff(embeddings.starts)
    shares = np.repeat(1 / np.maximum(lengths, 1), lengths).astype(np.float32)
    places = np.searchsorted(embeddings.ids, embeddings.tokens)
    return sparse.csr_matrix((shares, places, embeddings.starts), (len(lengths), len(embeddings.ids)))


def embedding_blocks(embeddings: Embeddings, train: Index) -> list[FeatureBlock]:
    """Make a block for each column of words: the mean of their tokens' vectors, standardised and in principal axes."""
    words = token_shares(embeddings)
    size = max(_SAMPLE, 2 * embeddings.vectors.shape[1])  # enough rows for a scale and a preconditioner
    sample = np.random.default_rng(0).permutation(train)[:size]
    blocks = []
    for column in embeddings.words.T:
        weights = take_rows(words, column)
        used = np.flatnonzero(_occurrences(part for _, part in parts(weights)))
        weights, vectors = take_columns(weights, used), torch.from_numpy(embeddings.vectors[used])
        rows = torch.from_numpy(weights[sample] @ vectors.numpy())
        (scale,), (spread, axes) = standardise(rows[None], len(rows)), principal_axes(rows)
        blocks.append(FeatureBlock(weights, spread, vectors.sub_(scale["mean"]).mul_(scale["inverse_std"]) @ axes))
    return blocks


def repetition_blocks(embedded: Sequence[FeatureBlock], repeated: NDArray, train: Index) -> list[FeatureBlock]:
    """Make two blocks for each column whose word is sometimes repeated: a flag, and the embedding again in those rows.

    A word may count one way when it is said once and another way when twice, which no sum of the two can say.
    """
    blocks = []
    for block, flags in zip(embedded, repeated.T.astype(np.float32), strict=True):
        if 0 < (share := float(flags[train].mean())) < 1:
            flag = sparse.csr_matrix(flags[:, None] / np.float32(np.sqrt(share * (1 - share))))
            again = stacked(sparse.diags(flags[some], format="csr") @ part for some, part in parts(block.weights))
            blocks += [FeatureBlock(flag, torch.ones(1)), FeatureBlock(again, share * block.variance, block.table)]
    return blocks


def pattern_fits(shape: FeatureBlock, counts: sparse.csr_matrix, rank: NDArray, rows: Rows) -> Iterator[Tensor]:
    """Yield the logits [held, outputs] of models of a few of the most telling patterns, and of many."""
    n = len(rows.train)
    for most, penalties in _PATTERN_PENALTIES.items() if len(rank) else []:
        design = _Design(
            [_block(counts if rank.max() < most else take_columns(counts, rank < most), rows.train), shape], rows
        )
        yield from design.logits([[l2 / n, _SHAPE_PENALTY_WITH_PATTERNS / n] for l2 in penalties])


def fits(
    shape: FeatureBlock,
    ngrams: FeatureBlock,
    embedded: Sequence[FeatureBlock],
    again: Sequence[FeatureBlock],
    rows: Rows,
) -> Iterator[Tensor]:
    """Yield the logits [held, outputs] of each model on offer: plain, with the repetitions `again`, or with n-grams."""
    n, strengths = len(rows.train), STRENGTHS if embedded else STRENGTHS[:1]
    plain = [[_SHAPE_PENALTY / n, *[l2] * len(embedded)] for l2 in strengths]
    yield from _Design([shape, *embedded], rows).logits(plain)
    if again:
        penalties = [[*l2, *[_SHAPE_PENALTY / n, l2[-1]] * (len(again) // 2)] for l2 in plain]
        yield from _Design([shape, *embedded, *again], rows).logits(penalties)
    if len(ngrams.variance):
        design = _Design([ngrams, shape, *embedded], rows)
        for together in [[l2] for l2 in _NGRAM_PENALTIES_WITH_EMBEDDINGS] if embedded else [_NGRAM_PENALTIES]:
            yield from design.logits([[l2 / n, *others] for l2 in together for others in plain])


class _Design:
    """The blocks side by side on the training rows, centred."""

    def __init__(self, blocks: Sequence[FeatureBlock], rows: Rows) -> None:
        self.blocks, self.split, self.rows = blocks, rows, [take_rows(block.weights, rows.train) for block in blocks]
        self.sizes = [len(block.variance) for block in blocks]
        self.variance = torch.cat(list(map(self._variance, blocks, self.rows)))[None]

    def logits(self, penalties: list[list[float]]) -> Tensor:
        """[models, held, outputs], for a penalty for each model and block."""
        y, held = self.split.y, self.split.held
        l2 = torch.tensor(penalties).repeat_interleave(torch.tensor(self.sizes), dim=1)
        found = minimise(self, y, int(y.max()) + 1, l2, _TOLERANCE, _MAX_ITERATIONS)
        weight, rows = found.weight[0].flatten(0, 1), [take_rows(block.weights, held) for block in self.blocks]
        logits = self._times(rows, weight) - self._times(self.rows, weight).mean(dim=1, keepdim=True)
        logits = (logits.unflatten(0, (len(l2), -1)) + found.bias[0, ..., None]).mT
        return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[2] == 1 else logits

    def forward(self, layer: int, weight: Tensor) -> Tensor:
        return self._centred(self._times(self.rows, weight))

    def backward(self, layer: int, residual: Tensor) -> Tensor:
        centred = self._centred(residual).T.contiguous().numpy()
        sums = (reduce(np.add, (part.T @ centred[some] for some, part in parts(rows))) for rows in self.rows)
        each = zip((torch.from_numpy(one).T for one in sums), self.blocks, strict=True)
        return torch.cat([one if block.table is None else one @ block.table for one, block in each], 1)

    def _variance(self, block: FeatureBlock, rows: sparse.csr_matrix) -> Tensor:
        """Candidates vary far less within their items than overall, and the solver would stop early unless told."""
        if (sums := self.split.item_sums) is None:
            return block.variance
        shares = sparse.diags(1 / self.split.sizes, format="csr")
        overall, means = variance(rows), shares @ (sums @ rows)
        within = (overall - variance(means, self.split.sizes)).clamp(min=0)
        return within if block.table is None else block.variance * within.sum() / overall.sum().clamp(min=1e-12)

    def _centred(self, values: Tensor) -> Tensor:
        """Only an item's candidates compete, so what they share is taken off. Other rows lose the mean of all."""
        if (sums := self.split.item_sums) is None:
            return values - values.mean(dim=1, keepdim=True)
        means = (sums @ values.numpy().T).T / self.split.sizes.astype(np.float32)
        return values - torch.from_numpy(means.repeat(self.split.sizes, axis=1))

    def _times(self, rows: Sequence[sparse.csr_matrix], weight: Tensor) -> Tensor:
        total: NDArray = np.zeros((rows[0].shape[0], len(weight)), np.float32)
        for weights, block, own in zip(rows, self.blocks, weight.split(self.sizes, dim=1), strict=True):
            columns = (own.T if block.table is None else block.table @ own.T).contiguous().numpy()
            for some, part in parts(weights):
                total[some] += part @ columns
        return torch.from_numpy(total).T.contiguous()
