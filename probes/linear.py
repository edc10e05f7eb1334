"""The module of the default probe, which users may subclass."""

from collections.abc import Iterator

from torch import Tensor
from torch.nn.functional import cross_entropy

from compose.estimators.fitting import State
from probes.items import Fold
from probes.module import ProbeModule, Refit


class LinearProbe(ProbeModule):
    """The module of `Logistic` also logs each layer's `train_loss`."""

    def fit_layers(
        self, fold: Fold, layers: list[int], x: Tensor, y: Tensor, validation: Tensor
    ) -> Iterator[tuple[State, Refit | None]]:
        for at, (state, refit) in enumerate(super().fit_layers(fold, layers, x, y, validation)):
            loss = cross_entropy(self(state, x[at]), y)
            self.log(f"train_loss/layer_{layers[at]}", loss, on_step=False, on_epoch=True, batch_size=len(y))
            yield state, refit
