"""The probe for a number: ridge regression, solved in closed form for all layers and strengths at once."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torchmetrics import MeanSquaredError, MetricCollection

from compose.activations.saved_probes import State, best
from probes.items import Fold
from probes.module import ProbeModule
from probes.solver import Centred


def ridge_weights(rows: Centred, y: Tensor, l2: Sequence[float]) -> Tensor:
    """Minimise the mean squared error + l2 * |weight|^2, for weights [layers, strengths, width].

    The rows are centred, so the bias is the mean of `y` [n].
    """
    covariance = ((y - y.mean()).to(rows.x.dtype) @ rows.x / len(y))[:, None] @ rows.basis
    return covariance / (rows.variance[:, None] + rows.x.new_tensor(list(l2))[:, None]) @ rows.basis.mT


class RidgeProbe(ProbeModule):
    """This fits a ridge regression to each layer. It has no control task or code length, which need classes."""

    def new_metrics(self, prefix: str) -> MetricCollection:
        return MetricCollection({"mean_squared_error": MeanSquaredError(sync_on_compute=False)}, prefix=prefix)

    def fit_layers(
        self, fold: Fold, layers: list[int], x: Tensor, y: Tensor, validation: Tensor
    ) -> Iterator[tuple[State, None]]:
        strengths = self.settings.l2
        for weights, held in zip(ridge_weights(Centred.of(x), y, strengths), validation, strict=True):
            states = [{"weight": weight[None], "bias": y.mean()[None]} for weight in weights]
            place = best([self.items.judge(fold.validation, self(state, held)) for state in states])
            yield states[place] | {"l2": torch.tensor(strengths[place], dtype=torch.float64)}, None

    def forward(self, state: State, x: Tensor) -> Tensor:
        return x @ state["weight"].T + state["bias"]
