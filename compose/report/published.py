"""The two papers' tasks, roles and printed figures, from `configs/published.yaml`."""

from functools import cache
from itertools import chain

import yaml
from pydantic import BaseModel

from compose.bundled import ROOT
from compose.results import Subject


class TaskFacts(BaseModel):
    """How the report shows a task."""

    title: str
    note: str = ""
    """What must be said wherever the task stands in a study."""
    also: list[str] = []
    """Metrics to show beside the headline one."""
    breakdown: str = ""
    """The slice column that gets a figure."""
    auroc_within: list[str] = []
    """The slice columns whose AUROC is the real test, and so stands in the study."""


class SliceFacts(BaseModel):
    """The titles of a slice column and of its values."""

    title: str
    values: dict[str, str] = {}


class Role(BaseModel):
    """What a paper uses a task for."""

    name: str
    meaning: str
    task: str
    figures: list[list[str]] = []
    """The published scores as printed, in the order of the paper's models."""
    stand_ins: list[str] = []
    """Tasks that can play the role, but never beside published figures."""
    method: str = "logprob"
    comparable: bool = True
    caveat: str = ""
    """What must be said beside the published figures."""


class Paper(BaseModel):
    """A published study. Its `reading` is how it reads generated answers, if it says."""

    title: str
    credit: str
    models: list[list[str]]
    roles: list[Role]
    reading: str = ""

    def tested(self, role: Role, subject: Subject) -> bool:
        """Return whether the paper ran this model on this task. A named revision is another checkpoint."""
        return subject.task == role.task and subject.model in chain(*self.models) and not subject.setting.revision

    def figure(self, role: Role, subject: Subject) -> str | None:
        """Return the score that the paper prints for this model on this task, if it prints one."""
        figures = dict(zip(chain(*self.models), chain(*role.figures), strict=bool(role.figures)))
        return figures.get(subject.model) if self.tested(role, subject) else None


class Published(BaseModel):
    """All that the report knows of the papers and their tasks."""

    tasks: dict[str, TaskFacts]
    slices: dict[str, SliceFacts]
    study1: Paper
    study2: Paper


@cache
def published() -> Published:
    """Read the bundled `configs/published.yaml`."""
    return Published(**yaml.safe_load((ROOT / "configs" / "published.yaml").read_bytes()))
