"""A cache's items as a probe sees them: their rows, their folds, and how predictions of them are judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from compose.activations import Activations
from compose.errors import ComposeError
from compose.metrics import choose
from compose.statistics import metric_value
from compose.tasks.kinds import KINDS, Kind

Index = NDArray[np.integer]
Judge = Callable[[Tensor], tuple[float, float]]
"""From the logits of some rows to their items' headline score and mean loss."""


@dataclass(frozen=True)
class Fold:
    """Positions of items. A task that is not cross-validated has one fold, with no number."""

    number: int | None
    train: Index
    validation: Index
    test: Index


@dataclass(frozen=True)
class Items:
    table: pd.DataFrame
    """A row per item."""
    classes: tuple[str, ...]
    metric: str
    kind: Kind

    @classmethod
    def of(cls, cache: Activations) -> "Items":
        subject = cache.manifest.subject
        table = cache.items.drop(columns=["text", "own_start", "candidate"], errors="ignore")
        return cls(
            table.drop_duplicates("item", ignore_index=True), subject.classes, subject.metric, KINDS[subject.kind]
        )

    @cached_property
    def labels(self) -> Index:
        return self.table["label"].to_numpy()

    @cached_property
    def groups(self) -> Index:
        return pd.factorize(self.table["group"])[0]

    @cached_property
    def folds(self) -> list[Fold]:
        if "cv_fold" not in self.table:
            return [Fold(None, *(np.flatnonzero(self.table["split"] == s) for s in ("train", "validation", "test")))]
        own = self.table["cv_fold"].to_numpy()
        count = int(own.max()) + 1
        ahead = [(own - number) % count for number in range(count)]
        return [Fold(number, *map(np.flatnonzero, (by > 1, by == 1, by == 0))) for number, by in enumerate(ahead)]

    @property
    def rows_each(self) -> int:
        return self.kind.rows_each(len(self.classes))

    @property
    def outputs(self) -> int:
        """The classes of a row."""
        return len(self.kind.outputs(self.classes))

    def rows(self, index: Index) -> Index:
        return (index[:, None] * self.rows_each + np.arange(self.rows_each)).ravel()

    def targets(self, labels: Index) -> Tensor:
        """[rows]: what each row of items with these labels is classed as."""
        return torch.tensor(self.kind.targets(labels, len(self.classes)), dtype=torch.long)

    def by_item(self, logits: Tensor) -> Tensor:
        """[items, classes] on the CPU, from [rows, outputs]."""
        return self.kind.by_item(logits, len(self.classes)).cpu()

    def judge(self, index: Index) -> Judge:
        labels = self.labels[index]

        def judged(logits: Tensor) -> tuple[float, float]:
            own = self.by_item(logits)
            loss = cross_entropy(own, torch.tensor(labels, dtype=torch.long)).item()
            return metric_value(self.metric, labels, own.argmax(dim=1).numpy()), loss

        return judged

    def predicted(self, index: Index, logits: Tensor) -> pd.DataFrame:
        """These items' part of `table`, with their `logits` [items, classes] and their `prediction`."""
        own, values = self.table.iloc[index], logits.numpy()
        return own.assign(logits=list(values), prediction=choose(values, own["item"].tolist())[0])

    def check_trainable(self, task: str) -> None:
        for fold in self.folds if self.kind.has_fixed_classes else []:
            if missing := set(range(len(self.classes))) - set(self.labels[fold.train].tolist()):
                where = "" if fold.number is None else f" in fold {fold.number} of its cross-validation"
                raise ComposeError(
                    f'{task} has no training item of the class "{self.classes[min(missing)]}"{where}, so no probe '
                    "can learn it. Add some, raise the limit, or remove the class from `choices`."
                )


def best(judged: list[tuple[float, float]], slack: float = 1e-6) -> int:
    """The place of the lowest loss among the scores that are within `slack` of the highest."""
    highest = max(score for score, _ in judged)
    return min((loss, place) for place, (score, loss) in enumerate(judged) if score >= highest - slack)[1]
