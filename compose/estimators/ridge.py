"""The linear probe of a number, solved in closed form for all layers and strengths at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from compose.estimators.estimator import Regressor
from compose.estimators.fitting import State
from compose.estimators.solver import Centred
from compose.estimators.strengths import STRENGTHS, check_strengths


class Ridge(Regressor):
    """Ridge regression minimises mean squared error + l2 * |weight|^2, for one `l2` or the best of several."""

    def __init__(self, l2: float | Sequence[float] = STRENGTHS, cv: Any = 5) -> None:
        self.l2, self.cv = l2, cv

    def solve(self, rows: Centred, y: Tensor) -> Iterator[list[State]]:
        strengths = torch.tensor(check_strengths(self.l2), dtype=torch.float64)
        bias = y.mean()[None]  # as the rows are centred
        centred = (y - bias).to(rows.x.dtype)[None]
        covariance = torch.stack([rows.backward(layer, centred) for layer in range(len(rows.x))]) / len(y)
        for weights in covariance / (rows.variance[:, None] + strengths.to(rows.x)[:, None]) @ rows.basis.mT:
            yield [{"weight": one[None], "bias": bias, "l2": l2} for one, l2 in zip(weights, strengths, strict=True)]
