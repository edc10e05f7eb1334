"""Fitted probes, and the safetensors files in which a probe stage saves them.

For each entry of `layers`, weights.safetensors (or weights-fold-K) holds `mean`, `inverse_std`, `weight` [classes,
width], `bias`, `l2`, `validation_score` and `validation_loss`, and `best_layer` is the chosen one. A user's estimator
has its own tensors, and a network `network.<parameter>`, `outputs` and `epoch`. An error probe's rows are the
question's state followed by the answer's: `position` says which half has weights (0 is the question).
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from compose.errors import ComposeError, DamagedError
from compose.estimators.fitting import State, best
from compose.storage import atomic_write, reading

FORMAT = "1"
WEIGHTS = "weights*.safetensors"


def validated(state: State, score: float, loss: float) -> State:
    """Make a probe ready to save, with what its layer is chosen by."""
    judged = {"validation_score": score, "validation_loss": loss}
    state = state | {name: torch.tensor(value, dtype=torch.float64) for name, value in judged.items()}
    return {name: value.cpu() for name, value in state.items()}


@dataclass(frozen=True)
class FoldProbes:
    """The probes that were fitted on one fold's training items, one for each layer."""

    by_layer: dict[int, State] = field(default_factory=dict)

    def judged(self, layer: int) -> tuple[float, float]:
        """Return the score and the loss of a layer's probe on the validation items."""
        return float(self.by_layer[layer]["validation_score"]), float(self.by_layer[layer]["validation_loss"])

    @property
    def best_layer(self) -> int:
        """The validation items choose this layer."""
        return list(self.by_layer)[best(list(map(self.judged, self.by_layer)))]

    def stacked(self) -> State:
        """Return each tensor of the probes with the layers as its first dimension."""
        states = list(self.by_layer.values())
        return {name: torch.stack([state[name] for state in states]) for name in states[0]}


@dataclass(frozen=True)
class SavedProbes:
    """The probes of every fold of a task, with the `inputs` that they were fitted on."""

    folds: list[FoldProbes]
    inputs: dict[str, Any]

    def write(self, folder: Path) -> None:
        """Replace the probes in a stage's folder with these."""
        for stale in folder.glob(WEIGHTS):
            stale.unlink()
        about = {"format": FORMAT, "folds": str(len(self.folds)), "inputs": json.dumps(self.inputs)}
        for path, probes in zip(_paths(folder, len(self.folds)), self.folds, strict=True):
            layers = {"layers": torch.tensor(list(probes.by_layer)), "best_layer": torch.tensor(probes.best_layer)}
            with atomic_write(path) as partial:
                partial.write_bytes(save(probes.stacked() | layers, metadata=about))

    @classmethod
    def read(cls, folder: Path) -> "SavedProbes":
        """Read the probes in a stage's folder."""
        about = _about(folder)
        return cls([_read(path) for path in _paths(folder, int(about["folds"]))], json.loads(about["inputs"]))


def has_damaged_weights(folder: Path) -> bool:
    """Say whether a stage's folder holds probes that must be fitted again. A failure of the system is no damage."""
    try:
        return any(folder.glob(WEIGHTS)) and not SavedProbes.read(folder)
    except DamagedError:
        return True


def saved_inputs(folder: Path) -> dict[str, Any]:
    """Read what the probes in a stage's folder were fitted on, without their weights."""
    return json.loads(_about(folder)["inputs"])


def _paths(folder: Path, folds: int) -> list[Path]:
    return [folder / f"weights{f'-fold-{number}' if folds > 1 else ''}.safetensors" for number in range(folds)]


def _about(folder: Path) -> dict[str, str]:
    if (first := min(folder.glob(WEIGHTS), default=None)) is None:
        raise ComposeError(f"{folder} holds no weights. Run `python -m probes fit` first.")
    with _opened(first) as file:
        return file.metadata()


def _read(path: Path) -> FoldProbes:
    with _opened(path) as file:
        tensors = {name: file.get_tensor(name) for name in set(file.keys()) - {"best_layer"}}
    layers = enumerate(tensors.pop("layers").tolist())
    return FoldProbes({layer: {name: tensors[name][at] for name in tensors} for at, layer in layers})


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with reading(path, "Run `python -m probes fit` again."), safe_open(path, framework="pt") as file:
        if (found := (file.metadata() or {}).get("format")) != FORMAT:
            raise ComposeError(f"{path} has format {found}, not {FORMAT}. Upgrade Compose.")
        yield file
