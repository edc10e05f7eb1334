"""What the words alone predict. Each baseline is fitted and chosen on the same items as the probe."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from compose.activations import Embeddings
from probes import lexical
from probes.items import Fold, Items
from probes.surface import Surface

VERSION = 2
"""Raise this whenever a baseline or the token probabilities change, so that stored results are brought up to date."""


def baseline_predictions(items: Items, texts: list[str], embeddings: Embeddings | None) -> pd.DataFrame:
    """Fit each baseline, and return a row per validation or test item and `method`."""
    surface = Surface.of(texts)
    tables = [
        items.held_out(fold, logits).assign(method=method)
        for fold in items.folds
        for method, logits in _held_out_logits(items, fold, surface, embeddings).items()
    ]
    return pd.concat(tables).sort_index(kind="stable").sort_values("method", kind="stable", ignore_index=True)


def _held_out_logits(items: Items, fold: Fold, surface: Surface, embeddings: Embeddings | None) -> dict[str, Tensor]:
    train, held = items.rows(fold.train), items.rows(fold.held_out)
    y = items.targets(items.labels[fold.train])
    seen = items.groups[fold.train]
    # Where the held-out groups are new, an n-gram of a single training group can only be learnt by heart.
    units = fold.train if np.isin(items.groups[fold.validation], seen).any() else seen
    shape, ngrams = lexical.surface_blocks(surface, train, units.repeat(items.rows_each))

    def chosen(embedded: list[lexical.Block], again: list[lexical.Block]) -> Tensor:
        return items.chosen(fold, list(lexical.fits(shape, ngrams, embedded, again, train, y, held)))

    found = {"surface": chosen([], [])}
    if embeddings is not None:
        embedded = lexical.embedding_blocks(embeddings, train)
        found["lexical"] = chosen(embedded, lexical.repetition_blocks(embedded, embeddings.repeated, train))
    if "group_majority" in items.kind.baselines and np.isin(items.groups[fold.test], seen).any():
        found["group_majority"] = _group_majority(items, fold)
    return found


def _group_majority(items: Items, fold: Fold) -> Tensor:
    """Log counts of each group's training labels. The overall shares settle a tie, and a group that is new."""
    counts = np.zeros((items.groups.max() + 1, len(items.classes)))
    np.add.at(counts, (items.groups[fold.train], items.labels[fold.train]), 1)
    return torch.tensor(np.log(counts[items.groups[fold.held_out]] + counts.sum(axis=0) / counts.sum())).float()
