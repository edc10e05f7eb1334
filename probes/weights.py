"""Fitted probes, and their safetensors files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from compose.errors import ComposeError, first_line
from compose.storage import atomic_write
from probes.items import best
from probes.learner import Learner, State

FORMAT = "1"


@dataclass(frozen=True)
class Probes:
    """One fold's probes. Each state also has `mean`, `inverse_std`, `validation_score` and `validation_loss`."""

    by_layer: dict[int, State]

    def judged(self, layer: int) -> tuple[float, float]:
        return float(self.by_layer[layer]["validation_score"]), float(self.by_layer[layer]["validation_loss"])

    @property
    def best_layer(self) -> int:
        return list(self.by_layer)[best(list(map(self.judged, self.by_layer)))]

    def logits(self, learner: Learner, layer: int, x: Tensor) -> Tensor:
        """[rows, outputs] for the states [rows, width] of one layer."""
        state = self.by_layer[layer]
        parts = [learner.logits(state, (part - state["mean"]).mul_(state["inverse_std"])) for part in x.split(4096)]
        return torch.cat(parts)


@dataclass(frozen=True)
class Saved:
    """The probes of every fold, and what they were fitted on."""

    folds: list[Probes]
    inputs: dict[str, Any]
    """As in the stage's result."""

    def write(self, folder: Path) -> None:
        for stale in folder.glob("weights*.safetensors"):
            stale.unlink()
        about = {"format": FORMAT, "folds": str(len(self.folds)), "inputs": json.dumps(self.inputs)}
        for path, probes in zip(_paths(folder, len(self.folds)), self.folds, strict=True):
            states = list(probes.by_layer.values())
            tensors = {name: torch.stack([state[name] for state in states]) for name in states[0]}
            tensors |= {"layers": torch.tensor(list(probes.by_layer)), "best_layer": torch.tensor(probes.best_layer)}
            with atomic_write(path) as partial:
                partial.write_bytes(save(tensors, metadata=about))

    @classmethod
    def read(cls, folder: Path) -> "Saved":
        if (first := min(folder.glob("weights*.safetensors"), default=None)) is None:
            raise ComposeError(f"{folder} holds no weights. Run `python -m probes fit` first.")
        about = _read(first)[1]
        return cls([_read(path)[0] for path in _paths(folder, int(about["folds"]))], json.loads(about["inputs"]))


def _paths(folder: Path, folds: int) -> Sequence[Path]:
    if folds == 1:
        return [folder / "weights.safetensors"]
    return [folder / f"weights-fold-{number}.safetensors" for number in range(folds)]


def _read(path: Path) -> tuple[Probes, dict[str, str]]:
    try:
        with safe_open(path, framework="pt") as file:
            about = file.metadata() or {}
            if about.get("format") != FORMAT:
                raise ComposeError(f"{path} has format {about.get('format')}, not {FORMAT}. Upgrade Compose.")
            tensors = {name: file.get_tensor(name) for name in set(file.keys()) - {"best_layer"}}
    except (SafetensorError, FileNotFoundError) as error:
        raise ComposeError(f"{path} is damaged ({first_line(error)}). Run `python -m probes fit` again.") from None
    layers = tensors.pop("layers").tolist()
    return Probes({layer: {name: tensors[name][at] for name in tensors} for at, layer in enumerate(layers)}), about
