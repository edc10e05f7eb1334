"""What was measured, and where in a run folder it belongs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from compose.conditions import Condition
from compose.storage import fingerprint
from compose.targets import TARGETS, Target

COMPONENTS = "components"
"""The folder of a sample of states on their principal components."""

_LONGEST_NAME = 100


@dataclass(frozen=True, repr=False)
class Subject:
    """One model on one task under one condition."""

    model: str
    family: str
    variant: str
    task: str
    condition: str
    metric: str
    """The task's headline metric."""
    classes: tuple[str, ...]
    """The names behind the class numbers in predictions."""
    description: str
    """What a reader of the scores must know about the task's data."""
    weights: str
    """The identity of the checkpoint."""
    test_items: str
    """A hash of the test items' names and labels."""
    data: str = field(default="", compare=False)
    """A hash of all the items, training items and worked examples among them. A record: `inputs` tell what is stale."""
    seed: int = field(default=0, compare=False)
    """What decided the samples and splits."""
    contexts: dict[str, str] = field(default_factory=dict, compare=False)
    """By prompt template, a hash of the test items' contexts. A template keeps its name when it is edited."""
    candidates: dict[str, str] = field(default_factory=dict, compare=False)
    """By prompt template, a hash of the test items' candidates."""
    cells: dict[str, str] = field(default_factory=dict, hash=False)
    """By column that reaches the model, a hash of the test items' cells."""
    kind: str = field(default="choice", compare=False)
    """The name of the type of its `target`."""
    model_kind: str = field(default="", compare=False)
    """The description of the model's kind, such as "a masked encoder"."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))  # JSON hands back a list

    @property
    def target(self) -> Target:
        """What is predicted of each item."""
        return TARGETS[self.kind](self.classes)

    @property
    def setting(self) -> Condition:
        """The condition that `condition` names."""
        return Condition.parse(self.condition)

    @property
    def checkpoint(self) -> str:
        """The start of the checkpoint's commit or hash. A control has that of its model."""
        return self.weights.rpartition(":")[2][:8]

    @property
    def given_name(self) -> str:
        """The model's name as the user gave it. Where that stands for several checkpoints, `model` also says which."""
        return self.model.removesuffix(f"@{self.checkpoint}")

    def is_control_of(self, other: "Subject") -> bool:
        """Say whether this has random weights in the architecture of the other's very checkpoint."""
        return self.weights.endswith(f":{other.weights}")

    def under(self, **changes: Any) -> "Subject":
        """The same model and task under a condition with these fields changed."""
        return replace(self, condition=str(replace(self.setting, **changes)))

    def folder(self, run: Path) -> Path:
        return run / folder_name(self.given_name) / folder_name(self.task) / folder_name(self.condition)

    def __str__(self) -> str:
        condition = "" if self.condition == "default" else f" ({self.condition})"
        return f"{Path(self.model).name} on {self.task}{condition}"

    def __repr__(self) -> str:
        return f"Subject(model={self.model!r}, task={self.task!r}, condition={self.condition!r})"


def same_items(subjects: Iterable[Subject]) -> bool:
    """Whether the test items agree in names and labels, and in each column that several of the subjects show."""
    seen: dict[str | None, str] = {}
    hashes = (pair for subject in subjects for pair in [(None, subject.test_items), *subject.cells.items()])
    return all(seen.setdefault(column, value) == value for column, value in hashes)


def folder_name(name: str) -> str:
    plain = name.strip("/").replace("/", "--")
    safe = re.sub(r"[^\w.+-]|^\.", "_", plain)
    if safe.replace("--", "/") == name and len(safe.encode()) <= _LONGEST_NAME:
        return safe
    # The hash keeps two names apart that differ only in what was replaced or cut, such as a/b, /a/b and a--b.
    return f"{safe[-50:].lstrip('.')}-{fingerprint([name])[:8]}"
