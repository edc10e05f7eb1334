"""Preconditioned L-BFGS for many logistic regressions on the same rows at once, run to convergence.

Parameters are [layers, strengths, outputs, features + 1], the bias last, and logits are
[layers, strengths, outputs, n]. Two classes have one output.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.linalg import solve_triangular

_HISTORY, _SHORT_HISTORY = 16, 4
_BATCHED_CLASSES, _MANY_OUTPUTS = 32, 64
_LINE_STEPS = 30


class Design(Protocol):
    """Centred features as a linear map, in coordinates in which they are nearly uncorrelated."""

    @property
    def variance(self) -> Tensor:
        """Each feature has this variance: [layers, features]."""

    def forward(self, layer: int, weight: Tensor) -> Tensor:
        """Map weights [k, features] to logits [k, n]."""

    def backward(self, layer: int, residual: Tensor) -> Tensor:
        """Map residuals [k, n] to gradients [k, features], by the transpose of `forward`."""


@dataclass(frozen=True)
class LinearFit:
    """Logistic regressions, one for each layer and strength. `fit_linear` leaves out a lone dimension of outputs."""

    weight: Tensor
    """[layers, strengths, outputs, features]"""
    bias: Tensor
    """[layers, strengths, outputs]"""
    converged: Tensor
    """[layers, strengths]"""
    iterations: int


def minimise(design: Design, y: Tensor, classes: int, l2: Tensor, tolerance: float, max_iterations: int) -> LinearFit:
    """Minimise mean cross-entropy + sum(l2/2 * weight^2), for `l2` [strengths, features or 1]."""
    if classes <= _BATCHED_CLASSES:
        return _together(design, y, classes, l2, tolerance, max_iterations)
    # One such problem fills the matrix products. In a batch, all would go on until the slowest was solved.
    layers = [_OneLayer(design, layer) for layer in range(len(design.variance))]
    fits = [_together(layer, y, classes, one[None], tolerance, max_iterations) for layer in layers for one in l2]
    parts = (torch.cat([getattr(fit, name)[0] for fit in fits]) for name in ("weight", "bias", "converged"))
    weight, bias, converged = (part.unflatten(0, (len(layers), -1)) for part in parts)
    return LinearFit(weight, bias, converged, max(fit.iterations for fit in fits))


@dataclass(frozen=True)
class _OneLayer:
    design: Design
    layer: int

    @property
    def variance(self) -> Tensor:
        return self.design.variance[self.layer, None]

    def forward(self, layer: int, weight: Tensor) -> Tensor:
        return self.design.forward(self.layer, weight)

    def backward(self, layer: int, residual: Tensor) -> Tensor:
        return self.design.backward(self.layer, residual)


def _together(design: Design, y: Tensor, classes: int, l2: Tensor, tolerance: float, max_iterations: int) -> LinearFit:
    variance = torch.nn.functional.pad(design.variance, (0, 1), value=1.0)[:, None, None]
    penalty = torch.nn.functional.pad(l2.expand(-1, design.variance.shape[1]), (0, 1))[:, None]
    targets = y.to(variance)[None] if classes == 2 else torch.eye(classes).to(variance)[:, y]
    problems, n = (len(variance), len(l2), len(targets)), len(y)

    theta = variance.new_zeros(*problems, variance.shape[-1])
    shares = targets.mean(dim=1)
    theta[..., -1] = shares.logit() if classes == 2 else shares.log() - shares.log().mean()
    logits = theta[..., -1:].repeat(1, 1, 1, n)
    p, history = _probabilities(logits), _History(theta)
    solved = torch.zeros(*problems[:2], 1, 1, dtype=torch.bool, device=theta.device)
    step = gradient = theta
    on_weights, shift = torch.zeros_like(theta[..., :-1]), torch.zeros_like(logits)
    unsolved = _unsolved(solved)  # the others cost no more matrix products
    for iteration in range(max_iterations + 1):
        residual = p - targets
        for at in unsolved:
            on_weights[at] = design.backward(at[0], residual[at].flatten(0, 1)).unflatten(0, (-1, len(targets)))
        previous, gradient = gradient, torch.cat([on_weights, residual.sum(-1, True)], -1) / n + penalty * theta
        if iteration:
            history.add(step, gradient - previous)
        curvature = (p * (1 - p)).mean(dim=(2, 3), keepdim=True).clamp(min=1e-8)
        direction = -history.inverse_hessian_times(gradient, 1 / (curvature * variance + penalty))
        slope = _dot(gradient, direction)
        solved |= -slope / 2 < tolerance
        unsolved = _unsolved(solved)
        if not unsolved or iteration == max_iterations:
            break
        direction = direction.masked_fill(solved, 0)
        shift.copy_(direction[..., -1:])
        for at in unsolved:
            shift[at] += design.forward(at[0], direction[at][..., :-1].flatten(0, 1)).unflatten(0, (-1, len(targets)))
        pull, stiffness = _dot(penalty * theta, direction), _dot(penalty * direction, direction)
        size, logits, p = _line_search(logits, shift, targets, slope.abs(), pull, stiffness)
        step = size * direction
        theta = theta + step
    return LinearFit(theta[..., :-1], theta[..., -1], solved[:, :, 0, 0], iteration)


def _unsolved(solved: Tensor) -> list[tuple[int, slice]]:
    """Each layer that has unsolved problems, and the range of strengths that holds them."""
    places = [[place for place, done in enumerate(layer) if not done] for layer in solved.flatten(1).tolist()]
    return [(layer, slice(left[0], left[-1] + 1)) for layer, left in enumerate(places) if left]


class _History:
    """Each problem's latest steps and changes of gradient: [layers, strengths, kept, parameters]."""

    def __init__(self, theta: Tensor) -> None:
        self.steps = self.changes = theta.flatten(2)[:, :, None][:, :, :0]
        # With many classes, going through a long history would cost far more than the steps that it saves.
        self.kept = _SHORT_HISTORY if theta.shape[2] > _MANY_OUTPUTS else _HISTORY

    def add(self, step: Tensor, change: Tensor) -> None:
        curved = _dot(step, change) > 1e-30  # a solved problem no longer moves
        self.steps, self.changes = (
            torch.cat([old[:, :, 1 - self.kept :], (new * curved).flatten(2)[:, :, None]], dim=2)
            for old, new in ((self.steps, step), (self.changes, change))
        )

    def inverse_hessian_times(self, vector: Tensor, diagonal: Tensor) -> Tensor:
        """L-BFGS's two loops, each as one triangular solve, starting from a `diagonal` inverse Hessian."""
        steps, changes, row = self.steps, self.changes, vector.flatten(2)[:, :, None]
        products = steps @ changes.mT
        bend = products.diagonal(dim1=-2, dim2=-1)
        bend.masked_fill_(bend == 0, 1)
        alpha = solve_triangular(products.mT, row @ steps.mT, upper=False, left=False)
        row = ((row - alpha @ changes).view_as(vector) * diagonal).view_as(row)
        beta = solve_triangular(products, bend[:, :, None] * alpha - row @ changes.mT, upper=True, left=False)
        return (row + beta @ steps).view_as(vector)


def _probabilities(logits: Tensor) -> Tensor:
    return logits.sigmoid() if logits.shape[2] == 1 else logits.softmax(dim=2)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """One inner product for each problem: [layers, strengths, 1, 1]."""
    return (a * b).sum(dim=(2, 3), keepdim=True)


def _line_search(
    logits: Tensor, shift: Tensor, targets: Tensor, start: Tensor, pull: Tensor, stiffness: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """How far to move `logits` along `shift`, and the logits and probabilities there.

    Newton's method inside a bracket, until the slope is a tenth of `start`. The penalty's slope at size t is
    `pull + t * stiffness`. Only slopes are used: float32 cannot tell objectives apart this near the optimum.
    """
    n = logits.shape[-1]
    size, low, high = torch.ones_like(pull), torch.zeros_like(pull), torch.full_like(pull, torch.inf)
    for attempt in range(1, _LINE_STEPS + 1):
        moved = torch.addcmul(logits, size, shift)
        p = _probabilities(moved)
        slope = _dot(p - targets, shift) / n + pull + size * stiffness
        flat = slope.abs() <= 0.1 * start
        if flat.all() or attempt == _LINE_STEPS:
            break
        weighted = p * shift
        along = weighted.sum(dim=2, keepdim=True)
        bend = (_dot(weighted, shift) - _dot(along, along)) / n + stiffness
        low, high = torch.where(slope < 0, size, low), torch.where(slope > 0, size, high)
        newton = size - slope / bend
        fallback = torch.where(high.isfinite(), (low + high) / 2, 4 * size)
        trusted = (low < newton) & (newton < high) & (newton < 16 * size)
        size = torch.where(flat, size, torch.where(trusted, newton, fallback))
    return size, moved, p
