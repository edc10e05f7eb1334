"""What the words alone predict. Each baseline is fitted and chosen on the same items as the probe."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from compose.activations import Embeddings
from compose.activations.saved_probes import best
from probes import lexical
from probes.items import Fold, Items
from probes.surface import Surface

# Among so many models a lead this small is luck, and an overfitted baseline would flatter the probe.
_SLACK = 0.01


def baseline_predictions(items: Items, texts: list[str], embeddings: Embeddings | None) -> pd.DataFrame:
    """Fit each baseline, and return a row per test item and `method`."""
    surface = Surface.of(texts)
    tables = [
        items.predicted(fold.test, logits).assign(method=method)
        for fold in items.folds
        for method, logits in _test_logits(items, fold, surface, embeddings).items()
    ]
    return pd.concat(tables).sort_index().sort_values("method", kind="stable", ignore_index=True)


def _test_logits(items: Items, fold: Fold, surface: Surface, embeddings: Embeddings | None) -> dict[str, Tensor]:
    train, held = items.rows(fold.train), items.rows(np.concatenate([fold.validation, fold.test]))
    y = items.targets(items.labels[fold.train])
    n = len(fold.validation) * items.rows_each
    seen = items.groups[fold.train]
    # Where the held-out groups are new, an n-gram of a single training group can only be learnt by heart.
    units = fold.train if np.isin(items.groups[fold.validation], seen).any() else seen
    shape, ngrams = lexical.surface_blocks(surface, train, units.repeat(items.rows_each))

    def chosen(embedded: list[lexical.Block], again: list[lexical.Block]) -> Tensor:
        offered = list(lexical.fits(shape, ngrams, embedded, again, train, y, held))
        return items.by_item(
            offered[best([items.judge(fold.validation, logits[:n]) for logits in offered], _SLACK)][n:]
        )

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
    return torch.tensor(np.log(counts[items.groups[fold.test]] + counts.sum(axis=0) / counts.sum())).float()
