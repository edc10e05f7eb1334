"""The baselines of classes: `Logistic` on surface features and input embeddings.

Shapes, n-grams and embeddings each have their own penalty. Under a shared one, thousands of n-grams would learn
the training words by heart, and leave the embeddings, which carry over to new words, nothing to explain.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from compose import paged
from compose.activations import Embeddings
from compose.estimators.fitting import standardise
from compose.estimators.logistic import Logistic
from compose.estimators.solver import principal_axes
from compose.estimators.strengths import STRENGTHS
from probes.features import CentredFeatures, FeatureBlock, Features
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


@dataclass(frozen=True)
class Rows:
    """A model is fitted to the targets `y` of the `train` rows, and predicts the `held` ones."""

    train: Index
    y: Tensor
    held: Index
    sizes: Index
    """Each training item has so many rows."""

    def logits(self, blocks: Sequence[FeatureBlock], l2: Sequence[float]) -> list[Tensor]:
        """Fit a model for each strength, and give its logits [held, outputs]."""
        estimator, x = Logistic(l2), Features(blocks)
        (states,), held = estimator.solve(CentredFeatures(x[self.train], self.sizes), self.y), x[self.held]
        return [estimator.forward(state, held) for state in states]

    def on_mean_loss(self, penalties: Sequence[float]) -> list[float]:
        return [penalty / len(self.train) for penalty in penalties]


def surface_blocks(surface: Surface, train: Index, units: Index) -> tuple[FeatureBlock, FeatureBlock]:
    """Make blocks of the shapes, and of the commonest n-grams that occur in two or more training `units`."""
    std = _block(surface.shape, train).variance.sqrt().numpy()
    scale = np.where(np.arange(len(std)) < MEASURES, 1 / np.maximum(std, 1e-2), 1).astype(np.float32)
    shape = changed(surface.shape, lambda part: part @ sparse.diags(scale))
    membership = sparse.csr_matrix((np.ones(len(train), np.float32), (units, train)), (units.max() + 1, shape.shape[0]))
    spread = _occurrences(membership[some] @ surface.ngrams for some in paged.slices(membership.shape[0], _SAMPLE))
    commonest = np.argsort(-spread, kind="stable")[:_MOST_NGRAMS]
    ngrams = take_columns(surface.ngrams, np.sort(commonest[spread[commonest] > 1]))
    return replace(_block(shape, train), penalty=_SHAPE_PENALTY), _block(ngrams, train)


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
            blocks.append(FeatureBlock(flag, torch.ones(1), penalty=_SHAPE_PENALTY))
            blocks.append(FeatureBlock(again, share * block.variance, block.table))
    return blocks


def pattern_fits(shape: FeatureBlock, counts: sparse.csr_matrix, rank: NDArray, rows: Rows) -> Iterator[Tensor]:
    """Yield the logits [held, outputs] of models of a few of the most telling patterns, and of many."""
    shape = replace(shape, penalty=_SHAPE_PENALTY_WITH_PATTERNS)
    for most, penalties in _PATTERN_PENALTIES.items() if len(rank) else []:
        kept = _block(counts if rank.max() < most else take_columns(counts, rank < most), rows.train)
        yield from rows.logits([kept, shape], rows.on_mean_loss(penalties))


def fits(
    shape: FeatureBlock,
    ngrams: FeatureBlock,
    embedded: Sequence[FeatureBlock],
    again: Sequence[FeatureBlock],
    rows: Rows,
) -> Iterator[Tensor]:
    """Yield the logits [held, outputs] of each model on offer: plain, with the repetitions `again`, or with n-grams."""
    yield from rows.logits([shape, *embedded], STRENGTHS if embedded else STRENGTHS[:1])
    if again:
        yield from rows.logits([shape, *embedded, *again], STRENGTHS)
    if len(ngrams.variance) and not embedded:
        yield from rows.logits([ngrams, shape], rows.on_mean_loss(_NGRAM_PENALTIES))
    for penalty in _NGRAM_PENALTIES_WITH_EMBEDDINGS if len(ngrams.variance) and embedded else ():
        yield from rows.logits([replace(ngrams, penalty=penalty), shape, *embedded], STRENGTHS)
