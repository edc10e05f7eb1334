"""Contrast-consistent search (Burns et al., 2023): a direction on which a statement and its negation disagree."""

from collections.abc import Callable, Iterator, Sequence
from os.path import commonprefix
from typing import Any, Self
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize, pad

from compose.errors import ComposeError
from compose.estimators.estimator import Classifier
from compose.estimators.fitting import State
from compose.estimators.solver import Centred


class CCS(Classifier):
    """CCS takes contrast pairs, [n, 2, width] or [n, 2, layers, width], and predicts which of the two is true.

    Each side is standardised on its own, which hides whatever marks it, such as a final "yes". The direction is found
    without labels. Those given to `fit` choose only its sign, and the layer.

    Args:
        restarts: Of so many random starts, the one with the lowest loss is kept.
        steps: AdamW takes this many steps on all the pairs.
    """

    reads = "pairs"

    def __init__(
        self, restarts: int = 10, steps: int = 1000, learning_rate: float = 1e-2, seed: int = 0, cv: Any = 5
    ) -> None:
        self.restarts, self.steps, self.learning_rate, self.seed, self.cv = restarts, steps, learning_rate, seed, cv

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Fit on the pairs. `y` is 1 where the second of a pair is true, and without it the sign is arbitrary."""
        if y is None and len(self._layers(X, reset=True)) > 1:
            raise ComposeError("without labels, nothing chooses among the layers. Give one layer, or `y`.")
        return super().fit(X, np.arange(len(X)) % 2 if y is None else y, groups=groups)

    def solve(self, rows: Centred, y: Tensor) -> Iterator[list[State]]:
        if min(self.restarts, self.steps, self.learning_rate) <= 0:
            raise ComposeError(f"{self} cannot be fitted. Give positive `restarts`, `steps` and `learning_rate`.")
        for x, state in zip(rows.x, self._searched(rows.x), strict=True):
            is_inverted = (self.forward(state, x).argmax(dim=1) == y).float().mean() < 0.5
            yield [{name: -value if is_inverted else value for name, value in state.items()}]

    def forward(self, state: State, x: Tensor) -> Tensor:
        """A side's probability is the mean of its own and of one less the other's."""
        scores = x.unflatten(1, (2, -1)) @ state["direction"] + state["offset"]
        return torch.logaddexp(logsigmoid(scores), logsigmoid(-scores.flip(1)))

    def _searched(self, x: Tensor) -> list[State]:
        """Train every layer's restarts at once. Their losses are summed, so none affects another."""
        sides = x.reshape(len(x), 2 * x.shape[1], -1)
        start = torch.randn(sides.shape[2], self.restarts, generator=torch.Generator().manual_seed(self.seed))
        directions = normalize(start, dim=0).to(x).repeat(len(x), 1, 1).requires_grad_()
        offsets = x.new_zeros(len(x), 1, self.restarts, requires_grad=True)
        optimiser = torch.optim.AdamW([directions, offsets], self.learning_rate)

        def losses() -> Tensor:
            first, second = torch.baddbmm(offsets, sides, directions).sigmoid().unflatten(1, (-1, 2)).unbind(dim=2)
            return ((first + second - 1).square() + first.minimum(second).square()).mean(dim=1)

        for _ in range(self.steps):
            optimiser.zero_grad()
            losses().sum().backward()
            optimiser.step()
        kept = enumerate(losses().argmin(dim=1))
        return [{"direction": directions.data[at, :, one], "offset": offsets.data[at, 0, one]} for at, one in kept]

    def _layers(self, X: Any, reset: bool) -> Tensor:
        pairs = X if isinstance(X, Tensor) else np.asarray(X)
        if pairs.ndim not in (3, 4) or pairs.shape[1] != 2:
            raise ComposeError(f"X must be pairs, [n, 2, width] or [n, 2, layers, width], not {list(pairs.shape)}.")
        sides: list[Any] = [pairs[:, 0], pairs[:, 1]]
        return super()._layers(torch.cat(sides, -1) if isinstance(X, Tensor) else np.concatenate(sides, -1), reset)

    def _targets(self, y: NDArray) -> NDArray:
        if (targets := super()._targets(y)).max() > 1:
            raise ComposeError(f"y has {len(self.classes_)} classes. Give two, which say which of a pair is true.")
        return targets


def side_order(texts: Sequence[str]) -> list[int]:
    """Order the rows within each pair of `texts` by a hash of the ends in which the two differ.

    So "yes" is always on one side, wherever an item lists it, and a side says nothing of which text is right.
    """
    order = []
    for first in range(0, len(texts), 2):
        shared = len(commonprefix(pair := list(texts[first : first + 2])))  # noqa: RUF071 (these are no paths)
        hashes = [crc32(text[shared:].encode()) for text in pair]
        order += [first + 1, first] if hashes[0] > hashes[1] else [first, first + 1]
    return order


def candidate_logits(logits: Callable[[Tensor], Tensor], x: Tensor, texts: Sequence[str]) -> Tensor:
    """Apply the `logits` of pairs to states [2 * items, width], for each candidate's logits of wrong and right."""
    order = side_order(texts)  # it only swaps, and so is its own inverse
    return pad(logits(x[order].reshape(len(x) // 2, -1)).reshape(-1, 1)[order], (1, 0))
