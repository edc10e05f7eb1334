"""A model's answers to each prompt template, as arrays that a reader is trained on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

_FLOOR = -1e4


def answer_arrays(tables: Sequence[pd.DataFrame], rows: pd.DataFrame) -> list[NDArray]:
    """Give an array [rows, width] for each template's log-probabilities, and one for all multiple choice.

    `rows` names each row's `item` and, where an item's options are rows, its `candidate`.
    """
    if not tables:
        return []
    scored, *generated = tables
    found = [_scores(table.set_index("item").loc[rows["item"]], rows) for _, table in scored.groupby("prompt")]
    for table in generated:  # only some items are asked, and the others get zeros
        classes = rows[["candidate"]].to_numpy() if "candidate" in rows else np.unique(rows["label"])
        asked = (part.set_index("item")["prediction"] for _, part in table.groupby(["prompt", "order"]))
        found.append(np.sum([chosen.reindex(rows["item"]).to_numpy()[:, None] == classes for chosen in asked], axis=0))
    return found


def _scores(asked: pd.DataFrame, rows: pd.DataFrame) -> NDArray:
    scores = np.stack(asked["scores"].tolist()).clip(min=_FLOOR)
    total = logsumexp(scores, axis=1, keepdims=True)
    if "candidate" not in rows:
        return np.hstack([scores[:, 1:] - scores[:, :1], total, np.exp(scores - total)[:, scores.shape[1] == 2 :]])
    own = scores[np.arange(len(rows)), rows["candidate"]]
    lengths = [max(1, len(texts[at].strip())) for texts, at in zip(asked["candidates"], rows["candidate"], strict=True)]
    return np.column_stack([own - total[:, 0], np.exp(own - total[:, 0]), own / lengths])
