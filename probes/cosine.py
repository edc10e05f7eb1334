"""The cosine test: is each anchor closer to its near word than to its far one?"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from compose.activations import Activations, Embeddings

# Equal vectors that were computed in different packs differ by rounding, and must still tie.
_TIE = 1e-6
_TRIPLES_AT_ONCE = 1024


def similarities(states: Tensor) -> Tensor:
    """Compute each anchor's cosine with its near and its far word: [triples, 2] from [3 * triples, width]."""
    parts = (part.double() for part in torch.unflatten(states, 0, (-1, 3)).split(_TRIPLES_AT_ONCE))
    return torch.cat([cosine_similarity(part[:, :1], part[:, 1:], dim=-1) for part in parts])


def cosine_predictions(cache: Activations) -> pd.DataFrame:
    """Test each triple at each layer, before and after the mean of all words is taken off. A tie is no success."""
    triples, tables = _triples(cache), []
    for layer in cache.layers:
        states, columns = cache.layer(layer), dict[str, np.ndarray]()
        for ending in ("", "_centred"):
            near, far = similarities(states.sub_(states.mean(dim=0)) if ending else states).numpy().T
            columns |= {f"cos_near{ending}": near, f"cos_far{ending}": far, f"correct{ending}": near - far > _TIE}
        tables.append(triples.assign(layer=layer, **columns))
    return pd.concat(tables, ignore_index=True)


def token_overlap(cache: Activations, embeddings: Embeddings) -> pd.DataFrame:
    """Test whether the near word shares more tokens with the anchor (Jaccard) than the far one. A tie counts 0.5."""
    near, far = overlaps(embeddings).T
    return _triples(cache).assign(method="token_overlap", correct=(np.sign(near - far) + 1) / 2)


def overlaps(embeddings: Embeddings) -> np.ndarray:
    """Compute the share of tokens that each anchor has in common with its near and its far word: [triples, 2]."""
    tokens = [set(word.tolist()) for word in np.split(embeddings.tokens, embeddings.starts[1:-1])]
    triples = ([tokens[word] for word in triple] for triple in embeddings.words.reshape(-1, 3))
    return np.array([[len(anchor & word) / len(anchor | word) for word in words] for anchor, *words in triples])


def _triples(cache: Activations) -> pd.DataFrame:
    anchor, near, far = cache.items["word"].to_numpy().reshape(-1, 3).T
    return cache.items.iloc[::3].drop(columns=["word", "text"]).assign(anchor=anchor, near=near, far=far)
