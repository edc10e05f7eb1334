"""The baselines that a study adds to the texts: input embeddings that know their place, and kinds of item."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.utils.extmath import randomized_svd

from compose.activations import Embeddings
from probes.lexical import token_shares
from probes.surface import Surface

MOST_KINDS = 8

_AXES = 128
_FROM_START, _FROM_END, _PARTS = 5, 3, 4
_SHOWN = 0.95


def embedded(embeddings: Embeddings) -> Iterator[NDArray]:
    """Yield each column's mean embedding [rows, width] and, for one of several tokens, its embeddings by place."""
    shares, lengths = token_shares(embeddings), np.diff(embeddings.starts)
    for column in embeddings.words.T:
        yield shares[column] @ embeddings.vectors
        if lengths[column].mean() > 3:
            yield _by_place(embeddings, column)


def _by_place(embeddings: Embeddings, column: NDArray) -> NDArray:
    """Sum the tokens' embeddings at each of the first and last places, and in each part of the text."""
    lengths = np.diff(embeddings.starts)[column]
    row = np.arange(len(column)).repeat(lengths)
    place, length = np.arange(len(row)) - (lengths.cumsum() - lengths)[row], lengths[row]
    used, token = np.unique(embeddings.tokens[embeddings.starts[column][row] + place], return_inverse=True)
    vectors = embeddings.vectors[np.searchsorted(embeddings.ids, used)]
    axes, spread, _ = randomized_svd(vectors - vectors.mean(axis=0), min(_AXES, *vectors.shape), random_state=0)
    slots = [place == at for at in range(_FROM_START)] + [length - place == at + 1 for at in range(_FROM_END)]
    slots += [place * _PARTS // length == part for part in range(_PARTS)]
    counts = (sparse.csr_matrix((slot.astype(np.float32), (row, token)), (len(column), len(used))) for slot in slots)
    return np.hstack([count @ (axes * spread) for count in counts])


def shown_kinds(rows: pd.DataFrame, texts: Sequence[str]) -> NDArray:
    """Number the rows' kinds, from those slices that the texts show, such as a sentence's voice.

    A slice may also be an annotation that gives the label away. So it counts only as a classifier of other groups'
    texts predicts it, and only if that is nearly always right.
    """
    kinds, folds = np.zeros(len(rows), int), min(3, rows["group"].nunique())
    slices = [pd.factorize(values)[0] for _, values in rows.filter(regex="^slice:").items()]
    if folds > 1 and (slices := [values for values in slices if 0 < values.max() < MOST_KINDS]):
        surface = Surface.of(texts)
        x = sparse.hstack([surface.ngrams, surface.shape.log1p()], "csr")
        for values in slices:
            predicted = cross_val_predict(RidgeClassifier(), x, values, groups=rows["group"], cv=GroupKFold(folds))
            joined = pd.factorize(kinds * MOST_KINDS + predicted)[0]
            if np.mean(predicted == values) >= _SHOWN and joined.max() < MOST_KINDS:
                kinds = joined
    return kinds
