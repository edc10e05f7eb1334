"""What surrounds every fit, whatever is fitted: standardising the rows, choosing a candidate, and applying it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from compose.errors import ComposeError
from compose.models.tf32 import full_float32
from compose.paged import blocks, slices

State = dict[str, Tensor]
"""One probe's parameters. A finished one also has the `mean` and `inverse_std` of its training rows."""
Forward = Callable[[State, Tensor], Tensor]
"""Applies a probe to standardised rows [n, width], for logits [n, outputs]."""


@contextmanager
def fitting_on(device: torch.device) -> Iterator[None]:
    """Fit in full precision and with gradients, whatever mode the caller runs its model in."""
    with torch.autocast(device.type, enabled=False), torch.inference_mode(False), torch.enable_grad(), full_float32():
        yield


def standardise(x: Tensor, n: int, one_unit: bool = True, keeps_angles: bool = False) -> list[State]:
    """Standardise [layers, rows, width] in place by its first `n` rows, and return each layer's scale.

    If it `keeps_angles`, all of a layer's features are divided by one number.
    """
    scales = []
    for rows in x:
        mean = torch.stack([rows[some].sum(dim=0) for some in blocks(rows[:n])]).sum(dim=0) / n
        squares = torch.stack([(rows[some] - mean).square_().sum(dim=0) for some in slices(n, 1024)])  # with no copy
        variance = squares.sum(dim=0) / n
        scales.append(scale_of(mean, variance.mean().expand_as(mean) if keeps_angles else variance, one_unit))
        for some in blocks(rows):
            rows[some].sub_(mean).mul_(scales[-1]["inverse_std"])
    return scales


def scale_of(mean: Tensor, variance: Tensor, one_unit: bool = True) -> State:
    """Give what standardises features with these moments.

    Features of `one_unit`, as hidden states are, take on one another's rounding. A user's columns may be of any size.
    """
    std = variance.sqrt()
    # A feature that varies only by rounding is constant: scaled up, it would be pure noise.
    rounding = 1e-5 * mean.square().mean().sqrt() if one_unit else 100 * torch.finfo(mean.dtype).eps * mean.abs()
    return {"mean": mean, "inverse_std": torch.where(std > rounding, 1 / std, 0)}


def best(judged: Sequence[tuple[float, float]], slack: float = 1e-6) -> int:
    """Find the (score, loss) pair with the lowest loss among those within `slack` of the highest score."""
    highest = max(score for score, _ in judged)
    return min((loss, place) for place, (score, loss) in enumerate(judged) if score >= highest - slack)[1]


def converged(state: State) -> State:
    """Refuse a chosen candidate that its solver marked as unfinished. Those that lose may be."""
    if not state.get("converged", True):
        raise ComposeError("the best probe did not converge. Use stronger l2 values.")
    return {name: value for name, value in state.items() if name != "converged"}


def raw_logits(forward: Forward, state: State, x: Tensor) -> Tensor:
    """Apply a finished probe to rows [n, width] that are not standardised."""
    standardised = ((x[some] - state["mean"]).mul_(state["inverse_std"]) for some in slices(len(x), 4096))
    return torch.cat([forward(state, part) for part in standardised])


def linear(state: State, x: Tensor) -> Tensor:
    """The `Forward` of a `weight` [outputs, width] and a `bias` [outputs]."""
    return product(x, state["weight"].T) + state["bias"]


def product(x: Tensor, columns: Tensor) -> Tensor:
    """Compute `x @ columns` a block of rows at a time, as they may lie on the disk."""
    return torch.cat([x[some] @ columns for some in blocks(x)])
