"""The saved probes of a task's folds, as one function from hidden states to logits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from compose.activations.saved_probes import SavedProbes
from compose.errors import ComposeError
from compose.estimators.fitting import Forward, linear, raw_logits
from compose.estimators.own_probes import Network, own_estimator
from compose.estimators.user_classes import user_class
from compose.storage import code_fingerprint


class FoldEnsemble:
    """The probe of each fold, at the layer that the fold's validation items chose."""

    def __init__(self, saved: SavedProbes) -> None:
        self._layers = [fold.best_layer for fold in saved.folds]
        self._states = [fold.by_layer[fold.best_layer] for fold in saved.folds]
        self._forward = _forward(saved.inputs["probe"])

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
        read = zip(self._states, map(self.layers.index, self._layers), strict=True)
        each = torch.stack([raw_logits(self._forward, state, x[:, at]) for state, at in read])
        offered = torch.cat([each, each.mean(dim=0, keepdim=True)])
        return offered[[-1 if fold is None else fold for fold in folds], torch.arange(len(x))].double()


def _forward(about: dict[str, Any]) -> Forward:
    if (own := about.get("network") or about.get("estimator")) is None:
        if "module" in about:
            _check_stays_linear(about["module"]["class_path"])
        return linear
    if code_fingerprint(user_class(path := own["class_path"], object)) != own["code"]:
        raise ComposeError(
            f"the module of {path} has changed since this probe was fitted. Restore it, or run the study again."
        )
    return (Network(own) if "network" in about else own_estimator(own)).forward


def _check_stays_linear(path: str) -> None:
    """A subclass of the linear probe may fit its weights in any way, but it must apply them as that does."""
    found = user_class(path, nn.Module)
    for name in ("forward", "logits"):
        if not getattr(found, name).__module__.startswith("probes."):
            raise ComposeError(f"{path} has its own `{name}`, which only a study can call. Make it an `estimator`.")
