"""Logistic regression on hidden states, for all layers and strengths at once.

Weights are sought in the eigenbasis of each layer's covariance, where a diagonal matrix preconditions every strength.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce

import torch
from torch import Tensor

from compose.errors import ComposeError
from compose.estimators.fitting import product
from compose.estimators.lbfgs import LinearFit, minimise
from compose.estimators.strengths import check_strengths
from compose.models.onednn import cpu_name, onednn_linear, suits_this_cpu
from compose.models.tf32 import full_float32
from compose.paged import blocks, slices

_TOLERANCE = 1e-8
_MAX_ITERATIONS = 1000
_BLOCK = 96
_ROWS_AT_ONCE = 1024
_FEWEST_VALUES = 1 << 19
_FEW_SUMS, _ROWS_IN_CACHE = 8, 128


@torch.no_grad()
@full_float32()
def fit_linear(
    x: Tensor,
    y: Tensor,
    l2: Sequence[float] = (1e-2,),
    *,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
) -> LinearFit:
    """Minimise mean cross-entropy + l2/2 * |weight|^2. The bias is free, and `x` is not rescaled.

    Args:
        x: Features [layers, n, width]. They are copied only if they are not centred already.
        y: Classes [n], numbered from 0.
        l2: The strengths.
        tolerance: A problem is solved once its objective is expected to fall by less than this.
        max_iterations: Problems not solved by then are marked in `converged`.
    """
    x = torch.as_tensor(x)
    x, y = x if x.dtype == torch.float64 else x.float(), torch.as_tensor(y, device=x.device)
    if x.ndim != 3 or y.shape != x.shape[1:2] or not x.numel():
        raise ComposeError(f"x must be [layers, n, width] and y [n], not {list(x.shape)} and {list(y.shape)}.")
    found = y.unique().tolist()
    if len(found) < 2 or found != list(range(len(found))):
        raise ComposeError(f"y must hold every class from 0 up, and at least two. It holds {found[:10]}.")
    l2, mean = check_strengths(l2), x.mean(dim=1, keepdim=True)
    if not mean.isfinite().all():
        raise ComposeError("x holds NaN or infinity. Remove those rows.")
    if (mean.norm(dim=(1, 2)) <= 1e-2 * x[:, :16].norm(dim=2).mean(dim=1)).all():
        return Centred(x).solve(y.long(), l2, tolerance, max_iterations)
    fit = Centred(x - mean).solve(y.long(), l2, tolerance, max_iterations)
    return replace(fit, bias=fit.bias - torch.einsum("l...w,lw->l...", fit.weight, mean[:, 0]))


class Centred:
    """Rows `x` [layers, n, width] whose mean is near zero. Their principal axes are found on first use."""

    def __init__(self, x: Tensor) -> None:
        self.x = x

    @cached_property
    def _axes(self) -> list[Tensor]:
        return list(map(torch.stack, zip(*map(principal_axes, self.x), strict=True)))

    @property
    def variance(self) -> Tensor:
        """The rows vary this much along each axis: [layers, features]."""
        return self._axes[0]

    @property
    def basis(self) -> Tensor:
        """The axes are [layers, width, features]."""
        return self._axes[1]

    def part(self, layer: int, rows: int) -> "Centred":
        """Take the first rows of one layer. The axes of all rows serve them too, if they are most of them."""
        part = Centred(self.x[layer, None, :rows])
        if 2 * rows >= self.x.shape[1]:
            part._axes = [whole[layer, None] for whole in self._axes]
        return part

    def solve(
        self, y: Tensor, l2: Sequence[float], tolerance: float = _TOLERANCE, max_iterations: int = _MAX_ITERATIONS
    ) -> LinearFit:
        """Fit the classes `y` at each layer and strength."""
        classes, strengths = int(y.max()) + 1, self.x.new_tensor(list(l2))[:, None]
        found = minimise(self, y, classes, strengths, tolerance, max_iterations)
        weight = (found.weight.flatten(1, 2) @ self.basis.mT).unflatten(1, found.weight.shape[1:3])
        return LinearFit(weight.squeeze(2), found.bias.squeeze(2), found.converged, found.iterations)

    def forward(self, layer: int, weight: Tensor) -> Tensor:
        # With the rows on the left, BLAS reads them once and does not repack them: twice as fast.
        return product(self.x[layer], (weight @ self.basis[layer].T).T).T

    def backward(self, layer: int, residual: Tensor) -> Tensor:
        return self.sums(layer, residual) @ self.basis[layer]

    def sums(self, layer: int, weights: Tensor) -> Tensor:
        """Add up a layer's rows under each of the `weights` [k, n], for [k, width]."""
        x = self.x[layer]
        return reduce(torch.add, (_weighted_sums(weights[:, some], x[some]) for some in blocks(x)))


def principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the mean squares [k] of the rows [n, width] along orthogonal axes [width, k] that span them."""
    n, width = x.shape
    if n < width:  # the best weights lie in the rows' span, which is then the cheaper space
        span, triangle = torch.linalg.qr(x.T)
        variance, axes = principal_axes(triangle.T)
        return variance, span @ axes
    moments = _lower_moments(x)
    variance = axes = moments.div_(n).new_full((1,), torch.nan)
    with suppress(torch.linalg.LinAlgError):
        variance, axes = torch.linalg.eigh(moments)
    # In float32, many copies of one feature can keep it from converging, and it does not always say so.
    if not (variance.isfinite().all() and axes.isfinite().all()):
        variance, axes = (part.to(x.dtype) for part in torch.linalg.eigh(moments.double()))
    # Eigenvalues this far below the largest are rounding noise.
    return variance.maximum(variance[-1] * torch.finfo(x.dtype).eps), axes


def _weighted_sums(weights: Tensor, rows: Tensor) -> Tensor:
    """`weights @ rows`. On AMD's CPUs, torch's own product is up to three times slower for a few sums of many rows."""
    if _suits_onednn(rows):
        return onednn_linear(weights, rows.T)
    if len(weights) > _FEW_SUMS or rows.numel() < _FEWEST_VALUES or not rows.is_cpu or "AMD" not in cpu_name():
        return weights @ rows
    whole, runs = len(rows) - len(rows) % _ROWS_IN_CACHE, (len(rows) // _ROWS_IN_CACHE, _ROWS_IN_CACHE)
    in_runs = weights[:, :whole].unflatten(1, runs).transpose(0, 1) @ rows[:whole].unflatten(0, runs)
    return in_runs.sum(dim=0) + weights[:, whole:] @ rows[whole:]


def _lower_moments(x: Tensor) -> Tensor:
    """The lower triangle of `x.T @ x`, in blocks of columns."""
    width, block = x.shape[1], max(_BLOCK, x.shape[1] // 8)
    moments, onednn = x.new_zeros(width, width), _suits_onednn(x)
    for rows in map(x.__getitem__, slices(len(x), _ROWS_AT_ONCE) if onednn else blocks(x)):
        columns = rows.T.contiguous() if onednn else rows.T  # oneDNN needs a copy, and one of a few rows stays in cache
        for start in range(0, width, block):
            below, these = columns[start:], columns[start : start + block]
            moments[start:, start : start + block] += onednn_linear(below, these) if onednn else below @ these.T
    return moments


def _suits_onednn(x: Tensor) -> bool:
    """oneDNN compiles a kernel for each shape, which only large rows earn back, and is very slow on rows with gaps."""
    return (
        x.numel() >= _FEWEST_VALUES and x.is_cpu and x.dtype == torch.float32 and x.is_contiguous() and suits_this_cpu()
    )
