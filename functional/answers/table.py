"""From the stored answers to the per-item table, and from that to the scores of an open task."""

from collections import Counter
from dataclasses import asdict

import numpy as np
import pandas as pd

from compose.job import Job
from compose.job.parts import read_part
from compose.results import Score, metrics
from compose.statistics import mean_estimate
from compose.targets import WrittenAnswer
from compose.tasks.marking import marks
from compose.tasks.matching import normalised
from functional.answer_chunks import as_shown, in_order
from functional.answers.chunks import AnswerChunk, TruthChunk
from functional.scorer import VIEW

CONFIDENCES = ("mean_probability", "least_probability", "p_true", "probability")

_METHODS = {"open": "right", "open_exact": "exact", "open_contains": "contains"}


def answer_table(job: Job, chunks: list[AnswerChunk], truths: list[TruthChunk]) -> pd.DataFrame:
    """Make a row for each template and item, in the task's order, with the answer, its mark and the confidences."""
    parts = (as_shown(job, chunk.asked).join(read_part(chunk.part, chunk.asked.items.index)) for chunk in chunks)
    task, by_item = job.task, in_order(parts)
    table = by_item.reset_index(drop=True).assign(p_true=np.nan)
    for truth in truths:  # the first template's rows come first, and so keep their items' index
        table.update(read_part(truth.path, truth.asked.items.index))
    probabilities = [np.exp(row.astype(float)) for row in table["log_probabilities"]]
    table["mean_probability"] = [row.mean() if len(row) else 0.0 for row in probabilities]
    table["least_probability"] = [row.min() if len(row) else 0.0 for row in probabilities]
    if not isinstance(task.target, WrittenAnswer):
        return table.assign(right=table["prediction"] == table["label"])
    table = table.join(marks(task, by_item))
    return table.assign(right_text=[texts[0] for texts in table["accepted"]])


def open_scores(test: pd.DataFrame) -> list[Score]:
    """Score the test items' written answers by each marking, under each template and on average."""
    scores = []
    for prompt, rows in test.groupby("prompt", sort=False):
        scores += metrics.scores_by_slice(rows, _habits, VIEW, "open", prompt)
    scores += metrics.over_prompts(scores)
    for method, column in _METHODS.items():
        each = [
            s for prompt, rows in test.groupby("prompt", sort=False) for s in _accuracy(rows, column, method, prompt)
        ]
        spreads = [score for score in metrics.over_prompts(each) if score.metric.endswith("_spread")]
        scores += [*each, *_accuracy(test, column, method, "mean"), *spreads]
    return scores + metrics.scores_by_slice(test.drop_duplicates("item"), _constant, "baseline", "constant")


def _accuracy(rows: pd.DataFrame, column: str, method: str, prompt: str) -> list[Score]:
    """An item counts once, however many templates it was asked in. Slices get no interval."""
    items = rows.assign(share=rows.groupby("item")[column].transform("mean")).drop_duplicates("item")
    whole = mean_estimate(items["share"].to_numpy(float), items["group"], bounds=(0.0, 1.0))
    sliced = metrics.scores_by_slice(
        items, lambda part: {"accuracy": float(part["share"].mean())}, VIEW, method, prompt
    )
    return [Score(VIEW, method, "accuracy", n=len(items), prompt=prompt, **asdict(whole)), *sliced[1:]]


def _habits(rows: pd.DataFrame) -> dict[str, float]:
    written = Counter(normalised(output) for output in rows["output"] if output.strip())
    return {
        "unsettled_share": float(rows["unsettled"].mean()),
        "cut_off_share": float(rows["cut_off"].mean()),
        "empty_share": float((rows["output"].str.strip() == "").mean()),
        "top_answer_share": max(written.values(), default=0) / len(rows),
    }


def _constant(rows: pd.DataFrame) -> dict[str, float]:
    """The exact-match accuracy of always writing the text that is most often accepted."""
    accepted = Counter(text for texts in rows["accepted"] for text in set(map(normalised, texts)))
    return {"accuracy": max(accepted.values()) / len(rows)}
