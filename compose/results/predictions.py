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

    @classmethod
    def of(cls, table: pa.Table, column: str = "prediction", logits: str = "logits") -> "Predictions":
        """Read a table that has a row per item, and per `prompt` and `order` where it has those columns."""
        present = table.column_names
        table = table.sort_by([(key, "ascending") for key in ("prompt", "item", "order") if key in present])
        prompts = table["prompt"].unique().to_pylist() if "prompt" in present else [""]
        first = table.slice(0, len(table) // len(prompts))
        values = pc.list_flatten(table[logits]).to_numpy().astype(float) if logits in present else None
        return cls(
            first["item"].cast(pa.string()),
            first["label"].to_numpy(),
            pc.rank(first["group"], tiebreaker="dense").to_numpy(),
            first["cv_fold"].to_numpy() if "cv_fold" in present else np.full(len(first), -1),
            dict(zip(prompts, table[column].to_numpy().reshape(len(prompts), -1), strict=True)),
            {} if values is None else dict(zip(prompts, values.reshape(len(prompts), len(first), -1), strict=True)),
            *(first[name].to_numpy() if name in present else None for name in _ABOUT_OPTIONS),
        )

    @property
    def n(self) -> int:
        return len(self.items.unique())

    def only(self, prompts: Sequence[str]) -> "Predictions":
        """Return the predictions of only these prompt templates."""
        logits = {name: self.logits[name] for name in prompts if name in self.logits}
        return replace(self, by_prompt={name: self.by_prompt[name] for name in prompts}, logits=logits)

    def constant(self) -> "Predictions":
        """Give the commonest right answer to every item."""
        return replace(self, by_prompt={"": constant_answers(self.labels, self.right_texts)}, logits={})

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

    def value(self, metric: str) -> float:
        return float(np.mean([metric_value(metric, self.labels, chosen) for chosen in self.by_prompt.values()]))

    def score(self, metric: str, level: float = 0.95) -> Estimate:
        predicted = self.logits if metric == "auroc" else self.by_prompt
        return estimate(metric, self.labels, self.groups, list(predicted.values()), level=level)

    def minus(self, other: "Predictions", metric: str, level: float = 0.95) -> Estimate:
        """Estimate the paired difference from predictions that these pair with."""
        places = slice(None) if len(self.labels) == len(other.labels) else self.places(other.items)
        ours, theirs = [chosen[places] for chosen in self.by_prompt.values()], list(other.by_prompt.values())
        weights = [1 / len(ours)] * len(ours) + [-1 / len(theirs)] * len(theirs)
        return estimate(metric, other.labels, other.groups, ours + theirs, weights, level)

    def right(self) -> NDArray:
        """Return the share [rows] of the templates in which each row is right."""
        return np.mean([chosen == self.labels for chosen in self.by_prompt.values()], axis=0)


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
