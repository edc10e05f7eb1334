"""The attention probe: a learnt query pools a text's tokens, and a linear probe reads the result."""

from collections.abc import Iterator, Sequence
from math import ceil, inf, sqrt
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import cross_entropy

from compose.errors import ComposeError
from compose.estimators.estimator import Classifier
from compose.estimators.fitting import State, fitting_on, scale_of
from compose.estimators.strengths import check_strengths

Texts = Sequence[Tensor]
"""One layer's token states [tokens, width] of each text. Few are held at a time, so they may come from a disk."""

_BATCH = 32
_MOST_VALUES = 1 << 20
_FEWEST_STEPS = 16
_RATE = 0.1


class Attention(Classifier):
    """Attention takes a list with each text's [tokens, width] or [tokens, layers, width], as `token_states` gives.

    A text's logits are `weight @ (softmax(z @ query) @ z) + bias`, for its standardised token states z. Adam minimises
    mean cross-entropy + l2/2 * (|weight|^2 + |query|^2), from the plain mean of the tokens.

    Args:
        l2: The strengths, which are trained side by side.
        max_epochs: The most passes over the training texts.
        patience: Training stops after this many epochs without a lower held-out loss, and keeps the best epoch.
        cv: As for any estimator, but only the first fold is held out, and its rows are never trained on.
    """

    reads = "tokens"

    def __init__(
        self,
        l2: float | Sequence[float] = (1e-3, 1e-2, 1e-1, 1.0),
        max_epochs: int = 100,
        patience: int = 3,
        seed: int = 0,
        cv: Any = 5,
    ) -> None:
        self.l2, self.max_epochs, self.patience, self.seed, self.cv = l2, max_epochs, patience, seed, cv

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit each layer. The held-out texts choose the epoch, the strength and the layer."""
        texts = self._texts(X, reset=True)
        y, groups = self._labels(texts, y, groups)
        train, held = next(self._splits(y, groups))
        if not len(held) or len(np.unique(y[train])) < len(self.classes_):
            raise ComposeError("the first fold of `cv` holds out no text, or all those of a class. Give more of each.")
        device, offered = texts[0].device if texts[0].is_cuda else torch.device("cpu"), []
        with fitting_on(device):
            targets = torch.tensor(y, device=device)
            for layer in range(texts[0].shape[1]):
                x, held_x = ([texts[row][:, layer] for row in rows] for rows in (train, held))
                offered += [(layer, state) for state in self.solve(x, targets[train], held_x, targets[held])]
        self.layer_, self.state_ = min(offered, key=lambda pair: pair[1]["held_out_loss"].item())
        return self

    def solve(self, x: Texts, y: Tensor, held: Texts, held_y: Tensor) -> list[State]:  # type: ignore[override]
        """Give one layer's finished probe for each strength, from its best epoch. It is fitted on the device of `y`."""
        strengths = check_strengths(self.l2)
        if min(self.max_epochs, self.patience) < 1:
            raise ComposeError(f"{self} cannot be fitted. Give positive `max_epochs` and `patience`.")
        scale, waited = _scale(x, y.device), 0
        kept: list[State] = [{"held_out_loss": torch.tensor(inf)} for _ in strengths]
        for epoch, probes in enumerate(self._epochs(x, y, scale, strengths), 1):
            losses = _losses(_logits(probes | scale, held), held_y).cpu()
            lowest = min(state["held_out_loss"] for state in kept)
            waited = 0 if losses.min() < 0.99 * lowest - 1e-4 else waited + 1
            for at, loss in enumerate(losses):
                if loss < kept[at]["held_out_loss"]:
                    about = {"l2": torch.tensor(strengths[at]), "epoch": torch.tensor(epoch), "held_out_loss": loss}
                    kept[at] = {name: value[at] for name, value in probes.items()} | scale | about
            if waited == self.patience:
                break
        if not losses.isfinite().all():
            raise ComposeError("the attention probe's loss is not finite. Check the token states for huge values.")
        return [{name: value.to("cpu", copy=True) for name, value in state.items()} for state in kept]

    def logits(self, state: State, x: Texts) -> Tensor:
        return _logits(state | {name: state[name][None] for name in ("query", "weight", "bias")}, x)[:, 0]

    def _epochs(self, x: Texts, y: Tensor, scale: State, strengths: list[float]) -> Iterator[State]:
        """Yield the mean of each epoch's parameters, which evens out the noise of large steps."""
        width, shares, new = len(scale["mean"]), y.bincount() / len(y), scale["mean"].new_zeros
        probes = {
            "query": new(len(strengths), width),
            "weight": new(len(strengths), len(shares), width),
            "bias": shares.log().repeat(len(strengths), 1),
        }
        l2, random = shares.new_tensor(strengths), torch.Generator().manual_seed(self.seed)
        optimiser = torch.optim.Adam([value.requires_grad_() for value in probes.values()], _RATE / sqrt(width))
        size = min(_BATCH, ceil(len(y) / _FEWEST_STEPS))
        for _ in range(self.max_epochs):
            batches = torch.randperm(len(y), generator=random).tensor_split(ceil(len(y) / size))
            means = {name: torch.zeros_like(value) for name, value in probes.items()}
            for batch in batches:
                squares = probes["query"].square().sum(dim=1) + probes["weight"].square().sum(dim=(1, 2))
                optimiser.zero_grad()
                (l2 @ squares / 2).backward()
                for rows, tokens, sizes in _parts(x, batch.tolist(), y.device):
                    losses = _losses(_attend(probes | scale, tokens, sizes), y[rows])
                    (losses.sum() * len(rows) / len(batch)).backward()
                optimiser.step()
                for name, value in probes.items():
                    means[name] += value.detach() / len(batches)
            yield means

    def _texts(self, X: Any, reset: bool) -> list[Tensor]:
        """Check the texts, and view each as [tokens, layers, width]."""
        if not isinstance(X, Sequence) or not X or isinstance(X[0], str):
            raise ComposeError("X must be a list with each text's token states, as Backbone.token_states gives.")
        texts = [torch.as_tensor(text).detach() for text in X]
        if reset:
            self.row_shape_ = list(texts[0].shape[1:])
        for row, text in enumerate(texts):
            if text.ndim not in (2, 3) or not text.numel() or list(text.shape[1:]) != self.row_shape_:
                raise ComposeError(
                    f"text {row} of X is {list(text.shape)}. Give [tokens, width] or [tokens, layers, width], "
                    "with at least one token, and the same layers and width for all texts."
                )
            if not text.sum(dtype=torch.float32).isfinite():
                raise ComposeError(f"text {row} of X holds NaN or infinity. Remove it.")
        return [text if text.ndim == 3 else text[:, None] for text in texts]

    def _logits(self, X: Any) -> NDArray:
        check_is_fitted(self, "state_")
        with torch.autocast("cpu", enabled=False):
            return self.logits(self.state_, [text[:, self.layer_] for text in self._texts(X, reset=False)]).numpy()

    def _hyperplanes(self) -> tuple[NDArray, NDArray]:
        raise AttributeError("Attention is not linear.")


def _parts(x: Texts, rows: Sequence[int], device: torch.device) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Join texts into parts of bounded size: their rows, their tokens [tokens, width], and their lengths."""
    taken, texts, values = [], [], 0
    for place, row in enumerate(rows, 1):
        taken.append(row)
        texts.append(x[row])
        values += texts[-1].numel()
        if values >= _MOST_VALUES or place == len(rows):
            yield taken, torch.cat(texts).to(device, torch.float32), torch.tensor(list(map(len, texts)), device=device)
            taken, texts, values = [], [], 0


def _scale(x: Texts, device: torch.device) -> State:
    """Find the tokens' mean and deviation in one pass."""
    # Measured from a rough mean, as the squares of large features would round their variance away.
    near = x[0].to(device, torch.float32).mean(dim=0)
    sums, count = torch.zeros(2, len(near), dtype=torch.float64), 0
    for _, tokens, _ in _parts(x, range(len(x)), device):
        sums += torch.stack([tokens.sub_(near).sum(dim=0), tokens.square_().sum(dim=0)]).cpu().double()
        count += len(tokens)
    shift, square = sums / count
    return scale_of(near + shift.to(near), (square - shift.square()).clamp(min=0).to(near))


def _attend(probes: State, tokens: Tensor, sizes: Tensor) -> Tensor:
    """Apply several probes to the joined tokens of some texts, for logits [texts, probes, classes].

    The scale goes into the weights, and each token is read before the pooling. So one product is all that touches the
    tokens, and nothing is padded.
    """
    weights = torch.cat([probes["query"][:, None], probes["weight"]], dim=1) * probes["inverse_std"]
    read = tokens.sub_(probes["mean"]) @ weights.flatten(0, 1).T
    scores, values = read.unflatten(1, weights.shape[:2]).tensor_split([1], dim=2)
    text = torch.repeat_interleave(sizes, output_size=len(tokens))
    shares = (scores - torch.segment_reduce(scores.detach(), "max", lengths=sizes)[text]).exp()
    sums = read.new_zeros(len(sizes), *weights.shape[:2]).index_add(0, text, torch.cat([shares, shares * values], 2))
    return sums[..., 1:] / sums[..., :1] + probes["bias"]


@torch.no_grad()
def _logits(probes: State, x: Texts) -> Tensor:
    parts = _parts(x, range(len(x)), probes["mean"].device)
    return torch.cat([_attend(probes, tokens, sizes) for _, tokens, sizes in parts])


def _losses(logits: Tensor, y: Tensor) -> Tensor:
    """Each probe's mean cross-entropy."""
    return cross_entropy(logits.mT, y[:, None].expand(-1, logits.shape[1]), reduction="none").mean(dim=0)
