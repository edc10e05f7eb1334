"""What can be counted in texts without a model, as views."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from compose.results.texts import between_template
from probes.patterns import Patterns
from probes.surface import Surface, words_of

_MOST_COLUMNS = 4096


def text_features(texts: Sequence[str], groups: NDArray) -> list[NDArray[np.float32]]:
    """Count in each text its words; its words by their neighbours and places; characters; looks; and pairs of words.

    Each array [texts, width] has the commonest of its features that occur in two or more of the texts' `groups`.
    """
    surface, own = Surface.of(texts), between_template(texts)
    characters, looks, places, pairs = Patterns(own).families()
    words = CountVectorizer(analyzer=lambda text: ["", *words_of(text)]).fit_transform(own)
    shape = surface.shape.multiply(1 / np.maximum(surface.shape.toarray().std(axis=0), 0.5))
    counts = [words, sparse.hstack([surface.ngrams, places]), characters, sparse.hstack([looks, shape]), pairs]
    return recurring(counts, groups)


def recurring(counts: Sequence[sparse.spmatrix], groups: NDArray) -> list[NDArray[np.float32]]:
    """Keep the commonest columns of each matrix that occur in two or more of the rows' `groups`."""
    members = sparse.csr_matrix(
        (np.ones(len(groups)), (np.unique(groups, return_inverse=True)[1], np.arange(len(groups))))
    )
    found = []
    for family in map(sparse.csr_matrix, counts):
        spread = (members @ family).getnnz(axis=0)
        commonest = np.argsort(-spread, kind="stable")[:_MOST_COLUMNS]
        found.append(family[:, commonest[spread[commonest] > 1]].toarray().astype(np.float32))
    return found
