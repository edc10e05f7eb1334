"""Saved weights as a function from hidden states to logits."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from compose.activations.saved_probes import SavedProbes, State
from compose.errors import ComposeError
from compose.prediction.networks import class_identity, user_class

_NETWORK = "network."


class Classifier:
    """The probe of each fold, at the layer that the fold's validation items chose."""

    def __init__(self, saved: SavedProbes) -> None:
        self._layers = [fold.best_layer for fold in saved.folds]
        self._states = [fold.by_layer[fold.best_layer] for fold in saved.folds]
        self._heads = [_head(state, saved.inputs["probe"]) for state in self._states]

    @property
    def layers(self) -> list[int]:
        """The layers that any fold reads, in order."""
        return sorted(set(self._layers))

    @property
    def folds(self) -> int:
        """The number of probes, which is 1 without cross-validation."""
        return len(self._layers)

    @torch.no_grad()
    def logits(self, x: Tensor, folds: Sequence[int | None]) -> Tensor:
        """Turn states [rows, `layers`, width] into logits [rows, outputs].

        Each row is read by the probe of its fold. A row without one gets the mean of all the probes' logits.
        """
        each = torch.stack(
            [
                head((x[:, self.layers.index(layer)] - state["mean"]) * state["inverse_std"])
                for layer, state, head in zip(self._layers, self._states, self._heads, strict=True)
            ]
        )
        offered = torch.cat([each, each.mean(dim=0, keepdim=True)])
        return offered[[-1 if fold is None else fold for fold in folds], torch.arange(len(x))].double()


def _head(state: State, about: dict[str, Any]) -> Callable[[Tensor], Tensor]:
    """What follows the scaling: a user's network, or else the linear map."""
    if (network := about.get("network")) is None:
        if "module" in about:
            _check_stays_linear(about["module"]["class_path"])
        return lambda x: linear(x, state["weight"]) + state["bias"]
    path = network["class_path"]
    network_class = user_class(path, nn.Module)
    if class_identity(path)["code"] != network["code"]:
        raise ComposeError(
            f"the module of {path} has changed since this probe was fitted. Restore it, or run the study again."
        )
    with torch.random.fork_rng(devices=[]):
        built = network_class(len(state["mean"]), int(state["outputs"]), **network["init_args"])
    built.load_state_dict({key.removeprefix(_NETWORK): state[key] for key in state if key.startswith(_NETWORK)})
    return built.eval()


def _check_stays_linear(path: str) -> None:
    """A subclass of the linear probe may fit its weights in any way, but it must apply them as that does."""
    found = user_class(path, nn.Module)
    for name in ("forward", "logits"):
        if not getattr(found, name).__module__.startswith("probes."):
            raise ComposeError(f"{path} has its own `{name}`, which only a study can call. Write it as a `network`.")
