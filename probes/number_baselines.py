"""What the words alone predict of a number: ridge regressions on the text and on its input embeddings."""

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from torch import Tensor

from compose.activations import Embeddings
from compose.results.texts import without_template
from probes import lexical
from probes.items import Fold, Index, Items
from probes.surface import Surface

_PENALTIES = (0.3, 3.0, 30.0, 300.0, 3e4)
"""These are on the summed loss, so that a rare n-gram counts the same in a set of any size."""


def character_ngrams(texts: list[str]) -> sparse.csr_matrix:
    """Count the runs of up to four characters in each text, on a logarithmic scale."""
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=(1, 4), alternate_sign=False, norm=None)
    return characters.transform(without_template(texts)).log1p()


class NumberModels:
    """This fits the models among which a fold's validation items choose. Each gives predictions [items, 1]."""

    def __init__(self, items: Items, fold: Fold, surface: Surface, spelling: sparse.csr_matrix) -> None:
        self.items, self.fold = items, fold
        words = sparse.hstack([block.weights for block in lexical.surface_blocks(surface, fold.train, fold.train)])
        recurring = spelling[:, spelling[fold.train].getnnz(axis=0) > 1]
        designs = [words.tocsr(), sparse.hstack([words, recurring], format="csr")]
        self.surface = items.chosen(fold, [one for x in designs for one in self._sparse_fits(x)])

    def of_surface(self) -> list[Tensor]:
        return [self.surface]

    def of_embeddings(self, words: Embeddings) -> list[Tensor]:
        shares = lexical.token_shares(words)
        x = torch.from_numpy(np.hstack([shares[column] @ words.vectors for column in words.words.T]))
        embedded = [predicted for _, predicted in self.items.offered(self.fold, x)]
        # The surface may know the same as the embeddings, or something else: so their mean, and their sum.
        together, level = [one + self.surface for one in embedded], self.items.labels[self.fold.train].mean()
        return [*embedded, *(both / 2 for both in together), *(both - level for both in together)]

    def _sparse_fits(self, x: sparse.csr_matrix) -> Tensor:
        """Predictions [penalties, held-out items, 1]. Each penalty has its own copy of the target."""
        y = np.tile(self.items.labels[self.fold.train, None], len(_PENALTIES))
        ridge = Ridge(np.array(_PENALTIES), solver="sparse_cg").fit(x[self.fold.train].astype(float), y)
        return torch.from_numpy(ridge.predict(x[self.fold.held_out].astype(float))).T[..., None]


def group_means(items: Items, fold: Fold, groups: Index) -> Tensor:
    """The mean of each group's training labels, or of all of them for a group that is new."""
    y = pd.Series(items.labels[fold.train])
    means = y.groupby(groups[fold.train]).mean().reindex(groups[fold.held_out], fill_value=y.mean())
    return torch.tensor(means.to_numpy())[:, None]
