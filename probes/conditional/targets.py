"""What is predicted of each item: its class, its number, or which of its options is right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import helmert

MANY_CLASSES = 64
"""With more, the steps whose cost would grow faster than the classes work on a summary of them."""

_MOST_RATINGS = 8
_SHARPNESS = 10


@dataclass(frozen=True)
class RidgeTarget:
    """The items' labels, in the form that a ridge regression learns.

    A regression has one *case* for each item. With options it has one for each contrast between an item's rows, such
    as the first less the second, since only what sets the options apart can tell which is right.
    """

    labels: NDArray
    """[items]: a number's normal score, or the number of a class or of the right option."""
    options: NDArray | None = None
    """[items]: how many consecutive rows each item has, if they are its options."""

    @property
    def is_number(self) -> bool:
        return self.labels.dtype.kind == "f"

    @cached_property
    def offered(self) -> NDArray[np.bool_]:
        """[items, classes]: what each item's label might have been."""
        counts = np.full(len(self.labels), max(2, self.labels.max() + 1)) if self.options is None else self.options
        return np.arange(counts.max()) < counts[:, None]

    @cached_property
    def owners(self) -> NDArray:
        """[cases]: the item of each case."""
        return np.arange(len(self.labels)).repeat(1 if self.options is None else self.options - 1)

    @cached_property
    def row_owners(self) -> NDArray:
        """[rows]: the item of each row."""
        return np.arange(len(self.labels)).repeat(1 if self.options is None else self.options)

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """[cases, columns]: what the regressions are fitted to."""
        if self.is_number:
            return self.labels[:, None].astype(np.float32)
        right = (self.labels[:, None] == np.arange(self.offered.shape[1])).astype(np.float32)
        if self.options is not None:
            return self.cases(right[self.offered][:, None])
        return right[:, 1:] if right.shape[1] == 2 else right

    @property
    def entropy(self) -> NDArray:
        """[items]: the bits that each label costs someone who knows nothing of the item. A number counts as one."""
        if self.is_number:
            return np.ones(len(self.labels))
        if self.options is not None:
            return np.log2(self.options)
        return np.log2(len(self.labels) / np.bincount(self.labels)[self.labels])

    @property
    def strata(self) -> NDArray:
        """[items]: what the folds should have equal shares of."""
        return np.zeros(len(self.labels)) if self.options is not None else self.labels

    def cases(self, rows: NDArray) -> NDArray:
        """Turn [rows, width] into [cases, width]."""
        return rows if self.options is None else self._contrasts @ rows

    def rows(self, cases: NDArray) -> NDArray:
        """Turn [cases, width] back into [rows, width], but for what an item's options share."""
        return cases if self.options is None else self._contrasts.T @ cases

    def answers(self, outputs: NDArray) -> list[NDArray]:
        """Mark what outputs [rows, width] rate highest, which is the model's answer, and no sum of them can say.

        Among classes, that is done again without each column's mean, which is mostly bias, and for near ties too.
        """
        if self.options is not None:
            best = pd.DataFrame(outputs).groupby(self.row_owners).transform("max").to_numpy()
            return [(outputs == best).astype(np.float32)] if outputs.shape[1] <= _MOST_RATINGS else []
        if self.is_number or not 2 < self.offered.shape[1] <= outputs.shape[1]:
            return []
        centred = outputs - outputs.mean(axis=0)
        lead = (centred - centred.max(axis=1, keepdims=True)) / (centred.std() + 1e-12)
        best = outputs == outputs.max(axis=1, keepdims=True)
        return [x.astype(np.float32) for x in (best, lead == 0, np.exp(_SHARPNESS * lead))]

    def apart_from_classes(self, rows: NDArray) -> NDArray:
        """Give each item's features [items, width] without the classes' directions, or averaged over its options.

        To subtract its own class's mean would make all the items alike whose labels are a surprise.
        """
        table = pd.DataFrame(rows)
        if self.options is not None:
            return table.groupby(self.row_owners).mean().to_numpy()
        if self.is_number:
            return rows
        means = table.groupby(self.labels).mean().to_numpy()
        directions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2]
        directions = directions[: min(len(means) - 1, rows.shape[1] // 2)]
        return rows - rows @ directions.T @ directions

    def logits(self, scores: NDArray) -> NDArray:
        """Turn a regression's scores [cases, columns] into [items, classes], or for a number [items, 1]."""
        if self.options is None:
            return np.hstack([-scores, scores]) if scores.shape[1] == 1 and not self.is_number else scores
        logits = np.zeros(self.offered.shape, scores.dtype)
        logits[self.offered] = self.rows(scores)[:, 0]
        return logits

    @cached_property
    def _contrasts(self) -> sparse.csr_matrix:
        assert self.options is not None
        blocks = {count: sparse.coo_matrix(helmert(count)) for count in set(self.options)}
        return sparse.block_diag([blocks[count] for count in self.options], "csr", np.float32)
