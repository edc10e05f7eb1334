"""The module of an estimator that reads contrast pairs, which are the two candidates of each item."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from compose.estimators.ccs import candidate_logits, side_order
from compose.estimators.fitting import State, fitting_on, standardise
from compose.estimators.solver import Centred
from probes.items import Index
from probes.module import ProbeModule


class PairProbe(ProbeModule):
    """A pair probe gives its estimator the labels of the training items alone. It has no controls."""

    def training_step(self, batch: tuple[int, list[int]]) -> None:
        (place, layers), items = batch, self.items
        rows = items.rows(train := items.folds[place].train)
        order = side_order(self._texts(rows))
        x = self.states(layers, rows[order]).view(len(layers), len(train), -1)
        second_is_right = items.targets(train)[order][1::2].to(self.device)
        scales = standardise(x, len(train), keeps_angles=self.estimator.keeps_angles)
        with fitting_on(self.device):
            found = list(self.estimator.solve(Centred(x), second_is_right))
        for layer, scale, states in zip(layers, scales, found, strict=True):
            self.keep_best(place, layer, [state | scale for state in states])

    def logits_at(self, states: Sequence[State], layer: int, rows: Index) -> Tensor:
        x, texts = self.held_out_states(layer, rows), self._texts(rows)
        return torch.stack([candidate_logits(partial(self.logits, state), x, texts) for state in states])

    def _texts(self, rows: Index) -> list[str]:
        return self.cache.items["text"].iloc[rows].tolist()
