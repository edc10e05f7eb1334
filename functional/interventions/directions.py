"""What is added to or taken from a layer's states, fitted on training items, and random controls of its size."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from concept_erasure import LeaceFitter
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.functional import normalize

from compose.engine.edit.trials import Change
from compose.errors import ComposeError, first_line
from compose.storage import atomic_write


@dataclass(frozen=True)
class Geometry:
    """One layer's training states at one kind of position. Vectors are [width]."""

    centre: Tensor
    spread: Tensor
    """The root mean square distance of a state from the centre."""
    difference: Tensor
    """From the first class's mean towards the second's, of length 1."""
    left: Tensor
    right: Tensor
    """LEACE takes ((state - centre) . right) left from a state."""
    random: Tensor
    """[draws, width], of length 1, drawn from the states' covariance."""
    random_gain: Tensor
    """[draws]: so many times its own component is as large a change as LEACE's, in the mean square."""

    def step(self, direction: Tensor, strength: float) -> Change:
        """Make the change that adds so many spreads of a `direction` of length 1."""
        return (strength * float(self.spread) * direction).add

    def eraser(self, draw: int | None = None) -> Change:
        """Make the LEACE eraser, or the change that removes one of the random directions."""
        left, right = self.left, self.right
        if draw is not None:
            left, right = self.random[draw], self.random[draw] * self.random_gain[draw]
        return lambda states: states - torch.outer((states - self.centre) @ right, left)

    def pooled_eraser(self, draw: int | None = None) -> Change:
        """Make the change that moves every token as `eraser` moves their mean. Controls match LEACE in size only on
        states like those that it was fitted on, and single tokens vary far more than their mean does."""
        erase = self.eraser(draw)

        def change(states: Tensor) -> Tensor:
            pooled = states.mean(dim=0, keepdim=True)
            return states - pooled + erase(pooled)

        return change


class Moments:
    """The running statistics of labelled states."""

    def __init__(self, width: int) -> None:
        # With two classes the eraser has rank one. Bounding its trace would mix in a second, which LEACE never
        # needs in exact arithmetic; and a weak trace is still to be erased. Shrinkage stays on, as there are often
        # fewer training items than dimensions.
        self._fitter = LeaceFitter(width, 1, dtype=torch.float64, constrain_cov_trace=False, svd_tol=1e-9)

    def add(self, states: Tensor, labels: Tensor) -> "Moments":
        """Take in [n, width] states and their [n] labels."""
        for start in range(0, len(states), 4096):  # in float64, all at once could be large
            self._fitter.update(states[start : start + 4096], labels[start : start + 4096])
        return self

    def geometry(self, draws: int, generator: torch.Generator) -> Geometry:
        """Fit the eraser and the directions, with so many `draws` of a random one."""
        fitter = self._fitter
        centre, covariance = fitter.mean_x, fitter.sigma_xx_ / fitter.n.clamp_min(1)
        spread = covariance.trace().clamp_min(0).sqrt()
        if spread <= 1e-5 * centre.norm():  # only rounding, as at layer 0 of a last token that all items share
            none = torch.zeros(draws, len(centre))
            return Geometry(centre.float(), none[0, 0], none[0], none[0], none[0], none, none[:, 0])
        variances, axes = torch.linalg.eigh(covariance)
        noise = torch.randn(draws, len(centre), dtype=torch.float64, generator=generator)
        random = normalize(noise * variances.clamp_min(0).sqrt() @ axes.T, dim=1)
        left, right = fitter.eraser.proj_left[:, 0], fitter.eraser.proj_right[0]
        size = left.norm() * (right @ covariance @ right).clamp_min(0).sqrt()
        gain = size / (random @ covariance * random).sum(dim=1).sqrt()
        fields = (centre, spread, normalize(fitter.sigma_xz[:, 0], dim=0), left, right, random, gain)
        return Geometry(*(field.float() for field in fields))


Geometries = dict[tuple[str, int], Geometry]
"""By kind of position and layer. The kinds: `probed`; the context's `last`; the item's own tokens `before` that."""


def save_geometries(path: Path, moments: Iterable[tuple[tuple[str, int], Moments]], draws: int, seed: int) -> None:
    """Fit a geometry to the moments of each kind of position and layer, and write them all to one file."""
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for (site, layer), sums in moments:
        for name, tensor in vars(sums.geometry(draws, generator)).items():
            tensors[f"{site}/{layer}/{name}"] = tensor.clone(memory_format=torch.contiguous_format)
    save_tensors(path, tensors)


def load_geometries(path: Path) -> Geometries:
    """Read the file that `save_geometries` wrote."""
    fields: dict[tuple[str, int], dict[str, Tensor]] = {}
    for key, tensor in load_tensors(path).items():
        site, layer, name = key.split("/")
        fields.setdefault((site, int(layer)), {})[name] = tensor
    return {key: Geometry(**tensors) for key, tensors in fields.items()}


def save_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write a safetensors file, whole or not at all."""
    with atomic_write(path) as partial:
        partial.write_bytes(save(tensors))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file, with a plain error if it is damaged."""
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ComposeError(f"{path} is damaged ({first_line(error)}). Delete it and run its stage again.") from None
