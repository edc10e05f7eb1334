"""The per-item tables of the error probe, and the scores that are computed from them."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from compose.results import Score, metrics, schema
from compose.statistics import estimate
from compose.verdicts.errors import CONFIDENCE, VIEW


def validation_table(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Gather each method's validation rows."""
    rows = schema.validation_table(part.query("split == 'validation'") for part in parts)
    return rows.assign(logits=[logits.astype(float) for logits in rows["logits"]])


def probe_scores(test: pd.DataFrame, prompt: str) -> Iterator[Score]:
    """Score the probe at each position and layer, and the chosen one, whose layer is the folds' commonest choice."""
    for (position, layer), rows in test.groupby(["position", "layer"]):
        yield from _auroc(rows, f"probe_{position}", prompt, int(layer))
    chosen = test[test["chosen"]]
    yield from _by_slice(chosen, "probe", prompt, int(chosen[["position", "layer"]].value_counts().idxmax()[1]))


def method_scores(test: pd.DataFrame, prompt: str) -> Iterator[Score]:
    """Score each `method` of a table. AUROC has no row where all the answers are right, or all wrong."""
    for method, rows in test.groupby("method"):
        yield from (_by_slice if method == CONFIDENCE else _auroc)(rows, method, prompt, None)


def _auroc(rows: pd.DataFrame, method: str, prompt: str, layer: int | None) -> list[Score]:
    found = estimate("auroc", rows["label"], rows["group"], [np.stack(rows["logits"].tolist())])
    score = Score(VIEW, method, "auroc", n=len(rows), prompt=prompt, layer=layer, **asdict(found))
    return [] if np.isnan(found.value) else [score]


def _by_slice(rows: pd.DataFrame, method: str, prompt: str, layer: int | None) -> list[Score]:
    scores = metrics.class_scores(rows, VIEW, method, prompt, layer, logits="logits")
    return [score for score in scores if score.metric == "auroc"]
