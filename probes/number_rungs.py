"""What predicts a number without a hidden state: ridge regressions on the text and on its tokens' probabilities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from torch import Tensor

from compose.activations import Embeddings
from compose.activations.embeddings import without_template
from probes import lexical
from probes.items import Fold, Items
from probes.ridge import ridge_weights
from probes.solver import STRENGTHS, Centred, scaling
from probes.surface import Surface
from probes.token_probabilities import METHOD, at_named_words, features, floored

_PENALTIES = (0.3, 3.0, 30.0, 300.0, 3e4)
"""These are on the summed loss, so that a rare n-gram counts the same in a set of any size."""


def baseline_predictions(
    items: Items, texts: list[str], embeddings: Embeddings | None, whole_text: Embeddings | None = None
) -> pd.DataFrame:
    """Fit each baseline, and return a row per validation or test item and `method`."""
    surface, tables = Surface.of(texts), []
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=(1, 4), alternate_sign=False, norm=None)
    spelling = characters.transform(without_template(texts)).log1p()
    for fold in items.folds:
        words = sparse.hstack([block.weights for block in lexical.surface_blocks(surface, fold.train, fold.train)])
        recurring = spelling[:, spelling[fold.train].getnnz(axis=0) > 1]
        designs = [words.tocsr(), sparse.hstack([words, recurring], format="csr")]
        found = {"surface": items.chosen(fold, [one for x in designs for one in _sparse_fits(items, fold, x)])}
        offered: list[Tensor] = []
        for method, source in (("lexical_whole_text", whole_text), ("lexical", embeddings)):
            if source is not None:
                embedded = _dense_fits(items, fold, _mean_embeddings(source))
                # The surface may know the same as the embeddings, or something else: so their mean, and their sum.
                together, level = [one + found["surface"] for one in embedded], items.labels[fold.train].mean()
                offered += [*embedded, *(both / 2 for both in together), *(both - level for both in together)]
                found[method] = items.chosen(fold, offered)
        if np.isin(items.groups[fold.test], items.groups[fold.train]).any():
            found["group_majority"] = _group_means(items, fold)
        tables += [items.held_out(fold, predicted).assign(method=method) for method, predicted in found.items()]
    return pd.concat(tables).sort_index(kind="stable").sort_values("method", kind="stable", ignore_index=True)


def token_probability_predictions(
    items: Items, rows: Sequence[NDArray], named: Embeddings | None = None, whole_text: Embeddings | None = None
) -> pd.DataFrame:
    """Fit a regression on the log-probabilities of each item's tokens, and predict each fold's held-out items."""
    rows = list(map(floored, rows))
    at_words = [at_named_words(rows, named, whole_text)] if named is not None and whole_text is not None else []
    x = torch.from_numpy(np.hstack([features(rows, items.sizes), *at_words], dtype=np.float32))
    tables = [items.held_out(fold, items.chosen(fold, _dense_fits(items, fold, x))) for fold in items.folds]
    return pd.concat(tables).sort_index(kind="stable").assign(method=METHOD)


def _sparse_fits(items: Items, fold: Fold, x: sparse.csr_matrix) -> Tensor:
    """Predictions [penalties, held-out items, 1]. Each penalty has its own copy of the target."""
    y = np.tile(items.labels[fold.train, None], len(_PENALTIES))
    ridge = Ridge(np.array(_PENALTIES), solver="sparse_cg").fit(x[fold.train].astype(float), y)
    return torch.from_numpy(ridge.predict(x[fold.held_out].astype(float))).T[..., None]


def _dense_fits(items: Items, fold: Fold, x: Tensor) -> list[Tensor]:
    mean, inverse_std = scaling(x[fold.train])
    x, y = (x - mean) * inverse_std, items.targets(fold.train)
    weights = ridge_weights(Centred.of(x[fold.train][None]), y, STRENGTHS)[0]
    return list((weights @ x[fold.held_out].T).double()[..., None] + y.mean())


def _mean_embeddings(embeddings: Embeddings) -> Tensor:
    shares = lexical.token_shares(embeddings)
    return torch.from_numpy(np.hstack([shares[column] @ embeddings.vectors for column in embeddings.words.T]))


def _group_means(items: Items, fold: Fold) -> Tensor:
    """The mean of each group's training labels, or of all of them for a group that is new."""
    y = pd.Series(items.labels[fold.train])
    means = y.groupby(items.groups[fold.train]).mean().reindex(items.groups[fold.held_out], fill_value=y.mean())
    return torch.tensor(means.to_numpy())[:, None]
