"""The stages' per-item predictions, in one form in which any two can be paired."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compose.statistics import Estimate, estimate, metric_value


@dataclass(frozen=True)
class Answers:
    """One method's predictions, in the order of the items' names."""

    items: pa.ChunkedArray
    labels: NDArray
    groups: NDArray
    """Numbers."""
    by_prompt: dict[str, NDArray]
    """Several wordings stand for the mean of their scores."""

    @classmethod
    def of(cls, table: pa.Table, column: str = "prediction") -> "Answers":
        """From a row per item, and per `prompt` and `order` where the table has those."""
        table = table.sort_by([(key, "ascending") for key in ("prompt", "item", "order") if key in table.column_names])
        prompts = table["prompt"].unique().to_pylist() if "prompt" in table.column_names else [""]
        first = table.slice(0, len(table) // len(prompts))
        return cls(
            first["item"].cast(pa.string()),
            first["label"].to_numpy(),
            pc.rank(first["group"], tiebreaker="dense").to_numpy(),
            dict(zip(prompts, table[column].to_numpy().reshape(len(prompts), -1), strict=True)),
        )

    @property
    def n(self) -> int:
        return len(self.items.unique())

    def only(self, prompts: Sequence[str]) -> "Answers":
        return replace(self, by_prompt={prompt: self.by_prompt[prompt] for prompt in prompts})

    def constant(self) -> "Answers":
        """The commonest label, for every item."""
        return replace(self, by_prompt={"": np.full(len(self.labels), np.bincount(self.labels).argmax())})

    def pairs_with(self, other: "Answers") -> bool:
        return self.items.equals(other.items) and np.array_equal(self.labels, other.labels)

    def value(self, metric: str) -> float:
        return float(np.mean([metric_value(metric, self.labels, own) for own in self.by_prompt.values()]))

    def score(self, metric: str) -> Estimate:
        return estimate(metric, self.labels, self.groups, list(self.by_prompt.values()))

    def minus(self, other: "Answers", metric: str, level: float = 0.95) -> Estimate:
        """The paired difference from answers that these pair with."""
        ours, theirs = list(self.by_prompt.values()), list(other.by_prompt.values())
        weights = [1 / len(ours)] * len(ours) + [-1 / len(theirs)] * len(theirs)
        return estimate(metric, self.labels, self.groups, ours + theirs, weights, level)

    def right(self) -> NDArray:
        """[rows]: the share of the wordings in which each was answered rightly."""
        return np.mean([own == self.labels for own in self.by_prompt.values()], axis=0)
