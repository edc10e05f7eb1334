"""The keys of a task file. The first paragraph of each key's docstring goes into docs/reference.md."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from compose.tasks.entries import Conditions, Names, Prompt, Sets, Source, SpanKeys, TaskFileEntry
from compose.tasks.numerals import DecimalMark
from compose.tasks.pointers import Reading
from compose.tasks.sampling import COMPARED_ITEMS


class WrittenKeys(TaskFileEntry):
    """These say how a free answer is written and marked."""

    stop: Names = Field(["\n"])
    """A free answer ends before the first of these, or at the end token."""
    max_new_tokens: PositiveInt = 32
    """A free answer is cut off here, and marked by what it says so far."""
    separator: str | None = None
    """Splits a cell of `correct` into several accepted texts."""
    marking: str = "sole"
    """Decides which free answers are right: `sole`, `exact`, `contains`, or `module.function`."""


class KindKeys(WrittenKeys):
    """These serve only one kind of task or another."""

    classes: list[str] = Field([], min_length=2)
    """The classes in order, for a task without prompts. By default the label's values."""
    positive: str | None = None
    """The class that `metric: auroc` detects. By default one such as `1`, `yes` or `harmful`, or else the last."""
    answer: str | None = None
    """The key of `choices` that is right in every row."""
    options: Names = Field([])
    """A column of lists, several columns, or `all` for every value of `correct` (up to 1,000).

    The list may hold objects with a `text`, or be written into one cell. Options are rotated, so that the right one
    takes each place equally often, unless one points at others, as "both A and B" does.
    """
    options_by: Names = Field([])
    """With `options: all`, a row gets only the values of rows that agree in these columns."""
    correct_as: Reading | None = None
    """How `correct` is read, where that is ambiguous."""
    decimal: DecimalMark | None = None
    """The decimal mark. Without it, a number such as `1,500` is refused."""
    anchor: str | None = None
    """The column of the word that the cosine test compares."""
    near: str | None = None
    """The column of the word that should be closer to `anchor`."""
    far: str | None = None
    """The column of the word that should be farther."""
    carrier: str = Field("Here is a word:", min_length=1)
    """Precedes each word in the cosine test."""


class TaskKeys(KindKeys, BaseModel):  # named again, so that the linter knows that defaults are copied
    """All the keys of a task file."""

    name: str = Field(min_length=1)
    """The name in the results. By default the file's."""
    kind: str = "choice"
    """`choice`, `open`, `similarity` or `number`."""
    description: str = ""
    """Shown in the report."""
    level: str = ""
    """Such as `subword`, `phrase` or `sentence`. A figure compares a run's levels."""
    extends: str | None = None
    """A built-in task that gives the missing keys. `where` and `derived` are merged by column.

    With `kind: open`, the keys that describe labels and options are not taken.
    """
    source: Source
    """Where the rows are."""
    derived: dict[str, str] = {}
    """New columns from templates, as in `stem: "{{ word[:4] }}"`."""
    where: Conditions = {}
    """Keeps the rows that have one of the given values in every given column, in any letter case."""
    hold_out: Conditions = {}
    """Conditions, as in `where`, for the test split, even if a group is then also in training."""
    skip_invalid: bool = False
    """Leaves out and counts invalid rows, but not those that are too long.

    A row is invalid if it has an empty cell that the task needs, an unknown label, two equal candidates, fewer than two
    options, a `correct` that names none of them, too many cells or broken JSON.
    """
    label: str | None = None
    """The column of classes or numbers.

    Labels that differ only in letter case are one class, unless `choices` or `classes` lists each. For a hub's
    `ClassLabel`, `NAME_name` and `NAME_number` say whether `choices` has its names or its numbers.
    """
    correct: str | list[str] | None = None
    """The column of the right option, or the columns of accepted texts.

    An option goes by its text, letter, position or column. Where options map to scores, name that field here too. For
    SQuAD's layout, write `answers_text`.
    """
    group: str | list[str] | None = None
    """Rows that share a value of these columns are split and resampled together.

    By default a group is a row and its copies. With several columns, a row that would join more than 2% of all the
    values in one group is left out, with a note.
    """
    slices: Names = []
    """Scores are broken down by these columns."""
    subsets: dict[str, Annotated[Conditions, Field(min_length=1)]] = {}
    """Named slices, as in `hard: {type: IT3, class: [I, N]}`."""
    words: Names = []
    """The columns that the lexical baseline embeds, and that patching moves."""
    pairs: Names = []
    """Rows that agree in these columns are minimal pairs for patching."""
    sets: Sets | None = None
    """Names consecutive rows that belong together."""
    metric: Literal["weighted_f1", "accuracy", "balanced_accuracy", "auroc", "r2"] | None = None
    """The headline metric. By default weighted F1 for classes, R² for numbers, and otherwise accuracy.

    `auroc` needs two classes, and adds the recall at 1% and 5% false positives.
    """
    test_size: PositiveInt | None = None
    """The test split is a seeded sample of at most this size."""
    cross_validate: bool | None = None
    """Overrides the choice by the table's size."""
    compared_items: PositiveInt = COMPARED_ITEMS
    """The verdict is reached on a sample of at most this size. Its time grows with the cube."""
    balanced: bool = False
    """The sample of `test_size` draws each class equally often."""
    shots: NonNegativeInt = 0
    """So many training rows of mixed labels precede every item as worked examples."""
    prompts: list[Prompt] = []
    """The prompt templates. The first is probed."""
    probe: bool = True
    """With `false`, the model is only asked."""
    probe_text: str | None = None
    """A template that is probed in place of the first context.

    With `label`, it is needed when part of the item appears only in the choices.
    """
    messages: str | None = None
    """The column of conversations."""
    span: Annotated[list[SpanKeys], BeforeValidator(lambda one: [one] if isinstance(one, dict) else one)] = []
    """The part of `probe_text` or `messages` that is read, or a list of two."""
    p_true: Prompt | None = None
    """A template that asks whether the `{{ output }}` to `{{ asked }}` is `true` or `false`. By default English."""
    special_tokens: bool = False
    """Lets a cell that spells a special token hold that token.

    Where a template writes the very token that a cell spells, the cell is recognised by its whole text, so do not pass
    it through a filter such as `lower`.
    """

    @model_validator(mode="after")
    def _positive_is_detected(self) -> Self:
        if self.positive is not None and self.metric != "auroc":
            raise ValueError("`positive` names the class to detect. Remove it, or set `metric: auroc`")
        return self

    @property
    def templates(self) -> list[str]:
        """Return the texts of the task file that reach the model."""
        prompts = [*self.prompts, self.p_true] if self.p_true else self.prompts
        values = [value for prompt in prompts for value in prompt.model_dump().values()]
        texts = [text for value in values for text in (value.values() if isinstance(value, dict) else [value])]
        return [text for text in (*texts, self.probe_text, self.carrier) if isinstance(text, str)]

    @property
    def span_columns(self) -> set[str]:
        """Return the columns that say where a row's spans lie."""
        return {name for span in self.span for name in span.columns}

    @property
    def group_columns(self) -> list[str]:
        """Return the columns that `group` names."""
        return [self.group] if isinstance(self.group, str) else self.group or []

    @property
    def correct_columns(self) -> list[str]:
        """Return the columns that `correct` names."""
        return [self.correct] if isinstance(self.correct, str) else self.correct or []
