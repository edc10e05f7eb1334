"""The state of each token of a cache's rows, in a file beside each shard.

A file has a group for each pass that filled it: the rows' `index`, their `sizes` in tokens, and each layer as
[tokens, width]. Its name begins as a shard's does, so it is pruned and replaced with the shards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from compose.activations.cache import Activations
from compose.activations.pruning import Pruned
from compose.activations.shards import layer_arrays, opened, read_arrays
from compose.storage import is_stored, reading


def token_paths(cache: Activations) -> list[Path]:
    """Name the file of token states that goes with each of a cache's shards."""
    return [(cache.folder / name).with_suffix(".tokens.h5") for name in cache.manifest.shards]


def token_arrays(index: NDArray, layers: Sequence[int], rows: Sequence[Tensor]) -> Iterator[tuple[str, NDArray]]:
    """Name the arrays that hold the [tokens, layers, width] of the cache's rows at `index`."""
    group = f"from_{index[0]}"
    yield f"{group}/index", np.asarray(index, np.int64)
    yield f"{group}/sizes", np.array(list(map(len, rows)), np.int64)
    for name, values in layer_arrays(layers, torch.cat(list(rows)).numpy()):
        yield f"{group}/{name}", values


def check_token_states(cache: Activations) -> None:
    """Stop with a clear error unless every row's token states are stored."""
    cache.check_whole()
    if not all(map(is_stored, token_paths(cache))):
        raise Pruned(cache.folder, "lacks the states of its tokens. Extract again with `token_states` set to true.")


@dataclass(frozen=True)
class StoredTokens(Sequence[Tensor]):
    """Some rows' token states [tokens, width] at one layer. Each is read when it is asked for, and none is kept."""

    paths: list[Path]
    places: NDArray[np.int64]
    """For each row: which of the `paths`, the first byte in it, and the number of tokens."""
    width: int

    @classmethod
    def open(cls, cache: Activations, layer: int) -> "StoredTokens":
        """Find all of a cache's rows, and check that layer's checksums."""
        check_token_states(cache)
        paths, places, width = token_paths(cache), np.zeros((len(cache.items), 3), np.int64), 0
        for number, path in enumerate(paths):
            with opened(path) as file:
                starts = {group: file[f"{group}/layer_{layer}"].id.get_offset() for group in file}
            for group, start in starts.items():
                names = [f"{group}/{name}" for name in ("index", "sizes", f"layer_{layer}")]
                index, sizes, values = read_arrays(path, cache.manifest.fingerprint, names)
                width, firsts = values.shape[1], start + (sizes.cumsum() - sizes) * values[0].nbytes
                places[index] = np.column_stack([np.full_like(sizes, number), firsts, sizes])
        return cls(paths, places, width)

    def take(self, rows: NDArray[np.integer]) -> "StoredTokens":
        """Keep only these rows."""
        return replace(self, places=self.places[rows])

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> Tensor:  # type: ignore[override]
        # A plain read is many times as fast as h5py's, and unlike a memory map it leaves nothing resident.
        number, start, size = self.places[row].tolist()
        values = np.empty((size, self.width), np.float32)
        with reading(self.paths[number]), self.paths[number].open("rb") as file:
            file.seek(start)
            if file.readinto(values.data) != values.nbytes:
                raise OSError("it is cut short")
        return torch.from_numpy(values)
