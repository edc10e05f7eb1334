"""How much of a score is the probe's own doing: the control task, and online code length.

Both use only training items, which come in a shuffled order.
"""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from math import log, log2

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from torch import Tensor

from probes.items import Index, Items

Learn = Callable[[Index, int], Tensor]
"""Fits the labels of the first items, and gives the logits [items, classes] of those after them, up to a stop."""

_BLOCKS = 10
_TRUST = (0.0, 0.25, 0.5, 1.0)


def control_labels(items: Items, train: Index, seed: int) -> Index:
    """Draw a random class for each group or word type, in the proportions of the true ones (Hewitt and Liang, 2019)."""
    labels = items.labels[train]
    group, distinct = pd.factorize(items.types[train])
    # The groups are laid along the sorted labels in a random order, and each takes the label at its middle.
    group = np.random.default_rng(seed).permutation(len(distinct))[group]
    if "n_options" in items.table:  # the draw must be even among each item's own options, or the right one would pay
        counts = items.n_options[train]
        return (labels + ((group + 0.5) / len(distinct) * counts).astype(int)) % counts
    sizes = np.bincount(group)
    drawn = np.sort(labels)[sizes.cumsum() - 1 - sizes // 2][group]
    return items.target.control_labels(labels, drawn)


def control_task(items: Items, train: Index, learn: Learn, seed: int) -> pd.DataFrame:
    """Learn random labels, and predict the last fifth of the items, whose groups were mostly seen among the others."""
    labels, n = control_labels(items, train, seed), len(train) - max(1, len(train) // 5)
    held = items.predicted(train[n:], learn(labels[:n], len(train)))
    return held[["item", "group", "prediction"]].assign(label=labels[n:])


def online_code(items: Items, train: Index, learn: Learn) -> pd.DataFrame:
    """Count the `bits` of each block of labels, given a probe fitted on all before it (Voita and Titov, 2020)."""
    labels, classes = items.labels[train], len(items.classes)
    ends = sorted({min(len(train), max(2 * classes, len(train) >> halved)) for halved in range(_BLOCKS + 1)})
    counts = items.n_options[train]
    uniform = [sum(n * log2(k) for k, n in Counter(block).items()) for block in np.split(counts, ends[:-1])]
    bits = uniform[:1]
    for start, stop in pairwise(ends):
        logits = learn(labels[:start], stop).double().numpy()
        seen = np.bincount(labels[:start], minlength=classes)
        bits.append(_block_bits(logits, labels[start:stop], counts[start:stop], seen))
    return pd.DataFrame({"items": np.diff([0, *ends]), "bits": bits, "uniform_bits": uniform})


def _block_bits(logits: NDArray, labels: Index, n_options: Index, seen: Index) -> float:
    """Under an even mixture of codes that trust the probe more or less, against the counts of the labels `seen`.

    A probe fitted on few items is too sure of itself, and taken at its word would cost more than no probe at all.
    """
    trust, n = np.array(_TRUST)[:, None, None], seen.sum()
    offered = np.arange(len(seen)) < n_options[:, None]
    mixed = trust * np.where(offered, logits, 0) + (1 - trust) * np.log(seen + 1)
    right = softmax(np.where(offered, mixed, -np.inf), axis=2)[:, np.arange(len(labels)), labels]
    # A fading uniform guess gives a class that was not yet seen a finite cost.
    each = np.log((n * right + 1 / n_options) / (n + 1)).sum(axis=1)
    return float(log(len(_TRUST)) - logsumexp(each)) / log(2)
