"""The module of an estimator that reads each token's state, straight from the cache's files."""

from collections.abc import Sequence
from functools import cache, partial

import torch
from torch import Tensor

from compose.activations.token_states import StoredTokens
from compose.estimators.attention import Attention
from compose.estimators.fitting import State, fitting_on
from probes.items import Index
from probes.module import ProbeModule


class TokenProbe(ProbeModule):
    """A token probe trains until the validation items' loss stops falling. It has no controls."""

    estimator: Attention

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._tokens = cache(partial(StoredTokens.open, self.cache))

    def training_step(self, batch: tuple[int, list[int]]) -> None:
        (place, layers), items = batch, self.items
        fold = items.folds[place]
        y, held_y = (items.targets(index).to(self.device) for index in (fold.train, fold.validation))
        for layer in layers:
            x, held = (self._tokens(layer).take(items.rows(index)) for index in (fold.train, fold.validation))
            with fitting_on(self.device):
                self.keep_best(place, layer, self.estimator.solve(x, y, held, held_y))

    def logits_at(self, states: Sequence[State], layer: int, rows: Index) -> Tensor:
        return torch.stack([self.estimator.logits(state, self._tokens(layer).take(rows)) for state in states])
