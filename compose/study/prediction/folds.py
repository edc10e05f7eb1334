"""The saved probes of a task's folds, as one function from hidden states to logits."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from compose.activations.saved_probes import SavedProbes
from compose.errors import ComposeError
from compose.estimators.ccs import candidate_logits
from compose.estimators.fitting import State, linear, raw_logits
from compose.estimators.own_probes import Network, own_estimator
from compose.estimators.user_classes import is_built_in, user_class
from compose.storage import code_fingerprint


class FoldEnsemble:
    """The probe of each fold, at the layer that the fold's validation items chose."""

    def __init__(self, saved: SavedProbes) -> None:
        self.probes = [(fold.best_layer, fold.by_layer[fold.best_layer]) for fold in saved.folds]
        self.layers = sorted({layer for layer, _ in self.probes})
        self.reads, self._logits = _reader(saved.inputs["probe"])

    @torch.no_grad()
    def logits(self, x: Any, folds: Sequence[int | None], texts: Sequence[str] = ()) -> Tensor:
        """Turn states [rows, `layers`, width], or each row's token states, into logits [rows, outputs].

        Each row is read by the probe of its fold. A row without one gets the mean of all the probes' logits.
        A probe of contrast pairs needs the rows' `texts`.
        """
        each = torch.stack([self._applied(state, x, self.layers.index(layer), texts) for layer, state in self.probes])
        offered = torch.cat([each, each.mean(dim=0, keepdim=True)])
        return offered[[-1 if fold is None else fold for fold in folds], torch.arange(len(x))].double()

    def _applied(self, state: State, x: Any, at: int, texts: Sequence[str]) -> Tensor:
        logits = partial(self._logits, state)
        if self.reads == "tokens":
            return logits([tokens[:, at] for tokens in x])
        return candidate_logits(logits, x[:, at], texts) if self.reads == "pairs" else logits(x[:, at])


def _reader(about: dict[str, Any]) -> tuple[str, Callable[[State, Any], Tensor]]:
    """What a saved probe reads, and what turns that into logits."""
    if (own := about.get("network") or about.get("estimator")) is None:
        if "module" in about:
            _check_stays_linear(about["module"]["class_path"])
        return "states", partial(raw_logits, linear)
    found = user_class(path := own["class_path"], object)
    if not is_built_in(found) and code_fingerprint(found) != own.get("code"):
        raise ComposeError(
            f"the module of {path} has changed since this probe was fitted. Restore it, or run the study again."
        )
    if "network" in about:
        return "states", partial(raw_logits, Network(own).forward)
    estimator = own_estimator(own)
    return estimator.reads, estimator.logits


def _check_stays_linear(path: str) -> None:
    """A subclass of the linear probe may fit its weights in any way, but it must apply them as that does."""
    found = user_class(path, nn.Module)
    for name in ("forward", "logits"):
        if not getattr(found, name).__module__.startswith("probes."):
            raise ComposeError(f"{path} has its own `{name}`, which only a study can call. Make it an `estimator`.")
