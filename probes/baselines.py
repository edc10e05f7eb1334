"""What the words alone predict. Each baseline is fitted and chosen on the same items as the probe."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from compose.activations import Embeddings
from compose.results.texts import between_template
from compose.targets import Quantity
from probes import lexical
from probes.items import Fold, Index, Items
from probes.number_baselines import NumberModels, character_ngrams, group_means
from probes.patterns import Patterns
from probes.surface import Surface

VERSION = 3
"""Raise this whenever a baseline or the token probabilities change, so that stored results are brought up to date."""
CANDIDATES_ONLY = "candidates_only"

_ITEMS_TO_FIND_PATTERNS = 3000


def baseline_predictions(
    items: Items,
    texts: list[str],
    embeddings: Embeddings | None,
    whole_text: Embeddings | None = None,
    spans: Surface | None = None,
) -> pd.DataFrame:
    """Fit each baseline, and return a row per validation or test item and `method`.

    Where `embeddings` are those of the words that a task names, `whole_text` has those that it would have otherwise.
    The `spans` have models of their own, as the rest of a text would drown their few features.
    """
    surface, is_number, tables = Surface.of(texts), isinstance(items.target, Quantity), []
    spelling = character_ngrams(texts) if is_number else Patterns(between_template(texts))
    for fold in items.folds:
        fitted = partial(NumberModels if is_number else TextModels, items, fold)
        models = fitted(surface, spelling)
        near = fitted(spans, spelling) if spans else models
        offered = {"surface": models.of_surface() + (near.of_surface() if spans else [])}
        if whole_text is not None:  # a method of its own, as the named words may win on validation items by luck
            offered["lexical_whole_text"] = models.of_embeddings(whole_text)
        if embeddings is not None:
            offered["lexical"] = near.of_embeddings(embeddings) + offered.get("lexical_whole_text", [])
        found = {method: items.chosen(fold, logits) for method, logits in offered.items()}
        seen = np.isin(items.groups[fold.test], items.groups[fold.train]).any()
        if "group_majority" in items.target.baselines and seen:
            found["group_majority"] = (group_means if is_number else majority)(items, fold, items.groups)
        tables += [items.held_out(fold, logits).assign(method=method) for method, logits in found.items()]
    return pd.concat(tables).sort_index(kind="stable").sort_values("method", kind="stable", ignore_index=True)


def candidate_predictions(items: Items, candidates: list[str]) -> pd.DataFrame:
    """Fit the surface baseline on the candidates without their contexts."""
    return baseline_predictions(items, candidates, None).assign(method=CANDIDATES_ONLY)


class TextModels:
    """This fits the models among which a fold's validation items choose. Each gives logits [rows, outputs]."""

    def __init__(self, items: Items, fold: Fold, surface: Surface, patterns: Patterns) -> None:
        self.patterns = patterns
        y, seen = items.targets(fold.train), items.groups[fold.train]
        sizes = items.sizes[fold.train]
        self.rows = lexical.Rows(items.rows(fold.train), y, items.rows(fold.held_out), sizes)
        # Where the held-out groups are new, an n-gram of a single training group can only be learnt by heart.
        units = fold.train if np.isin(items.groups[fold.validation], seen).any() else seen
        self.units = units.repeat(sizes)
        self.shape, self.ngrams = lexical.surface_blocks(surface, self.rows.train, self.units)
        sampled, ends = np.random.default_rng(0).permutation(len(sizes))[:_ITEMS_TO_FIND_PATTERNS], sizes.cumsum()
        self.sample = np.concatenate([np.arange(ends[at] - sizes[at], ends[at]) for at in sampled])

    def of_surface(self) -> list[Tensor]:
        rows, sample = self.rows, self.sample
        of_words = list(lexical.fits(self.shape, self.ngrams, [], [], rows))
        chosen_on = rows.train[sample], rows.y.numpy()[sample], self.units[sample]
        telling = self.patterns.telling(*chosen_on, lexical.MOST_PATTERNS)
        return [*of_words, *lexical.pattern_fits(self.shape, *telling, rows)]

    def of_embeddings(self, words: Embeddings) -> list[Tensor]:
        embedded = lexical.embedding_blocks(words, self.rows.train)
        again = lexical.repetition_blocks(embedded, words.repeated, self.rows.train)
        return list(lexical.fits(self.shape, self.ngrams, embedded, again, self.rows))


def majority(items: Items, fold: Fold, keys: Index) -> Tensor:
    """Log counts of the training labels that share an item's key. The overall shares settle a tie, and a new key."""
    counts = np.zeros((keys.max() + 1, len(items.classes)))
    np.add.at(counts, (keys[fold.train], items.labels[fold.train]), 1)
    return torch.tensor(np.log(counts[keys[fold.held_out]] + counts.sum(axis=0) / counts.sum())).float()
