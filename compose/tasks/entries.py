"""The entries of a task file that have keys of their own: its source, sets, spans and prompt templates."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from compose.conversations import Role
from compose.tasks.templates import columns_of, reference

_TURN_ENDINGS = tuple(":?.!\uff1a\uff1f\u3002\uff01\u061f")

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list, which may be written without brackets if it has one entry."""

Conditions = dict[str, Annotated[Names, Field(min_length=1)]]
"""The values that each of some columns may have. A row meets the conditions if it has one in every column."""

_Checksum = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]


class TaskFileEntry(BaseModel):
    """An entry is a part of a task file, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Source(TaskFileEntry):
    """A source says where a task's rows are: in files, at an address, on the hub, or made by a generator."""

    files: dict[Literal["train", "validation", "test"], str] | str | list[str] | None = None
    """A path, a list of paths, or one for each split, relative to the task file."""
    url: str | None = None
    """A file to download once into the Hugging Face cache, or a folder that ends in `/`."""
    sha256: _Checksum | dict[str, _Checksum] | None = None
    """The download's checksum, or `{FILE: CHECKSUM}` for a folder."""
    file_column: str | None = None
    """A new column that holds each row's file name, without the suffix."""
    metadata: str | None = None
    """A listed JSON file whose entry for each other file adds columns to that file's rows."""
    split_column: str | None = None
    """The column that says `train`, `validation` or `test`. A probed task finds one, unless this is `false`."""
    columns: Names = []
    """The columns' names, for a file with no header."""
    sheet: str | None = None
    """A workbook's sheet. By default the one with the task's columns."""
    encoding: str | None = None
    """Needed for text that is not Unicode, as in `cp1252`."""
    hub: str | None = None
    """A Hugging Face data set."""
    revision: str | None = None
    """The hub data set's commit, tag or branch."""
    config: str | None = None
    """The hub data set's configuration."""
    splits: dict[Literal["train", "validation", "test"], str] | None = None
    """The source's names of the splits, as in `{train: train, test: validation}`."""
    generator: Literal["scan", "scan-swapped"] | None = None
    """Generates SCAN's commands."""
    lm_eval: str | None = None
    """Recorded for a task that is named `lm_eval:NAME`. A task file cannot set it."""
    local: str | None = None
    """The folder of a copy under `COMPOSE_DATA`."""
    fields: dict[Literal["train", "validation", "test"], str] | None = None
    """Each split's field, where a data set is one JSON object."""
    folds: PositiveInt = 1
    """`{fold}` in `fields` runs from 1 to this."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(map(bool, (self.files, self.url, self.hub, self.generator, self.lm_eval))) != 1:
            raise ValueError("give exactly one of `files`, `url`, `hub` and `generator`")
        if not self.hub and (self.revision or self.config or self.fields or self.folds > 1):
            raise ValueError("`revision`, `config`, `fields` and `folds` go with `hub`")
        if self.splits and not (self.hub or self.split_column):
            raise ValueError("`splits` goes with `hub` or `split_column`")
        if self.local and not (self.hub or self.url):
            raise ValueError("`local` can only go with `hub` or `url`")
        of_files = (self.sheet, self.encoding, self.columns, self.file_column, self.split_column)
        if any(of_files) and not (self.files or self.url):
            raise ValueError(
                "`sheet`, `encoding`, `columns`, `file_column` and `split_column` go with `files` or `url`"
            )
        listed = self.sha256 if self.url else self.files
        if self.metadata and not (isinstance(listed, list | dict) and self.metadata in listed and len(listed) > 1):
            raise ValueError("`metadata` names one of several files that are listed under `files` or `sha256`")
        if self.split_column and isinstance(self.files, dict):
            raise ValueError("`split_column` goes with one path under `files`, or a list of paths")
        if isinstance(self.files, list) and len(set(self.files)) < len(self.files):
            raise ValueError("`files` lists a file twice. Remove one")
        for named in (self.files, self.splits, self.fields):
            if isinstance(named, dict) and len(set(named.values())) < len(named):
                raise ValueError("two splits name the same rows. Give each other rows, or give one table to be split")
        if self.folds > 1 and not all("{fold}" in field for field in (self.fields or {"test": ""}).values()):
            raise ValueError("`folds` needs `fields` whose names hold {fold}")
        return self

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if bool(self.url) != bool(self.sha256):
            raise ValueError("`url` and `sha256` go together. `sha256sum FILE` prints a file's checksum")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` starts with https:// or http://. Give a local path under `files`")
        if self.url and self.url.endswith("/") != isinstance(self.sha256, dict):
            raise ValueError(
                "give a file's `url` with one checksum, or a folder's that ends in / with `sha256: {FILE: CHECKSUM}`"
            )
        return self


class Sets(TaskFileEntry):
    """A set is a run of consecutive rows that belong together, one for each member."""

    column: str
    """A new column that holds each row's member."""
    members: list[str] = Field(min_length=2)
    """The names of a set's rows, in order."""
    ask: str | None = None
    """Only this member is an item. Its prompts can use the others' cells, as in `{{ IT1_seq }}`."""

    @model_validator(mode="after")
    def _asks_a_member(self) -> Self:
        if self.ask is not None and self.ask not in self.members:
            raise ValueError(f"`ask` must be one of the members: {', '.join(self.members)}")
        return self


class SpanKeys(TaskFileEntry):
    """A span is the part of the probed text that is read. All its keys but `role` and `turn` name columns."""

    word: str | None = None
    """The position of a word, from 0, between spaces."""
    last_word: str | None = None
    """With `word`, the position of the span's last word."""
    start: str | None = None
    """The span's first character, from 0."""
    end: str | None = None
    """The character after its last, as in a Python slice."""
    text: str | None = None
    """The span's text. Alone, it must occur once, as whole words in the same case. It checks any position."""
    within: str | None = None
    """The cell in which to count or search. Positions need it if `probe_text` shows several."""
    role: Role | None = None
    """All the turns of this role in `messages`."""
    turn: int | None = None
    """One turn of `messages`, from 0. The last is -1."""

    @property
    def is_of_turns(self) -> bool:
        """Say whether this is a part of a conversation."""
        return self.role is not None or self.turn is not None

    @property
    def is_searched(self) -> bool:
        """Say whether it is found by its text alone."""
        return self.text is not None and self.word is None and self.start is None

    @property
    def columns(self) -> set[str]:
        """Return the columns that say where it lies."""
        return set(filter(None, (self.word, self.last_word, self.start, self.end, self.text)))

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = set(self.model_dump(exclude_none=True)) - (set() if self.is_of_turns else {"within"})
        is_position = given - {"text"} in ({"word"}, {"word", "last_word"}, {"start", "end"})
        if not is_position and given not in ({"text"}, {"role"}, {"turn"}):
            raise ValueError("give `word` and perhaps `last_word`, or `start` and `end`, or `text`, `role` or `turn`")
        return self

    @field_validator("within")
    @classmethod
    def _as_in_a_template(cls, column: str | None) -> str | None:
        return column and reference(column)


class Prompt(TaskFileEntry):
    """A prompt template has a context, and the candidates that may continue it: `choices`, or each `option`."""

    context: str
    """The text before the answer.

    A column that is used only under its own test, as in `{% if passage %}{{ passage }}{% endif %}`, may be empty.
    """
    choices: dict[str, str] = Field(default={}, min_length=2)
    """Each label's continuation, with any leading space."""
    option: str | None = None
    """Replaces `choices` in a task with `options`, and may use `{{ option }}`."""
    name: str = ""
    """The name in the results. By default its number."""
    example: str | None = None
    """Another context for worked examples."""
    mid_sentence: bool | None = None
    """The choices finish a sentence, so `--chat` skips the template. Guessed from the context's end."""

    @property
    def columns(self) -> frozenset[str]:
        """Return the columns that the context and the choices use."""
        return columns_of(self.context) | self.choice_columns

    @property
    def choice_columns(self) -> frozenset[str]:
        """Return the columns that the choices use."""
        return columns_of(self.option or "").union(*map(columns_of, self.choices.values()))

    @property
    def is_whole_turn(self) -> bool:
        """Say whether the context can stand as a user's turn, with a candidate as the reply."""
        if self.mid_sentence is not None:
            return not self.mid_sentence
        return self.context.endswith("\n") or self.context.rstrip().endswith(_TURN_ENDINGS)
