"""The linear probe of classes."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from compose.estimators.estimator import Classifier
from compose.estimators.fitting import State
from compose.estimators.lbfgs import LinearFit
from compose.estimators.solver import Centred
from compose.estimators.strengths import STRENGTHS, check_strengths

_CONTROL_TOLERANCE = 1e-6


class Solvable(Protocol):
    """Centred rows, dense or sparse, that can fit their classes at several strengths."""

    def solve(self, y: Tensor, l2: Sequence[float]) -> LinearFit: ...


class Logistic(Classifier):
    """Logistic regression minimises mean cross-entropy + l2/2 * |weight|^2, for one `l2` or the best of several."""

    def __init__(self, l2: float | Sequence[float] = STRENGTHS, cv: Any = 5) -> None:
        self.l2, self.cv = l2, cv

    def solve(self, rows: Solvable, y: Tensor) -> list[list[State]]:
        fit = rows.solve(y, strengths := check_strengths(self.l2))
        return [[_state(fit, layer, *pair) for pair in enumerate(strengths)] for layer in range(len(fit.weight))]

    def refit(self, rows: Centred, y: Tensor, layer: int, place: int) -> State:
        # The same penalty on the summed loss, or a probe fitted on a few rows would be sure of what it cannot know.
        l2 = check_strengths(self.l2)[place] * rows.x.shape[1] / len(y)
        return _state(rows.part(layer, len(y)).solve(y, [l2], _CONTROL_TOLERANCE), 0, 0, l2)


def _state(fit: LinearFit, layer: int, place: int, l2: float) -> State:
    state = {"weight": fit.weight[layer, place], "bias": fit.bias[layer, place]}
    if state["bias"].ndim == 0:  # two classes: the first one's logit is zero
        state = {name: torch.stack([torch.zeros_like(value), value]) for name, value in state.items()}
    return state | {"l2": torch.tensor(l2, dtype=torch.float64), "converged": fit.converged[layer, place]}
