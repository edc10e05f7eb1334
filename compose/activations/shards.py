"""One HDF5 file: some items' states, each layer contiguous and checksummed."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from compose.errors import ComposeError
from compose.storage import atomic_write, reading


def write_shard(path: Path, fingerprint: str, index: Sequence[int], layers: Sequence[int], states: NDArray) -> None:
    """Store `states` [items, layers, width] for the items at `index`."""
    arrays = {"index": np.array(index, dtype=np.int64), **dict(layer_arrays(layers, states))}
    write_arrays(path, arrays, fingerprint=fingerprint)


def layer_arrays(layers: Sequence[int], states: NDArray) -> Iterator[tuple[str, NDArray]]:
    """Name each layer of `states` [rows, layers, width], as it is stored."""
    for position, layer in enumerate(layers):
        # float32 whatever the model ran in: real activations pass float16's range.
        values = np.ascontiguousarray(states[:, position], dtype=np.float32)
        if not np.isfinite(values).all():
            raise ComposeError(f"layer {layer} holds NaN or infinity. Use dtype float32 or bfloat16.")
        yield f"layer_{layer}", values


def write_arrays(path: Path, arrays: Mapping[str, NDArray], **attributes: str) -> None:
    """Write named arrays, each with a checksum, into an HDF5 file that is whole or absent."""
    with writing(path, **attributes) as add:
        add(arrays.items())


@contextmanager
def writing(path: Path, **attributes: str) -> Iterator[Callable[[Iterable[tuple[str, NDArray]]], None]]:
    """Give what adds named arrays to such a file, so that they need not all be in memory."""

    def add(arrays: Iterable[tuple[str, NDArray]]) -> None:
        for name, values in arrays:
            file.create_dataset(name, data=values).attrs["crc32"] = _checksum(values)

    # Through a Python file, a full disk is an ordinary OSError.
    with atomic_write(path) as partial, partial.open("wb+") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(attributes)
        yield add


def read_arrays(path: Path, fingerprint: str, names: Sequence[str]) -> list[NDArray]:
    """Read the named arrays of a file, and check that it belongs to the cache with this fingerprint."""
    with opened(path) as file:
        if file.attrs["fingerprint"] != fingerprint:
            raise OSError("it belongs to another cache")
        arrays = [file[name][()] for name in names]
        if any(_checksum(a) != file[name].attrs["crc32"] for name, a in zip(names, arrays, strict=True)):
            raise OSError("its checksum is wrong")
        return arrays


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file without a lock, so that any number of processes can read it at once."""
    fix = "Delete it and extract again, which redoes only that file."
    with reading(path, fix), h5py.File(path, "r", locking=False) as file:
        yield file


def _checksum(values: NDArray) -> int:
    return zlib.crc32(values.ravel().data)
