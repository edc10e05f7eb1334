"""The difference-of-means probe, also called the mass-mean probe."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from compose.estimators.estimator import Classifier
from compose.estimators.fitting import State, product
from compose.estimators.solver import Centred


class MeanDifference(Classifier):
    """The nearest class mean wins. With two classes, `coef_` points from the first one's mean to the second's."""

    keeps_angles = True

    def solve(self, rows: Centred, y: Tensor) -> Iterator[list[State]]:
        members = one_hot(y).T.to(rows.x)
        for layer, x in enumerate(rows.x):
            means = rows.sums(layer, members) / members.sum(dim=1, keepdim=True)
            weight = means - (centre := means.mean(dim=0))
            # The classes' variance along these directions turns distances into log-odds, and changes no prediction.
            spread = (product(x, weight.T) - (means @ weight.T)[y]).square().sum(dim=1).mean()
            variance = torch.nan_to_num(spread / weight.square().sum()).clamp(min=1e-6)
            bias = -weight @ centre - weight.square().sum(dim=1) / 2
            yield [{"weight": weight / variance, "bias": bias / variance}]
