"""The files that one stage leaves for one subject."""

import platform
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from compose.errors import ComposeError, first_line
from compose.results.layout import Subject
from compose.storage import atomic_write, read_versioned, write_json, write_text

FORMAT = 2
MARKER = "result.json"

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


@dataclass(frozen=True)
class StageResult:
    """A finished stage. The name of its folder says which, as in `logprob` or `probes`."""

    folder: Path
    subject: Subject
    inputs: dict[str, Any]
    """What the numbers were made from, to tell whether they are still current."""
    scores: list[Score]

    @classmethod
    def read(cls, folder: Path) -> "StageResult | None":
        """The result in `folder`, or None if the stage has not finished there."""
        try:
            content = read_versioned(folder / MARKER, FORMAT)
            scores = [Score(**score) for score in content["scores"]]
            return cls(
                folder, Subject.stored(content["subject"], content["inputs"].get("kind")), content["inputs"], scores
            )
        except (FileNotFoundError, NotADirectoryError):  # not asked first: another job may withdraw it meanwhile
            return None
        except (KeyError, TypeError):
            raise ComposeError(f"{folder / MARKER} is damaged. Delete it and run its stage again.") from None

    def write(self, predictions: pd.DataFrame, config: dict[str, Any], **others: pd.DataFrame) -> None:
        """`others` are further per-item tables, each saved under its name."""
        # The marker goes first and comes back last, so it never vouches for other predictions.
        withdraw(self.folder)
        tables = {"predictions": predictions} | others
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
            "versions": _versions(),
            "scores": [asdict(score) for score in self.scores],
        }
        write_json(self.folder / MARKER, content)

    def predictions(self, name: str = "predictions") -> pd.DataFrame:
        return read_table(self.folder / f"{name}.parquet")


def leading_probe(results: Iterable[StageResult]) -> StageResult | None:
    """Among one subject's stages, the probe that stands for it: the linear one, or else the user's own."""
    probes = [result for result in results if result.folder.name.partition("-")[0] == "probes"]
    return min(probes, key=lambda result: result.folder.name, default=None)


def withdraw(folder: Path) -> None:
    """Take a stage's result out of the run's tables, because what it was made from is being replaced."""
    (folder / MARKER).unlink(missing_ok=True)


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def write_table(path: Path, table: pd.DataFrame) -> None:
    with atomic_write(path) as partial:
        table.to_parquet(partial, index=False)


def read_table(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise ComposeError(
            f"{path} cannot be read ({first_line(error)}). Delete {path.parent} and run its stage again."
        ) from None


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "not installed"
    return found
