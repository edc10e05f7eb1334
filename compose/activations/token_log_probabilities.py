"""The model's log-probabilities of each row's own tokens, in one small file for each shard."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose import paged
from compose.activations.cache import Activations
from compose.activations.embeddings import extreme_texts, own_texts
from compose.activations.manifest import Manifest
from compose.activations.shards import opened, read_arrays, write_arrays
from compose.conditions import Chars
from compose.results.texts import common_length
from compose.storage import fingerprint, is_stored

_REST_OF_SENTENCE = re.compile(r"[^.!?\n\u3002\uff01\uff1f]*\w")
_ARRAYS = ("index", "ends", "values", "available")


@dataclass(frozen=True)
class _Rows(Sequence[NDArray[np.float32]]):
    """Rows of uneven length. An array for each would take several times the memory of its values."""

    values: NDArray[np.float32]
    bounds: NDArray
    """[rows, 2]"""

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, row: int) -> NDArray[np.float32]:  # type: ignore[override]
        return self.values[slice(*self.bounds[row].tolist())]


@dataclass(frozen=True)
class TokenLogProbabilities:
    """The log-probability that the model gave each token of the part of a probed text that depends on its row.

    The files lie beside the cache's folder and not in it, so they outlast pruning and a wiped scratch disk.
    """

    rows: Sequence[NDArray[np.float32]]
    """One array for each row of the cache, in the order of the tokens. It may be empty."""
    available: bool
    """False where the model gives no probabilities to its input. Every row is then empty."""

    @classmethod
    def read(cls, cache: Activations) -> "TokenLogProbabilities | None":
        """Read a cache's log-probabilities, or return None if they are missing or incomplete."""
        if cls.made_from(cache) is None:
            return None
        spool, bounds = paged.Spool(np.float32), np.zeros((cache.manifest.n_items, 2), np.int64)
        available, done = True, 0
        for path in part_paths(cache):
            index, ends, values, given = read_arrays(path, _stamp(cache.manifest), _ARRAYS)
            bounds[index] = done + np.column_stack([np.append(0, ends[:-1]), ends])
            spool.append(values)
            available, done = available and bool(given), done + len(values)
        return cls(_Rows(spool.finished(), bounds), available)

    @classmethod
    def made_from(cls, cache: Activations) -> str | None:
        """Return a hash of what shapes the log-probabilities, or None if they are missing or incomplete."""
        whole = all(is_current(path, cache.manifest) for path in part_paths(cache))
        return cache.manifest.fingerprint if whole else None


def margins(items: pd.DataFrame) -> tuple[int, int]:
    """Count the characters of the prefix and of the suffix that all the rows' texts share, and that are not scored.

    The shared words that finish the item's sentence are scored: the surprise in "The key are here" is at "are".
    """
    texts = extreme_texts(items)
    prefix = common_length(texts)
    suffix = common_length([text[prefix:][::-1] for text in texts])
    if finishing := _REST_OF_SENTENCE.match(texts[0][len(texts[0]) - suffix :]):
        suffix -= finishing.end()
    return prefix, suffix


def own_ranges(items: pd.DataFrame, shared: tuple[int, int] | None = None) -> list[Chars]:
    """Find the characters of each row's text that lie between the `margins`, which are by default these rows' own.

    Worked examples never count, although a row that is one of them gets another in its place.
    """
    (prefix, suffix), texts, ends = shared or margins(items), own_texts(items), items["text"].map(len)
    return [(end - len(text) + prefix, end - suffix) for text, end in zip(texts, ends, strict=True)]


def part_paths(cache: Activations) -> list[Path]:
    """Name the file of log-probabilities that goes with each of a cache's shards."""
    folder = cache.folder.parent / "token-log-probabilities"
    return [folder / name.replace("shard", "part") for name in cache.manifest.shards]


def is_current(path: Path, manifest: Manifest) -> bool:
    """Say whether a file of log-probabilities exists and belongs to the cache with this manifest."""
    if not is_stored(path):
        return False
    with opened(path) as file:
        return file.attrs["fingerprint"] == _stamp(manifest)


def is_available(path: Path, manifest: Manifest) -> bool:
    """Say from one file of log-probabilities whether the model gives any."""
    return bool(read_arrays(path, _stamp(manifest), ["available"])[0])


def write_part(path: Path, manifest: Manifest, index: Sequence[int], rows: Sequence[NDArray] | None) -> None:
    """Store the log-probabilities of the cache's rows at `index`. None records that the model gives none."""
    stored = [np.empty(0, np.float32)] * len(index) if rows is None else rows
    arrays = np.array(index), np.cumsum(list(map(len, stored))), np.concatenate(stored), np.array(rows is not None)
    write_arrays(path, dict(zip(_ARRAYS, arrays, strict=True)), fingerprint=_stamp(manifest))


def _stamp(manifest: Manifest) -> str:
    # The files outlive a deleted cache, and the next one may divide the same rows differently.
    return fingerprint([manifest.fingerprint, manifest.shard_size])
