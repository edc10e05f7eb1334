"""What a stage hands to the runner: what a result depends on, its chunks, and how they make the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import pandas as pd

from compose.job.job import Job
from compose.results import Score, StageResult, Subject

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

    from compose.engine.backbone import Backbone
    from compose.engine.steps import Progress


@dataclass(frozen=True)
class Cost:
    """The work that is still to do."""

    tokens: int = 0
    bytes: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.bytes + other.bytes)


@dataclass(frozen=True)
class Outcome:
    """A result's scores, and the per-item tables that they come from."""

    scores: list[Score]
    predictions: pd.DataFrame
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Further tables, each of which is saved under its name."""
    shown: pd.DataFrame | None = None
    """The rows for W&B's table of items, if not the `predictions`."""


class Work:
    """One result. The runner locks its folder, and has it assembled unless the stored one has the same `inputs`."""

    waits_for_lock = False
    """Whether several jobs come to do this work, and take turns. Otherwise the second one stops with an error."""

    def __init__(self, subject: Subject, folder: Path) -> None:
        self.subject, self.folder = subject, folder

    @property
    def inputs(self) -> dict[str, Any] | None:
        """All that shapes the result, in JSON values. It is None for work that only fills a cache."""
        return None

    @property
    def config(self) -> dict[str, Any]:
        """The settings that config.yaml and W&B record."""
        return {}

    @property
    def logged_as(self) -> str | None:
        """The name of the W&B run, or None if there is nothing to log."""
        return self.folder.name

    @property
    def other_folders(self) -> list[Path]:
        """The folders beside its own in which the work writes."""
        return []

    @cached_property
    def stored(self) -> StageResult | None:
        """The result that was in the folder before this work."""
        return StageResult.read(self.folder)

    def can_keep(self) -> bool:
        """Say whether a stored result with the same inputs will do. It does not if it has lost a file, for one."""
        return True

    def prepare(self) -> None:
        """Make the first changes to the folder. By now the texts have been checked, and the model is loaded."""

    def assemble(self, logger: "Logger | None") -> Outcome | None:
        """Make the result, if there is one, once every chunk is stored. The `logger` is for Lightning's loops."""
        return None


class Chunk(Protocol):
    """As much of a model's work as is lost when a run is stopped."""

    @property
    def path(self) -> Path:
        """The file that is written last, and so shows that the chunk is done. Its name sets the chunk apart."""

    def __len__(self) -> int:
        """Count the items, for the progress bar."""


C = TypeVar("C", bound=Chunk)
Write = Callable[[], None]


class JobWork(Work, Generic[C]):
    """Work on a job, whose chunks go through its model. It replaces no result of other weights, items or seed."""

    def __init__(self, job: Job, name: str) -> None:
        super().__init__(job.subject, job.stage_folder(name))
        self.job, self.name = job, name

    @property
    def config(self) -> dict[str, Any]:
        return self.job.config

    @property
    def title(self) -> str:
        """What the progress bar calls the work."""
        return self.logged_as or self.folder.name

    def missing(self) -> Sequence[C]:
        """List the chunks that are still to be computed. Every process calls this, so it may write nothing."""
        return []

    def foreseen(self) -> Sequence[C]:
        """List the chunks that will be missing once the work before this one is done, for an estimate."""
        return self.missing()

    def cost(self, chunk: C) -> Cost:
        """Count a chunk's tokens and bytes without weights. Fail on any text that `compute` would fail on."""
        return Cost()

    def check(self, chunk: C) -> None:
        """Fail as `cost` does, where that can be done more quickly."""
        self.cost(chunk)

    def compute(self, chunk: C, backbone: "Backbone", progress: "Progress") -> Write | None:
        """Compute a chunk and write its files, or return what writes them, which a GPU then need not wait for."""
        raise NotImplementedError
