"""What is added to or taken from a layer's states, fitted on training items, and random controls of its size."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from concept_erasure import LeaceFitter
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.functional import normalize

from compose.engine.edit.trials import Change, EditedTokens
from compose.results.migration import geometry_fields
from compose.storage import atomic_write, reading

Site = tuple[str, int]
"""A kind of position and a layer. The kinds: `probed`; the context's `last`; the item's own tokens `before` that."""


@dataclass(frozen=True)
class Geometry:
    """One layer's training states at one kind of position. An eraser's rank is the number of classes less one."""

    centre: Tensor
    """[width]"""
    spread: Tensor
    """The root mean square distance of a state from the centre."""
    means: Tensor
    """[classes, width]: the classes' means, of which only the directions from one to another count."""
    left: Tensor
    right: Tensor
    """Both are [rank, width]. LEACE takes (state - centre) right^T left from a state."""
    random: Tensor
    """[draws, rank, width]: orthonormal bases of as many vectors drawn from the states' covariance."""
    random_gain: Tensor
    """[draws]: so many times a state's part in that subspace is as large a change as LEACE's, in the mean square."""

    def step(self, points: Tensor, contrasts: Tensor, strengths: Tensor) -> Change:
        """Make the change that adds `strengths` [trials] spreads, along the way between two classes' `points`.

        `points` is [classes, width], and `contrasts` [trials, 2] says from which class towards which.
        """

        def change(states: Tensor, tokens: EditedTokens) -> Tensor:
            first, second = points[contrasts[tokens.trial]].unbind(dim=1)
            return states + (strengths[tokens.trial, None] * self.spread) * normalize(second - first, dim=1)

        return change

    def random_step(self, draws: Tensor, strengths: Tensor) -> Change:
        """Make the change that adds as long a step along each trial's random direction."""
        return lambda states, tokens: (
            states + (strengths[tokens.trial, None] * self.spread) * self.random[draws[tokens.trial], 0]
        )

    def eraser(self, draws: Tensor | None = None) -> Change:
        """Make the LEACE eraser, or the change that removes the random subspace that each trial `draws`."""

        def change(states: Tensor, tokens: EditedTokens) -> Tensor:
            centred = states - self.centre
            if draws is None:
                return states - (centred @ self.right.T) @ self.left
            drawn = draws[tokens.trial]
            for axes in self.random.unbind(dim=1):  # one at a time, as [tokens, rank, width] could be large
                axis = axes[drawn]
                states = states - ((centred * axis).sum(dim=1) * self.random_gain[drawn])[:, None] * axis
            return states

        return change

    def pooled_eraser(self, draws: Tensor | None = None) -> Change:
        """Make the change that moves every token as `eraser` moves their mean. Controls match LEACE in size only on
        states like those that it was fitted on, and single tokens vary far more than their mean does."""
        erase = self.eraser(draws)

        def change(states: Tensor, tokens: EditedTokens) -> Tensor:
            pooled = tokens.mean(states)
            return states - pooled + erase(pooled, tokens)

        return change


class Moments:
    """The running statistics of labelled states, on the model's device.

    They are float64, since whitening magnifies the rounding of a covariance whose variances span many orders.
    """

    def __init__(self, width: int, classes: int = 2, device: torch.device | str = "cpu") -> None:
        has_float64 = torch.device(device).type != "mps"
        self._device = torch.device(device if has_float64 else "cpu")
        # The first class is implied by the others, which gives the eraser its rank. Bounding its trace would add to
        # that rank, which LEACE never needs in exact arithmetic; and a weak trace is still to be erased. Shrinkage
        # stays on, as there are often fewer training items than dimensions.
        self._fitter = LeaceFitter(
            width, classes - 1, device=self._device, dtype=torch.float64, constrain_cov_trace=False, svd_tol=1e-9
        )

    def add(self, states: Tensor, labels: Tensor) -> "Moments":
        """Take in [n, width] states and their [n] labels."""
        classes = torch.arange(1, self._fitter.z_dim + 1, device=self._device)
        for start in range(0, len(states), 4096):  # in float64, all at once could be large
            x, y = (part[start : start + 4096].to(self._device) for part in (states, labels))
            self._fitter.update(x, y[:, None] == classes)
        return self

    def geometry(self, draws: int, generator: torch.Generator) -> Geometry:
        """Fit the eraser and the directions, with so many `draws` of a random one. The result is on the CPU."""
        fitter = self._fitter
        centre, covariance = fitter.mean_x, fitter.sigma_xx_ / fitter.n.clamp_min(1)
        spread, shape = covariance.trace().clamp_min(0).sqrt(), (draws, min(fitter.z_dim, len(centre)), len(centre))
        if spread <= 1e-5 * centre.norm():  # only rounding, as at layer 0 of a last token that all items share
            none, means = torch.zeros(shape), torch.zeros(fitter.z_dim + 1, len(centre))
            return Geometry(centre.float().cpu(), none[0, 0, 0], means, none[0], none[0], none, none[:, 0, 0])
        variances, axes = torch.linalg.eigh(covariance)
        noise = torch.randn(shape, dtype=torch.float64, generator=generator).to(self._device)
        bases, factors = torch.linalg.qr((noise * variances.clamp_min(0).sqrt() @ axes.T).mT)
        random = (bases * torch.where(factors[:, :1, :1] < 0, -1, 1)).mT  # the first is the drawn direction itself
        left, right = fitter.eraser.proj_left.T, fitter.eraser.proj_right
        size = (left @ left.T * (right @ covariance @ right.T)).sum().clamp_min(0).sqrt()
        gain = size / (random @ covariance * random).sum(dim=(1, 2)).sqrt()
        fields = (centre, spread, self._means(), left, right, random, gain)
        return Geometry(*(field.float().cpu() for field in fields))

    def _means(self) -> Tensor:
        """[classes, width], from the centre. A class that has no state lies at the centre."""
        fitter = self._fitter
        sums = torch.cat([-fitter.sigma_xz_.sum(dim=1, keepdim=True), fitter.sigma_xz_], dim=1).T
        counts = torch.cat([1 - fitter.mean_z.sum(dim=0, keepdim=True), fitter.mean_z]) * fitter.n
        return sums / counts.clamp_min(1)[:, None]


Geometries = dict[Site, Geometry]


def save_geometries(path: Path, moments: Iterable[tuple[Site, Moments]], draws: int, seed: int) -> None:
    """Fit a geometry to the moments of each kind of position and layer, and write them all to one file."""
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for (site, layer), sums in moments:
        for name, tensor in vars(sums.geometry(draws, generator)).items():
            tensors[f"{site}/{layer}/{name}"] = tensor.clone(memory_format=torch.contiguous_format)
    save_tensors(path, tensors)


def load_geometries(path: Path, device: torch.device | str = "cpu") -> Geometries:
    """Read the file that `save_geometries` wrote."""
    fields: dict[Site, dict[str, Tensor]] = {}
    for key, tensor in load_tensors(path).items():
        site, layer, name = key.split("/")
        fields.setdefault((site, int(layer)), {})[name] = tensor.to(device)
    return {key: Geometry(**geometry_fields(tensors)) for key, tensors in fields.items()}


def save_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write a safetensors file, whole or not at all."""
    with atomic_write(path) as partial:
        partial.write_bytes(save(tensors))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file, with a plain error if it is damaged."""
    with reading(path, "Delete it and run its stage again."):
        return load_file(path)
