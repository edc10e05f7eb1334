"""The files that one stage leaves for one subject."""

import platform
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
import yaml

from compose.errors import DamagedError
from compose.results.layout import Subject
from compose.results.migration import FORMAT, read_result
from compose.results.schema import check
from compose.storage import atomic_write, file_lock, is_stored, reading, write_json, write_text

MARKER = "result.json"

_RUNGS = ("baselines", "token_probabilities", "validation")  # fitted again beside a probe that still stands
_LIBRARIES = ("compose-probes", "torch", "transformers", "tokenizers", "lightning", "datasets", "numpy", "scikit-learn")


@dataclass(frozen=True)
class Score:
    """One number about a subject, measured on `n` test items."""

    view: str
    method: str
    metric: str
    value: float
    n: int
    prompt: str = ""
    layer: int | None = None
    slice: str = ""
    """`column=value`, or empty for the whole split."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, repr=False)
class StageResult:
    """A finished stage. The name of its folder says which, as in `logprob` or `probes`."""

    folder: Path
    subject: Subject
    inputs: dict[str, Any]
    """What the numbers were made from, to tell whether they are still current."""
    scores: list[Score]
    damaged_tables: tuple[Path, ...] = ()
    """Those of its per-item tables that are missing or cut short."""

    @classmethod
    def read(cls, folder: Path) -> "StageResult | None":
        """Read the result in `folder`. It is None if the stage has still to run: it is unfinished, or damaged."""
        try:
            result = cls.load(folder)
        except DamagedError:
            return None
        renewable = _RUNGS if folder.name.startswith("probes") else ()
        return result if result and all(path.stem in renewable for path in result.damaged_tables) else None

    @classmethod
    def load(cls, folder: Path) -> "StageResult | None":
        """Read the result in `folder`, or None if there is none. Raise `DamagedError` if its marker is damaged."""
        marker = folder / MARKER
        try:
            with reading(marker, "Run its stage again."):
                content = read_result(marker)
                scores = [Score(**score) for score in content["scores"]]
                subject = Subject(**content["subject"])
                named = {folder / f"{name}.parquet" for name in content["tables"]}
        except DamagedError:
            if is_stored(marker):  # not asked first: another job may withdraw it meanwhile
                raise
            return None
        damaged = tuple(path for path in sorted(named | set(folder.glob("*.parquet"))) if not _is_whole(path))
        return cls(folder, subject, content["inputs"], scores, damaged)

    def write(self, predictions: pd.DataFrame, config: dict[str, Any], **others: pd.DataFrame) -> None:
        """Write the result's files. `others` are further per-item tables, each saved under its name."""
        tables = {"predictions": predictions} | others
        for name, table in tables.items():
            check(table, name)
        # The marker goes first and comes back last, so it never vouches for other predictions.
        withdraw(self.folder)
        for stale in self.folder.glob("*.parquet"):
            if stale.stem not in tables:
                stale.unlink()
        for name, table in tables.items():
            write_table(self.folder / f"{name}.parquet", table)
        write_config(self.folder, config)
        content = {
            "format": FORMAT,
            "subject": asdict(self.subject),
            "inputs": self.inputs,
            "tables": sorted(tables),
            "versions": _versions(),
            "scores": [asdict(score) for score in self.scores],
        }
        write_json(self.folder / MARKER, content)

    def predictions(self, name: str = "predictions") -> pd.DataFrame:
        return read_table(self.folder / f"{name}.parquet")

    def __repr__(self) -> str:
        return f"<StageResult {self.folder.name!r} of {self.subject}: {len(self.scores):,} scores>"


def withdraw(folder: Path) -> None:
    """Take a stage's result out of the run's tables, because what it was made from is being replaced."""
    if is_stored(folder / MARKER):
        with tables_lock(folder.parents[3]):
            (folder / MARKER).unlink(missing_ok=True)


def tables_lock(run: Path) -> AbstractContextManager[None]:
    """Wait for the lock under which a run's results are read for its tables. No result is withdrawn meanwhile."""
    return file_lock(run / ".tables.lock")


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def write_table(path: Path, table: pd.DataFrame) -> None:
    with atomic_write(path) as partial:
        table.to_parquet(partial, index=False)


def read_table(path: Path) -> pd.DataFrame:
    with reading(path):
        return pd.read_parquet(path)


def _is_whole(path: Path) -> bool:
    """Parquet ends with its metadata, so a file that was cut short has none."""
    with suppress(DamagedError), reading(path):
        return pq.read_metadata(path) is not None
    return False


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "not installed"
    return found
