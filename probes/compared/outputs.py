"""A model's answers to each prompt template, as arrays that a reader is trained on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

_FLOOR = -1e4


def answer_arrays(tables: Sequence[pd.DataFrame], rows: pd.DataFrame) -> list[NDArray]:
    """Give arrays [rows, width] for each template's log-probabilities, and one for all multiple choice.

    `rows` names each row's `item` and, where an item's options are rows, its `candidate`.
    """
    if not tables:
        return []
    scored, *generated = tables
    by_prompt = (table.set_index("item").loc[rows["item"]] for _, table in scored.groupby("prompt"))
    found = [array for asked in by_prompt for array in _scores(asked, rows)]
    for table in generated:
        classes = rows[["candidate"]].to_numpy() if "candidate" in rows else np.unique(rows["label"])
        asked = (part.set_index("item")["prediction"] for _, part in table.groupby(["prompt", "order"]))
        found.append(np.sum([chosen.reindex(rows["item"]).to_numpy()[:, None] == classes for chosen in asked], axis=0))
    return found


def _scores(asked: pd.DataFrame, rows: pd.DataFrame) -> list[NDArray]:
    scores = np.stack(asked["scores"].tolist()).clip(min=_FLOOR)
    total = logsumexp(scores, axis=1, keepdims=True)
    if "candidate" not in rows:
        shares = scores - total
        if scores.shape[1] == 2:
            return [np.hstack([np.diff(scores), total, np.exp(shares[:, 1:])])]
        return [shares, np.exp(shares), total]
    own = scores[np.arange(len(rows)), rows["candidate"]]
    lengths = [max(1, len(texts[at].strip())) for texts, at in zip(asked["candidates"], rows["candidate"], strict=True)]
    return [np.column_stack([own - total[:, 0], np.exp(own - total[:, 0]), own / lengths])]
