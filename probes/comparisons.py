"""What a probe is compared with: the text's baselines and the token probabilities. None reads a hidden state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from compose.activations import Activations, Embeddings, TokenLogProbabilities
from compose.activations.embeddings import own_texts
from compose.conditions import with_marks
from compose.errors import ComposeError, notice
from compose.results.schema import validation_table
from compose.storage import fingerprint
from compose.targets import Quantity
from compose.tasks.spans import parsed_spans
from probes import baselines
from probes.items import Items
from probes.surface import Surface
from probes.token_probabilities import METHOD, token_probability_predictions

NOT_AVAILABLE = "not available"


@dataclass(frozen=True)
class Comparisons:
    """The classifiers beside a probe. Unless they are `wanted`, only its validation rows are kept."""

    cache: Activations
    wanted: bool

    @property
    def inputs(self) -> dict[str, Any]:
        """They are made from these, and the probes' weights from none of them."""
        found = {"baselines": self.wanted, "words": Embeddings.made_from(self.cache)}
        if not self.wanted:
            return found
        if self._log_probabilities is not None and not self._log_probabilities.available:
            made_from: str | None = NOT_AVAILABLE
        else:
            made_from = TokenLogProbabilities.made_from(self.cache)
        if _pools_word(self.cache):
            found["pooled_word"] = True
        return found | {
            "baselines_version": baselines.VERSION,
            METHOD: made_from,
            "whole_text": Embeddings.made_from(self.cache, whole_text=True),
            "candidates": fingerprint(self._candidates) if self._candidates else None,
        }

    @property
    def table_names(self) -> list[str]:
        """A whole result has these of the tables."""
        return ["validation", *["baselines"] * self.wanted, *[METHOD] * self._has_probabilities]

    def tables(self, items: Items, probe: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
        """Fit them. The table `validation` has their validation rows, and is made if the `probe` has its own."""
        fitted, is_number = {}, isinstance(items.target, Quantity)
        if self.wanted:
            embeddings = read_embeddings(self.cache, "lexical"), Embeddings.read(self.cache, whole_text=True)
            texts, spans = baseline_texts(self.cache, self.cache.items), span_surface(self.cache.items)
            found = [baselines.baseline_predictions(items, texts, *embeddings, spans)]
            found += [baselines.candidate_predictions(items, self._candidates)] if self._candidates else []
            fitted["baselines"] = pd.concat(found)
            if self._log_probabilities is None and (spans is None or self.cache.manifest.subject.contexts):
                notice(
                    f"{self.cache.manifest.subject} gets no {METHOD}, as its cache has no log-probabilities of the "
                    "tokens yet. Run the same extraction again, which adds only those."
                )
            elif self._log_probabilities is not None and self._log_probabilities.available:
                rows = self._log_probabilities.rows
                at_words = embeddings if _pools_word(self.cache) or not is_number else (None, None)
                fitted[METHOD] = token_probability_predictions(items, rows, *at_words)
        tables = {name: rows.query("split == 'test'") for name, rows in fitted.items()}
        if probe is not None:
            parts = [probe.assign(method="probe"), *(rows.query("split == 'validation'") for rows in fitted.values())]
            tables["validation"] = validation_table(parts)
        return tables

    @cached_property
    def _candidates(self) -> list[str]:
        """Each row's candidate without its context, if the cache says where that starts."""
        rows = self.cache.items
        if "candidate_start" not in rows:
            return []
        return [text[start:] for text, start in zip(rows["text"], rows["candidate_start"], strict=True)]

    @cached_property
    def _log_probabilities(self) -> TokenLogProbabilities | None:
        return TokenLogProbabilities.read(self.cache) if self.wanted else None

    @property
    def _has_probabilities(self) -> bool:
        return self._log_probabilities is not None and self._log_probabilities.available


def baseline_texts(cache: Activations, rows: pd.DataFrame) -> list[str]:
    """Give what the baselines read of these rows. A probe knows which words it reads, so those are marked."""
    texts = own_texts(rows)
    if "spans" in rows:
        return list(map(with_marks, texts, parsed_spans(rows["spans"])))
    if not _pools_word(cache):
        return texts
    return [
        with_marks(text, [[(a, b)]]) for text, a, b in zip(texts, rows["word_start"], rows["word_end"], strict=True)
    ]


def span_surface(rows: pd.DataFrame) -> Surface | None:
    """Give what can be seen of these rows' spans, if they have any."""
    return Surface.of_spans(rows["text"].tolist(), parsed_spans(rows["spans"])) if "spans" in rows else None


def _pools_word(cache: Activations) -> bool:
    pools = "words:" in cache.manifest.inputs["pooling"]
    if pools and "word_start" not in cache.items:
        raise ComposeError(
            f"{cache.folder} does not say where its pooled words lie, which the baselines must know. "
            "Run the same extraction again, which adds only that."
        )
    return pools


def read_embeddings(cache: Activations, baseline: str) -> Embeddings | None:
    """Read a cache's embeddings. If it has none, tell the user that it gets no such `baseline`."""
    if (embeddings := Embeddings.read(cache)) is None:
        notice(
            f"{cache.manifest.subject} gets no {baseline} baseline, as {Embeddings.path(cache)} is "
            "missing. Run the same extraction again, which adds only that."
        )
    return embeddings
