"""The directions of saved linear probes among the raw states, and the cosines between them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from compose.errors import DamagedError
from compose.results.stage_files import StageResult
from compose.storage import reading

_OF_LINEAR_PROBES = {
    *("weight", "bias", "mean", "inverse_std", "l2"),
    *("layers", "best_layer", "validation_score", "validation_loss"),
}


@dataclass(frozen=True)
class Direction:
    """A linear probe at one layer, as the mean of its folds."""

    weights: NDArray
    """[outputs, width]. Classes are in the order of their names, and their weights sum to 0."""
    validation_score: float


@dataclass(frozen=True)
class Cosines:
    """How alike the probes of pairs of tasks are at one layer."""

    layer: int
    width: int
    values: Mapping[tuple[str, str], float]

    @classmethod
    def of(cls, probes: Mapping[str, StageResult], pairs: Iterable[tuple[str, str]]) -> "Cosines | None":
        """Compare those `pairs` of the named probes that are linear, at the layer that validates best on average."""
        found = {name: by_layer for name, result in probes.items() if (by_layer := read_directions(result))}
        pairs = [pair for pair in pairs if set(pair) <= found.keys()]
        compared = [found[name] for name in sorted({name for pair in pairs for name in pair})]
        if len(compared) < 2 or not (layers := sorted(set.intersection(*map(set, compared)))):
            return None
        layer = max(layers, key=lambda at: sum(by_layer[at].validation_score for by_layer in compared))
        values = {}
        for pair in pairs:
            first, second = (found[name][layer].weights for name in pair)
            if first.shape == second.shape and (size := np.linalg.norm(first) * np.linalg.norm(second)):
                values[pair] = float((first * second).sum() / size)
        return cls(layer, compared[0][layer].weights.shape[1], values)

    @property
    def chance(self) -> float:
        """The cosine of two random directions lies this near to 0, about 95 times in 100."""
        return 1.96 / sqrt(self.width)


def read_directions(result: StageResult) -> dict[int, Direction]:
    """Read a probe's direction at each layer. There are none unless it is linear, and its weights can be read."""
    folds = []
    try:
        for path in sorted(result.folder.glob("weights*.safetensors")):
            with reading(path):
                folds.append(load_file(path))
    except DamagedError:
        return {}
    outputs = result.subject.target.outputs
    if not folds or "weight" not in folds[0] or folds[0].keys() - _OF_LINEAR_PROBES:
        return {}
    if folds[0]["weight"].shape[1:] != (len(outputs), folds[0]["mean"].shape[1]):
        return {}
    # Each task standardises the states in its own way, so only weights on the raw ones can be compared.
    raw = np.array([fold["weight"] * fold["inverse_std"][:, None] for fold in folds], np.float64).mean(axis=0)
    if len(outputs) > 1:
        raw = (raw - raw.mean(axis=1, keepdims=True))[:, np.argsort(outputs)]
    scores = np.mean([fold["validation_score"] for fold in folds], axis=0)
    return {layer: Direction(raw[at], float(scores[at])) for at, layer in enumerate(folds[0]["layers"].tolist())}
