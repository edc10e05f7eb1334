"""Estimators as a user would write them, which nothing else in Compose knows of."""

import torch

from probes import Classifier, Regressor


class NearestMean(Classifier):
    def __init__(self, sharpness=1.0):
        self.sharpness = sharpness

    def solve(self, rows, y):
        for x in rows.x:
            yield [{"centres": torch.stack([x[y == label].mean(dim=0) for label in y.unique()])}]

    def forward(self, state, x):
        return -self.sharpness * (x[:, None] - state["centres"]).square().sum(dim=2)


class OneFeature(Regressor):
    def solve(self, rows, y):
        for x in rows.x:
            slopes = torch.diag(y.to(x) @ x / len(y))
            yield [{"weight": slope[None], "bias": y.mean()[None]} for slope in slopes]
