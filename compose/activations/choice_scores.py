"""The candidates' scores that extraction's pass leaves for a later stage, so that no prompt is computed twice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.storage import DELETE_PART, atomic_write, fingerprint, reading


@dataclass(frozen=True)
class Query:
    """One item's context and candidates, and the layers at which they are to be scored."""

    context: str
    candidates: tuple[str, ...]
    layers: tuple[int, ...]
    """They end with the last layer, whose scores are the model's own."""
    item: str = field(compare=False)

    def completed(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give the scores a row for each layer. A model that turns out to have no lens has NaN in all but the last."""
        return np.pad(scores, ((len(self.layers) - len(scores), 0), (0, 0)), constant_values=np.nan)


@dataclass(frozen=True)
class ScoreStore:
    """The scores that extraction has stored for one job, in a file for each shard.

    A row is named by all that shapes its values, so one of another model or text is never served.
    """

    job_folder: Path
    model_inputs: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        """It lies beside the cache's folder and not in it, so it outlasts pruning and a wiped scratch disk."""
        return self.job_folder / "choice-scores"

    def write(self, shard: int, scores: Mapping[Query, NDArray]) -> None:
        """Store the scores [layers, candidates] that were computed with the shard of this number."""
        table = pd.DataFrame({"key": self._keys(scores), "scores": [rows.ravel() for rows in scores.values()]})
        with atomic_write(self.folder / f"part-{shard:05d}.parquet") as partial:
            table.to_parquet(partial, index=False, write_page_checksum=True)

    def find(self, queries: Sequence[Query]) -> dict[Query, NDArray[np.float32]]:
        """Read the scores [layers, candidates] of those of the queries that are stored."""
        paths = sorted(self.folder.glob("part-*.parquet")) if queries else []
        wanted = dict(zip(self._keys(queries), queries, strict=True)) if paths else {}
        rows = ((wanted.get(key), scores) for path in paths for key, scores in _rows(path))
        return {query: scores.reshape(len(query.layers), -1) for query, scores in rows if query}

    def _keys(self, queries: Iterable[Query]) -> list[str]:
        model = fingerprint([self.model_inputs])
        return [fingerprint([[model, query.context, query.candidates, query.layers]]) for query in queries]


def _rows(path: Path) -> list[tuple[str, NDArray[np.float32]]]:
    with reading(path, DELETE_PART):
        table = pd.read_parquet(path, page_checksum_verification=True)
        return list(zip(table["key"], table["scores"], strict=True))
