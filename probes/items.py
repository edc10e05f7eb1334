"""A cache's items as a probe sees them: their rows, their folds, and how predictions of them are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from compose import paged
from compose.conversations import is_conversation
from compose.errors import ComposeError
from compose.estimators.fitting import State, best, standardise
from compose.estimators.logistic import Logistic
from compose.estimators.ridge import Ridge
from compose.estimators.solver import Centred
from compose.estimators.strengths import STRENGTHS
from compose.results.recall import log_odds
from compose.statistics import metric_value
from compose.statistics.choices import choose
from compose.targets import Classes, Target
from compose.tasks.spans import parsed_spans
from compose.tasks.splits import Split, count_folds, rows_in
from probes.sparse_rows import Index

# Among so many models a lead this small is luck, and an overfitted baseline would flatter the probe.
_SLACK = 0.01


@dataclass(frozen=True)
class Fold:
    """A fold gives the positions of its items in each split. Without cross-validation there is one, numbered -1."""

    number: int
    train: Index
    validation: Index
    test: Index

    @property
    def held_out(self) -> Index:
        """The positions of the fold's validation items, and then of its test items."""
        return np.concatenate([self.validation, self.test])


class Items:
    """A task's items, with a row each in `table`. They have `sizes` states, which a probe sorts into `outputs`.

    An item with fewer options than there are classes has fewer states, and a logit of minus infinity at the others.
    """

    linear_estimator: type[Logistic | Ridge] = Logistic

    def __init__(self, rows: pd.DataFrame, target: Target, metric: str) -> None:
        of_texts = ["text", "own_start", "candidate", "candidate_start", "word_start", "word_end", "spans"]
        read = _span_texts(rows) if "spans" in rows and "text" in rows else None
        rows = rows.drop(columns=of_texts, errors="ignore")
        self.table = rows.drop_duplicates("item", ignore_index=True)
        self.target, self.classes, self.metric = target, target.classes, metric
        self.labels: Index = self.table["label"].to_numpy()
        self.groups: Index = pd.factorize(self.table["group"])[0]
        self.types: Index = self.groups if read is None else pd.factorize(pd.Series(read))[0]
        """What the control task gives a label to: a span's own words, or else a group."""
        self.rows_each, self.outputs = target.rows_each, len(target.outputs)
        self.sizes: Index = self._counts(self.rows_each)
        self.n_options: Index = self._counts(len(self.classes))
        self.folds = _folds(self.table)
        # AUROC ignores the logits' scale, so by a hair it would choose a probe that gives every item one class.
        self.slack = _SLACK if metric == "auroc" else 1e-6
        self._has_state = np.arange(self.rows_each) < self.sizes[:, None]
        self._starts = self.sizes.cumsum() - self.sizes

    def rows(self, index: Index) -> Index:
        """Find the rows of the cache that hold the states of these items."""
        return (self._starts[index, None] + np.arange(self.rows_each))[self._has_state[index]]

    def targets(self, index: Index, labels: Index | None = None) -> Tensor:
        """Give the right output [rows] for each row of these items, under their own labels or under others."""
        targets = self.target.of_states(self.labels[index] if labels is None else labels)
        return torch.tensor(targets[self._has_state[index].ravel()], dtype=torch.long)

    def by_item(self, logits: Tensor, index: Index | None = None) -> Tensor:
        """Turn logits [rows, outputs] into [items, classes] on the CPU. Items of uneven size need their `index`."""
        if index is None or self._has_state[index].all():
            return self.target.by_item(logits).cpu()
        has_state = torch.from_numpy(self._has_state[index])
        full = torch.zeros(has_state.numel(), logits.shape[1], dtype=logits.dtype)
        full[has_state.ravel()] = logits.cpu()
        return self.target.by_item(full).masked_fill(~has_state, -torch.inf)

    def judge(self, index: Index, logits: Tensor) -> tuple[float, float]:
        """Compute the headline score and the mean loss of these items, from their rows' logits [rows, outputs]."""
        labels, logits = self.labels[index], self.by_item(logits, index)
        loss = cross_entropy(logits, torch.tensor(labels, dtype=torch.long)).item()
        scored = logits if self.metric == "auroc" else logits.argmax(dim=1)
        # Items of a single class have no AUROC, and the loss alone decides.
        return float(np.nan_to_num(metric_value(self.metric, labels, scored.numpy()))), loss

    def predicted(self, index: Index, logits: Tensor) -> pd.DataFrame:
        """Return these items' part of `table`, with their `logits` [items, classes] and their `prediction`."""
        rows, values = self.table.iloc[index], logits.numpy()
        rows = rows.assign(logits=list(values), prediction=choose(values, rows["item"].tolist())[0])
        return rows.assign(log_odds=log_odds(rows["logits"])) if self.metric == "auroc" else rows

    def offered(
        self, fold: Fold, x: Tensor, l2: Sequence[float] = STRENGTHS, widths: Sequence[int | None] = (None,)
    ) -> list[tuple[State, Tensor]]:
        """Fit the linear probe on features [rows, width], for candidates and their logits [held-out rows, outputs].

        There is a candidate for each strength and each of the `widths`, which sees only so many of the features.
        """
        estimator, y = self.linear_estimator(l2), self.targets(fold.train).to(x.device)
        x = _copied(x, self.rows(np.concatenate([fold.train, fold.held_out])))
        (scale,) = standardise(x, len(y))
        return [
            (state | scale, estimator.forward(state, x[0, len(y) :, :width]).cpu())
            for width in widths
            for state in estimator.candidates(Centred(_contiguous(x[0, : len(y), :width])), y)[0]
        ]

    def chosen(self, fold: Fold, offered: Sequence[Tensor]) -> Tensor:
        """Let validation choose among logits [held-out rows, outputs], for logits [held-out items, classes]."""
        n = self.sizes[fold.validation].sum()
        judged = [self.judge(fold.validation, logits[:n]) for logits in offered]
        return self.by_item(offered[best(judged, _SLACK)], fold.held_out)

    def held_out(self, fold: Fold, logits: Tensor) -> pd.DataFrame:
        """Predict a fold's held-out items. Each row has the `split` in which it serves that fold, and its number."""
        splits = ["validation"] * len(fold.validation) + ["test"] * len(fold.test)
        rows = self.predicted(fold.held_out, logits).assign(split=splits)
        return rows.assign(cv_fold=fold.number) if fold.number >= 0 else rows

    def check_trainable(self, task: str) -> None:
        """Refuse a task in which some class has no training item."""
        for fold in self.folds if isinstance(self.target, Classes) else []:
            if missing := set(range(len(self.classes))) - set(self.labels[fold.train].tolist()):
                where = "" if fold.number < 0 else f" in fold {fold.number} of its cross-validation"
                raise ComposeError(
                    f'{task} has no training item of the class "{self.classes[min(missing)]}"{where}, so no probe '
                    "can learn it. Add some, raise the limit, or remove the class from `choices`."
                )

    def _counts(self, otherwise: int) -> Index:
        return self.table["n_options"].to_numpy() if "n_options" in self.table else np.full(len(self.table), otherwise)


class NumberItems(Items):
    """These items have a quantity for a label. A probe has one output, which is the predicted number."""

    linear_estimator = Ridge

    def targets(self, index: Index, labels: Index | None = None) -> Tensor:
        return torch.tensor(self.labels[index], dtype=torch.float64)

    def judge(self, index: Index, logits: Tensor) -> tuple[float, float]:
        labels, predicted = self.labels[index], logits[:, 0].cpu().numpy()
        # Where the labels do not vary there is no R², and the loss alone decides.
        score = np.nan_to_num(metric_value(self.metric, labels, predicted))
        return float(score), float(np.mean((labels - predicted) ** 2))

    def predicted(self, index: Index, logits: Tensor) -> pd.DataFrame:
        values = logits.numpy()
        return self.table.iloc[index].assign(logits=list(values), prediction=values[:, 0])


def _contiguous(x: Tensor) -> Tensor:
    """Give [n, width] as the one layer of [1, n, width], with no gaps between its rows."""
    return x[None] if x.is_contiguous() else _copied(x, np.arange(len(x)))


def _copied(x: Tensor, rows: Index) -> Tensor:
    """Copy rows of [n, width] as the one layer of [1, rows, width]."""
    if not x.is_cpu:
        return x[None, rows]
    values = x.numpy()
    parts = (values[rows[some]] for some in paged.slices(len(rows), paged.HELD // 4 // values[0].nbytes))
    return torch.from_numpy(paged.joined(parts, values.dtype))[None]


def _span_texts(rows: pd.DataFrame) -> list[str] | None:
    if is_conversation(rows["text"].iloc[0]):
        return None
    located = zip(rows["text"], parsed_spans(rows["spans"]), strict=True)
    return ["\0".join(text[low:high] for span in spans for low, high in span) for text, spans in located]


def _folds(table: pd.DataFrame) -> list[Fold]:
    splits = get_args(Split)
    if "cv_fold" not in table or table.empty:
        return [Fold(-1, *(rows_in(table, split) for split in splits))]
    return [Fold(fold, *(rows_in(table, split, fold) for split in splits)) for fold in range(count_folds(table))]
