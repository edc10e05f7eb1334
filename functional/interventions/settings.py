"""Which interventions are run, and on how many items."""

from dataclasses import dataclass, field
from math import isfinite
from typing import TYPE_CHECKING, Literal

from compose.errors import ComposeError

if TYPE_CHECKING:
    from compose.tasks import Task

FEWEST_ITEMS = 4


def rates_options(task: "Task") -> bool:
    """Say whether the task's probe reads each of an item's options, and rates it as right or wrong."""
    return task.target.rows_each > 1


@dataclass(frozen=True)
class EditSettings:
    """The options of the interventions.

    Args:
        layers: Those of the probed layers to edit. By default all but 0.
        steer: The directions: the `probe`'s, and that between the classes' `mean`s.
        strengths: Steering steps, in units of the layer's spread.
        erase: Erase at the `probed` tokens, and at all of the `item`'s.
        patch: Patch the `last` token, and a `word`.
        word: The column that holds that word. By default the first of the task's `words`.
        controls: Random directions for each item, in steering and in erasure.
        test_items: The most test items that are edited.
        train_items: The most items that fit the `item` eraser and the fresh probes. Under cross-validation or with
            `probe_text`, they fit every eraser and class mean.
        judgement: The question that follows an option from the row.
        judgement_choices: Its answers for a wrong option, and for a right one.
    """

    layers: list[int] | None = None
    steer: list[Literal["probe", "mean"]] = field(default_factory=lambda: ["probe", "mean"])
    strengths: list[float] = field(default_factory=lambda: [0.5, 1.0, 2.0])
    erase: list[Literal["probed", "item"]] = field(default_factory=lambda: ["probed", "item"])
    patch: list[Literal["last", "word"]] = field(default_factory=lambda: ["last", "word"])
    word: str | None = None
    controls: int = 4
    test_items: int = 1024
    train_items: int = 512
    judgement: str = "\nIs that correct? Answer Yes or No.\nAnswer:"
    judgement_choices: list[str] = field(default_factory=lambda: [" No", " Yes"])

    def word_of(self, task: "Task") -> str | None:
        """Name the column whose word is patched, if the task has one."""
        return self.word or next(iter(task.spec.words), None)

    def patches(self, task: "Task") -> list[str]:
        """List the kinds of `patch` that the task allows."""
        if rates_options(task):  # a right and a wrong option are a pair, but no named word differs between them
            return [kind for kind in self.patch if kind == "last"]
        return [kind for kind in self.patch if task.spec.pairs and (kind != "word" or self.word_of(task))]

    def __post_init__(self) -> None:
        if not (self.steer or self.erase or self.patch):
            raise ComposeError("steer, erase and patch are all empty, which leaves no intervention. Give one.")
        if self.steer and not (any(self.strengths) and all(isfinite(s) and s >= 0 for s in self.strengths)):
            raise ComposeError(f"strengths is {self.strengths}. Give positive numbers: each is taken both ways.")
        if not self.judgement.strip():
            raise ComposeError("judgement is empty. Give the question that follows an option.")
        if len(self.judgement_choices) != 2 or len({choice.strip() for choice in self.judgement_choices} - {""}) != 2:
            raise ComposeError(
                f"judgement_choices is {self.judgement_choices}. Give two answers: for wrong, and right."
            )
        for name, least in (("controls", 1), ("test_items", FEWEST_ITEMS), ("train_items", FEWEST_ITEMS)):
            if getattr(self, name) < least:
                raise ComposeError(f"{name} must be at least {least}, not {getattr(self, name)}.")
