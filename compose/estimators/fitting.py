"""What surrounds every fit, whatever is fitted: standardising the rows, choosing a candidate, and applying it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from compose.errors import ComposeError

State = dict[str, Tensor]
"""One probe's parameters. A finished one also has the `mean` and `inverse_std` of its training rows."""
Forward = Callable[[State, Tensor], Tensor]
"""Applies a probe to standardised rows [n, width], for logits [n, outputs]."""


def standardise(x: Tensor, n: int, one_unit: bool = True) -> list[State]:
    """Standardise [layers, rows, width] in place by its first `n` rows, and return each layer's scale.

    Features of `one_unit`, as hidden states are, take on one another's rounding. A user's columns may be of any size.
    """
    scales = []
    for rows in x:
        mean = rows[:n].mean(dim=0)
        squares = torch.stack([(part - mean).square_().sum(dim=0) for part in rows[:n].split(1024)])  # with no copy
        std = (squares.sum(dim=0) / n).sqrt()
        # A feature that varies only by rounding is constant: scaled up, it would be pure noise.
        rounding = 1e-5 * mean.square().mean().sqrt() if one_unit else 100 * torch.finfo(x.dtype).eps * mean.abs()
        inverse_std = torch.where(std > rounding, 1 / std, 0)
        rows.sub_(mean).mul_(inverse_std)
        scales.append({"mean": mean, "inverse_std": inverse_std})
    return scales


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
    return torch.cat([forward(state, (part - state["mean"]).mul_(state["inverse_std"])) for part in x.split(4096)])


def linear(state: State, x: Tensor) -> Tensor:
    """The `Forward` of a `weight` [outputs, width] and a `bias` [outputs]."""
    return x @ state["weight"].T + state["bias"]
