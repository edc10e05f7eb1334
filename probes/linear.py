"""The linear probe: logistic regression at the strength that validation items choose."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from compose.activations.saved_probes import State, best
from compose.errors import ComposeError
from probes.items import Fold
from probes.lbfgs import LinearFit
from probes.module import ProbeModule, Refit
from probes.solver import Centred

_NEVER = -1e4
_CONTROL_TOLERANCE = 1e-6


class LinearProbe(ProbeModule):
    """The linear probe solves all layers of a batch, at every strength, at once. It logs each layer's `train_loss`."""

    def fit_layers(
        self, fold: Fold, layers: list[int], x: Tensor, y: Tensor, validation: Tensor
    ) -> Iterator[tuple[State, Refit]]:
        rows, strengths = Centred.of(x), self.settings.l2
        fit = rows.solve(y, strengths)
        for at, layer in enumerate(layers):
            states = [_state(fit, at, place) for place in range(len(strengths))]
            place = best([self.items.judge(fold.validation, self(state, validation[at])) for state in states])
            if not fit.converged[at, place]:
                raise ComposeError(f"a probe did not converge at l2 = {strengths[place]}. Use stronger l2 values.")
            state = states[place] | {"l2": torch.tensor(strengths[place], dtype=torch.float64)}
            loss = cross_entropy(self(state, x[at]), y)
            self.log(f"train_loss/layer_{layer}", loss, on_step=False, on_epoch=True, batch_size=len(y))
            yield state, partial(self._refit, rows, at, strengths[place])

    def forward(self, state: State, x: Tensor) -> Tensor:
        return x @ state["weight"].T + state["bias"]

    def _refit(self, rows: Centred, layer: int, l2: float, y: Tensor) -> State:
        """A class that `y` lacks is never predicted."""
        (present, y), outputs = y.unique(return_inverse=True), self.items.outputs
        weight, bias = rows.x.new_zeros(outputs, rows.x.shape[2]), rows.x.new_full([outputs], _NEVER)
        bias[present] = 0
        if len(present) > 1:
            # The same penalty on the summed loss, or a probe fitted on a few rows would be sure of what it cannot know.
            strength = l2 * rows.x.shape[1] / len(y)
            state = _state(rows.part(layer, len(y)).solve(y, [strength], _CONTROL_TOLERANCE), 0, 0)
            weight[present], bias[present] = state["weight"], state["bias"]
        return {"weight": weight, "bias": bias}


def _state(fit: LinearFit, layer: int, place: int) -> State:
    state = {"weight": fit.weight[layer, place], "bias": fit.bias[layer, place]}
    if state["bias"].ndim == 0:  # two classes: the first one's logit is zero
        return {name: torch.stack([torch.zeros_like(value), value]) for name, value in state.items()}
    return state
