"""Arrays that are too large to hold. They are mapped from temporary files, and otherwise behave as any array does.

Whoever goes through one in `slices` or `blocks` holds one block at a time, since the pages are given back in between.
"""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile, TemporaryFile, gettempdir
from typing import IO, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from compose.errors import no_room

HELD = 2**24
"""The bytes of a block."""

_mapped: WeakSet[mmap.mmap] = WeakSet()


class Spool:
    """An array that grows by rows, and moves to the disk once it is large."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype, self._row = dtype, tuple[int, ...]()
        self._file = SpooledTemporaryFile(HELD // 2)  # noqa: SIM115

    def append(self, rows: NDArray) -> None:
        if self._file.tell() and rows.shape[1:] != self._row:
            raise ValueError(f"rows of the shape {rows.shape[1:]} cannot follow those of {self._row}")
        with _temporary():  # written, since a full disk under a mapping would kill the process
            self._file.write(np.ascontiguousarray(rows, self._dtype).ravel().data)
            self._file.flush()
        self._row = rows.shape[1:]
        release()

    def finished(self) -> NDArray:
        with self._file as file:
            content: bytearray | mmap.mmap
            if (size := file.tell()) > HELD // 2:
                content = _map(file)
            else:
                file.seek(0)
                file.readinto(content := bytearray(size))
        return np.frombuffer(content, self._dtype).reshape(-1, *self._row)


def joined(parts: Iterable[NDArray], dtype: DTypeLike) -> NDArray:
    """Concatenate arrays as they come."""
    spool = Spool(dtype)
    for part in parts:
        spool.append(part)
    return spool.finished()


def scattered(parts: Iterable[tuple[NDArray, NDArray]], count: int, width: int, held: float) -> NDArray[np.float32]:
    """Make [count, width] from pairs of places and rows. It lies on the disk if it has more than `held` bytes."""
    if (size := 4 * count * width) <= held:
        found = np.empty((count, width), np.float32)
        for places, rows in parts:
            found[places] = rows
        return found
    # Through the mapping, a few scattered rows would bring in most of the file.
    with _temporary(), TemporaryFile(buffering=4 * width) as file:
        file.truncate(size)
        for places, rows in parts:
            for place, row in zip(places.tolist(), rows.astype(np.float32, copy=False), strict=True):
                file.seek(4 * width * place)
                file.write(row.data)
        return np.frombuffer(_map(file), np.float32).reshape(count, width)


def slices(count: int, size: int) -> Iterator[slice]:
    """Go through `count` rows, `size` at a time. No rows give one empty slice."""
    for start in range(0, max(1, count), max(1, size)):
        yield slice(start, min(count, start + max(1, size)))
        release()


def blocks(rows: Any) -> Iterator[slice]:
    """Go through the rows of an array or a tensor."""
    return slices(len(rows), HELD * len(rows) // max(1, rows.nbytes))


def release() -> None:
    """Give the pages back to the system, which keeps them in its cache while it has room."""
    for content in list(_mapped) if hasattr(mmap, "MADV_DONTNEED") else ():
        content.madvise(mmap.MADV_DONTNEED)


@contextmanager
def _temporary() -> Iterator[None]:
    """Say which disk is full, as it need not be the run folder's."""
    try:
        yield
    except OSError as error:
        raise no_room(error, f"a temporary file in {gettempdir()}, which TMPDIR can move") or error from None


def _map(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    _mapped.add(content := mmap.mmap(file.fileno(), 0))
    return content
