"""The keys of a task file, which docs/tasks.md describes."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from compose.tasks.entries import Conditions, Names, Prompt, Sets, Source, TaskFileEntry
from compose.tasks.numerals import Mark
from compose.tasks.pointers import Reading


class WrittenKeys(TaskFileEntry):
    """These say how a free answer is written and marked."""

    stop: Names = Field(["\n"])
    max_new_tokens: PositiveInt = 32
    separator: str | None = None
    marking: str = "sole"


class KindKeys(WrittenKeys):
    """These serve only one kind of task or another."""

    classes: list[str] = Field([], min_length=2)
    answer: str | None = None
    options: Names = Field([])
    options_by: Names = Field([])
    correct_as: Reading | None = None
    decimal: Mark | None = None
    anchor: str | None = None
    near: str | None = None
    far: str | None = None
    carrier: str = Field("Here is a word:", min_length=1)


class TaskKeys(KindKeys, BaseModel):  # named again, so that the linter knows that defaults are copied
    """All the keys of a task file."""

    name: str = Field(min_length=1)
    kind: str = "choice"
    description: str = ""
    extends: str | None = None
    source: Source
    derived: dict[str, str] = {}
    where: Conditions = {}
    hold_out: Conditions = {}
    skip_invalid: bool = False
    label: str | None = None
    correct: str | list[str] | None = None
    group: str | list[str] | None = None
    slices: Names = []
    subsets: dict[str, Annotated[Conditions, Field(min_length=1)]] = {}
    words: Names = []
    pairs: Names = []
    sets: Sets | None = None
    metric: Literal["weighted_f1", "accuracy", "balanced_accuracy", "r2"] | None = None
    test_size: PositiveInt | None = None
    cross_validate: bool | None = None
    balanced: bool = False
    shots: NonNegativeInt = 0
    prompts: list[Prompt] = []
    probe: bool = True
    probe_text: str | None = None
    p_true: Prompt | None = None
    special_tokens: bool = False

    @property
    def templates(self) -> list[str]:
        """Return the texts of the task file that reach the model."""
        prompts = [*self.prompts, self.p_true] if self.p_true else self.prompts
        values = [value for prompt in prompts for value in prompt.model_dump().values()]
        texts = [text for value in values for text in (value.values() if isinstance(value, dict) else [value])]
        return [text for text in (*texts, self.probe_text, self.carrier) if isinstance(text, str)]

    @property
    def group_columns(self) -> list[str]:
        """Return the columns that `group` names."""
        return [self.group] if isinstance(self.group, str) else self.group or []

    @property
    def correct_columns(self) -> list[str]:
        """Return the columns that `correct` names."""
        return [self.correct] if isinstance(self.correct, str) else self.correct or []
