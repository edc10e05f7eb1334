"""The stages' per-item predictions, read into one form in which any two can be paired."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from compose.results.stage_files import StageResult
from compose.statistics import Estimate, chance_value, estimate, metric_value
from compose.statistics.choices import constant_answers
from compose.storage import reading

_ABOUT_OPTIONS = ("n_options", "right_text")
_PREDICTED = ("prediction", "correct", "logits")


@dataclass(frozen=True)
class Predictions:
    """One method's predictions, in the order of the items' names. An item that is asked twice has two rows."""

    items: pa.ChunkedArray
    labels: NDArray
    groups: NDArray
    folds: NDArray
    """Each row's fold of the cross-validation, or -1."""
    by_prompt: dict[str, NDArray]
    """The predicted classes, by prompt template. Several stand for their mean score."""
    logits: dict[str, NDArray] = field(default_factory=dict)
    """[rows, classes] for each template, where they were read."""
    n_options: NDArray | None = None
    """Each row's number of options, where that may differ."""
    right_texts: NDArray | None = None
    """Each row's right answer, where one text may be right at several places."""
    within_folds: bool = False
    """Whether AUROC ranks each fold apart, as each had a classifier of its own."""

    @classmethod
    def of(cls, table: pa.Table, column: str = "prediction", logits: str = "logits") -> "Predictions":
        """Read a table that has a row per item, and per `prompt` and `order` where it has those columns."""
        present = table.column_names
        table = table.sort_by([(key, "ascending") for key in ("prompt", "item", "order") if key in present])
        prompts = table["prompt"].unique().to_pylist() if "prompt" in present else [""]
        first = table.slice(0, len(table) // len(prompts))
        values = pc.list_flatten(table[logits]).to_numpy().astype(float) if logits in present else None
        n_options, right_texts = (first[name].to_numpy() if name in present else None for name in _ABOUT_OPTIONS)
        return cls(
            first["item"].cast(pa.string()),
            first["label"].to_numpy(),
            pc.rank(first["group"], tiebreaker="dense").to_numpy(),
            first["cv_fold"].to_numpy() if "cv_fold" in present else np.full(len(first), -1),
            dict(zip(prompts, table[column].to_numpy().reshape(len(prompts), -1), strict=True)),
            {} if values is None else dict(zip(prompts, values.reshape(len(prompts), len(first), -1), strict=True)),
            n_options,
            right_texts,
        )

    @property
    def n(self) -> int:
        return len(self.items.unique())

    def only(self, prompt: str) -> "Predictions":
        """Return the predictions of only this prompt template."""
        logits = {prompt: self.logits[prompt]} if self.logits else {}
        return replace(self, by_prompt={prompt: self.by_prompt[prompt]}, logits=logits)

    def constant(self) -> "Predictions":
        """Give the commonest right answer to every item."""
        answers, tied = constant_answers(self.labels, self.right_texts), np.zeros((len(self.labels), 2))
        return replace(self, by_prompt={"": answers}, logits={"": tied})

    def chance(self, metric: str, classes: int) -> float:
        """Return the score of a uniform guess among each item's options."""
        return chance_value(metric, self.labels, classes if self.n_options is None else self.n_options)

    def places(self, items: pa.ChunkedArray) -> NDArray:
        """Find the row of each of these items, or -1 where there is none."""
        return pc.index_in(items, self.items.combine_chunks()).fill_null(-1).to_numpy()

    def pairs_with(self, other: "Predictions") -> bool:
        """Say whether both have the same items with the same labels. `other` may have several rows for each."""
        places = self.places(other.items)
        return self.n == other.n and bool((places >= 0).all()) and np.array_equal(self.labels[places], other.labels)

    def has(self, metric: str) -> bool:
        """Say whether the metric can be computed. An AUROC needs scores, and items of both classes."""
        return metric != "auroc" or (bool(self.logits) and not np.isnan(self.value(metric)))

    def value(self, metric: str) -> float:
        scored, folds = self._scored(metric)
        return float(np.mean([metric_value(metric, self.labels, *one) for one in zip(scored, folds, strict=True)]))

    def score(self, metric: str) -> Estimate:
        scored, folds = self._scored(metric)
        return estimate(metric, self.labels, self.groups, scored, folds=folds)

    def minus(self, other: "Predictions", metric: str, level: float = 0.95) -> Estimate:
        """Estimate the paired difference from predictions that these pair with."""
        places = slice(None) if len(self.labels) == len(other.labels) else self.places(other.items)
        (ours, our_folds), (theirs, their_folds) = self._scored(metric, places), other._scored(metric)
        weights = [1 / len(ours)] * len(ours) + [-1 / len(theirs)] * len(theirs)
        return estimate(metric, other.labels, other.groups, ours + theirs, weights, level, our_folds + their_folds)

    def right(self) -> NDArray:
        """Return the share [rows] of the templates in which each row is right."""
        return np.mean([chosen == self.labels for chosen in self.by_prompt.values()], axis=0)

    def _scored(self, metric: str, rows: NDArray | slice = slice(None)) -> tuple[list[NDArray], list[NDArray | None]]:
        """For each template, what the metric is computed from, and any folds within which."""
        scored = [values[rows] for values in (self.logits if metric == "auroc" else self.by_prompt).values()]
        return scored, [self.folds[rows] if self.within_folds else None] * len(scored)


def read_rows(result: StageResult, name: str, columns: Sequence[str] = _PREDICTED, **where: Any) -> pa.Table | None:
    """Read the items and those of the `columns` that a stage's table has, in the rows that match.

    The result is None if the table is missing, damaged or empty. The other columns stay on disk.
    """
    path = result.folder / f"{name}.parquet"
    if not path.is_file() or path in result.damaged_tables:
        return None
    with reading(path), pq.ParquetFile(path) as file:
        if not file.metadata.num_rows:  # it may lack columns, as where too few answers were wrong to fit a probe
            return None
        present = file.schema_arrow.names
        optional = ("label", "cv_fold", *_ABOUT_OPTIONS, *columns)
        wanted = ["item", "group", *where, *(column for column in optional if column in present)]
        return rows_where(file.read(wanted, use_threads=False), **where)


def by_method(
    result: StageResult | None, name: str, as_answers: Callable[[pa.Table], pa.Table] = lambda table: table
) -> dict[str, Predictions]:
    """Read a table that holds the predictions of several methods. A missing or damaged one has none."""
    if result is None or (table := read_rows(result, name, ["method", *_PREDICTED])) is None:
        return {}
    methods = table["method"].unique().to_pylist()
    return {method: Predictions.of(as_answers(rows_where(table, method=method))) for method in methods}


def answers_to(result: StageResult, prompt: str = "") -> pd.DataFrame:
    """Read the test items' answers to this template, or else to the first, with the options in their first order."""
    rows = result.predictions().query("split == 'test'")
    rows = rows[rows["prompt"] == (prompt if prompt in set(rows["prompt"]) else rows["prompt"].iloc[0])]
    return rows[rows["order"] == 0] if "order" in rows else rows


def rows_where(table: pa.Table, **where: Any) -> pa.Table:
    """Keep the rows that have these values in these columns."""
    for column, value in where.items():
        table = table.filter(pc.equal(table[column], value))
    return table
