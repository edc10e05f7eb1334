"""Reading a finished cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from compose import paged
from compose.activations.manifest import ITEMS, MANIFEST, Manifest
from compose.activations.pruning import Pruned, is_pruned
from compose.activations.shards import read_arrays
from compose.errors import ComposeError
from compose.results.stage_files import read_table
from compose.storage import fingerprint, is_stored


@dataclass(frozen=True)
class Activations:
    """The hidden states of one model on one task."""

    folder: Path
    manifest: Manifest
    items: pd.DataFrame
    """A row per stored vector: `item`, `split`, `label`, `group`, the slices and `text`."""

    @classmethod
    def open(cls, folder: str | Path, *, whole: bool = True) -> "Activations":
        """Open an `activations` folder, or the folder that holds it. Unless `whole`, its shards may be gone."""
        folder = Path(folder)
        if is_stored(folder / "activations" / MANIFEST):
            folder /= "activations"
        if (manifest := Manifest.read(folder)) is None:
            raise ComposeError(
                f"{folder} has no {MANIFEST}. Give a folder that `python -m extract` wrote: "
                "RUN/<model>/<task>/<condition>/activations."
            )
        cache = cls(folder, manifest, read_table(folder / ITEMS))
        if whole:
            cache.check_whole()
        return cache

    @property
    def is_whole(self) -> bool:
        """Whether every shard is there. Some are missing after pruning, and while the cache is being filled."""
        return all(is_stored(self.folder / name) for name in self.manifest.shards)

    def check_whole(self) -> None:
        """Stop with a clear error if a shard is missing."""
        shards = self.manifest.shards
        if missing := [name for name in shards if not is_stored(self.folder / name)]:
            if is_pruned(self.folder):
                raise Pruned(self.folder)
            raise ComposeError(
                f"{self.folder} lacks {len(missing)} of its {len(shards)} shards, {missing[0]} among them. "
                "Run the same extraction again to finish it."
            )

    @property
    def layers(self) -> list[int]:
        """The numbers of the stored layers."""
        return list(self.manifest.inputs["layers"])

    @cached_property
    def width(self) -> int:
        """The length of one hidden state."""
        return self._read(self.manifest.shards[0], self.layers[0])[1].shape[1]

    @cached_property
    def identity(self) -> str:
        """A hash that changes with the states, and with the labels, splits and groups that go with them."""
        subject = self.manifest.subject
        of_texts = ("text", "candidate_start", "word_start", "word_end", "spans")  # the manifest's hashes cover these
        columns = ([name, self.items[name].tolist()] for name in self.items if name not in of_texts)
        return fingerprint([self.manifest.fingerprint, subject.metric, subject.classes, fingerprint(columns)])

    def layer(self, layer: int, split: str | None = None) -> Tensor:
        """Read one layer as [n, width] in float32, in the task's row order, for one split or for all items."""
        splits = self.items["split"]
        rows = np.arange(len(splits)) if split is None else np.flatnonzero(splits == split)
        if not len(rows):
            raise ComposeError(f'{self.folder} has no split "{split}". It has: {", ".join(splits.unique())}.')
        return self.take([layer], rows)[0]

    def take(self, layers: Sequence[int], rows: NDArray[np.integer], held: float = np.inf) -> Tensor:
        """Read [layers, rows, width] for distinct positions in `items`. More than `held` bytes stay on the disk."""
        if absent := [layer for layer in layers if layer not in self.layers]:
            raise ComposeError(f"{self.folder} has layers {self.layers}, not {absent[0]}. Extract it with --layers.")
        place = np.full(len(self.items), -1)
        place[rows] = np.arange(len(rows))
        seen = np.full((len(layers), len(rows)), False)

        def parts() -> Iterator[tuple[NDArray, NDArray]]:
            for name in self.manifest.shards if len(place) == self.manifest.n_items else []:
                for at, layer in enumerate(layers):
                    index, values = self._read(name, layer)
                    wanted = place[index] >= 0
                    seen[at, place[index[wanted]]] = True
                    yield at * len(rows) + place[index[wanted]], values[wanted]

        states = paged.scattered(parts(), seen.size, self.width, held)
        if not seen.all():
            raise ComposeError(f"the shards in {self.folder} do not cover its items. Delete it and extract again.")
        return torch.from_numpy(states).view(*seen.shape, self.width)

    def _read(self, shard: str, layer: int) -> list[np.ndarray]:
        return read_arrays(self.folder / shard, self.manifest.fingerprint, ["index", f"layer_{layer}"])
