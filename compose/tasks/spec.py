"""The task file: what it may say, and reading it."""

import difflib
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import ValidationError, model_validator

from compose import bundled, trace
from compose.errors import ComposeError, first_line
from compose.targets import Classes, NearerWord, Quantity, Target, WrittenAnswer
from compose.tasks.entries import Prompt, Sets, Source, SpanKeys
from compose.tasks.keys import KindKeys, TaskKeys, WrittenKeys
from compose.tasks.kinds import KINDS, Kind
from compose.tasks.kinds.verbatim import VERBATIM
from compose.tasks.readers.decoding import read_text
from compose.tasks.readers.files import SUFFIXES
from compose.tasks.templates import columns_of, reference

UNDECIDED = "FILL_IN"
"""`compose new` writes this where it could not decide, and a task file that still has it does not run."""

_TASKS = bundled.ROOT / "configs" / "tasks"


class TaskSpec(TaskKeys):
    """A task spec is the keys of a task file, checked against the kind of task that they describe."""

    @property
    def task_kind(self) -> Kind:
        """Return the kind of task that the keys describe."""
        name, kinds = self.kind, VERBATIM if self.is_verbatim else KINDS
        if name == "choice" and (self.options or self.answer is not None):  # a file need not name these two kinds
            name = "options" if self.options else "candidates"
        if name not in kinds:
            raise ValueError(f'`kind` is one of {", ".join(KINDS)}, not "{self.kind}"')
        return kinds[name]

    @property
    def target_type(self) -> type[Target]:
        """Return the type of the labels."""
        return self.task_kind.target_type

    @property
    def is_verbatim(self) -> bool:
        """Say whether lm-eval wrote the texts. They are then asked and scored as it would, whatever their flaws."""
        return bool(self.source.lm_eval)

    @property
    def trains_probe(self) -> bool:
        """Say whether a probe is fitted, for which the task needs training and validation items."""
        return self.probe and self.target_type is not NearerWord

    @property
    def source_columns(self) -> set[str]:
        """Return every column that the task looks for in its source."""
        derived = map(columns_of, self.derived.values())
        return set().union(*self.columns.values(), self.correct_columns, self.options, self.where, *derived)

    @property
    def columns(self) -> dict[str, set[str]]:
        """Return the columns that each key of the file names."""
        kind = self.task_kind
        return {
            "label": {self.label} if self.label else set(),
            **kind.columns(self),
            "group": set(self.group_columns),
            "messages": {self.messages} if self.messages else set(),
            "span": self.span_columns,
            "prompts": {n for p in self.prompts for n in p.columns | columns_of(p.example or "")} - kind.template_names,
            "probe_text": set(columns_of(self.probe_text or "")),
            "slices": set(self.slices),
            "subsets": set().union(*self.subsets.values()),
            "hold_out": set(self.hold_out),
            "words": set(self.words),
            "pairs": set(self.pairs),
        }

    @property
    def shown_columns(self) -> set[str]:
        """Return the columns that reach the model."""
        named = self.columns
        return set().union(*(named[key] for key in ("prompts", "probe_text", *self.task_kind.column_keys)))

    @model_validator(mode="before")
    @classmethod
    def _conversation_first(cls, keys: Any) -> Any:
        """A conversation is one cell, which is the probed text and begins every prompt."""
        if not (isinstance(keys, dict) and isinstance(keys.get("messages"), str)):
            return keys
        shown = f"{{{{ {(name := reference(keys['messages']))} }}}}"
        if keys.get("probe_text", shown) != shown or int(keys.get("shots", 0)):
            raise ValueError("`messages` goes with neither `probe_text` nor `shots`. Remove it")

        def following(prompt: Any) -> Any:
            if not (isinstance(prompt, dict) and isinstance(prompt.get("context"), str)):
                return prompt
            question = prompt["context"].removeprefix(shown)
            if name in columns_of(question) or not question.strip():
                raise ValueError(
                    f"a prompt follows the conversation by itself. Write only the question, with no {shown}"
                )
            return prompt | {"context": shown + question, "mid_sentence": False}

        asked = {"prompts": list(map(following, keys["prompts"]))} if isinstance(keys.get("prompts"), list) else {}
        return keys | {"messages": name, "probe_text": shown} | asked

    @model_validator(mode="after")
    def _spans_have_a_text(self) -> Self:
        shown = columns_of(self.probe_text or "")
        if (self.span or self.messages) and self.target_type not in (Classes, Quantity):
            raise ValueError("`span` and `messages` are for a task with `label`. Remove them, or give each row a label")
        if len(self.span) > 2 or (self.span and not shown):
            raise ValueError(
                "`span` is one part of `probe_text` or `messages`, or a list of two. Add that, or remove it"
            )
        for span in self.span:
            if span.is_of_turns != bool(self.messages):
                raise ValueError("a span of `messages` is a `role` or a `turn`, and no other span is. Correct `span`")
            if (span.within not in shown) if span.within else (len(shown) > 1 and not span.is_searched):
                raise ValueError(
                    f"say in which cell the span lies, with `within:` and one of {', '.join(sorted(shown))}"
                )
        return self

    @model_validator(mode="after")
    def _asks_about_the_row(self) -> Self:
        used = {f"prompt {prompt.name}": prompt.columns for prompt in self.prompts}
        if self.probe_text is not None and self.target_type is Classes:
            used["`probe_text`"] = columns_of(self.probe_text)
        for what, columns in used.items():
            if not columns:
                raise ValueError(f"{what} is the same for every row. Put a column in it, as in {{{{ sentence }}}}")
        return self

    @model_validator(mode="after")
    def _p_true_shows_the_answer(self) -> Self:
        if self.p_true is None:
            return self
        if set(self.p_true.choices) != {"true", "false"} or "output" not in columns_of(self.p_true.context):
            raise ValueError("`p_true` needs a `context` with {{ output }}, and `choices` with the keys true and false")
        if unseen := self.p_true.columns - {"asked", "output"} - self.columns["prompts"]:
            raise ValueError(f'`p_true` uses "{min(unseen)}". It may use asked, output and the columns of `prompts`')
        return self

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        is_open = self.target_type is WrittenAnswer
        if not is_open and (stray := self.model_fields_set & set(WrittenKeys.model_fields)):
            raise ValueError(f"`{min(stray)}` is for answers that the model writes. Remove it, or set `kind: open`")
        if self.decimal and self.target_type is not Quantity:
            raise ValueError("`decimal` says how a number is written. Remove it, or set `kind: number`")
        if not (self.options or is_open) and (self.correct or self.options_by or any(p.option for p in self.prompts)):
            raise ValueError(
                "`correct`, `options_by` and a prompt's `option` go with `options`. Add that, or `kind: open` for "
                "answers that the model writes"
            )
        for place, prompt in enumerate(self.prompts, start=1):
            if not (prompt.choices or self.options or is_open):
                raise ValueError(f"`prompts.{place}.choices` is missing. Add it")
        if self.metric not in (None, *self.target_type.metrics):
            raise ValueError(f"the `metric` of this kind of task is {' or '.join(self.target_type.metrics)}")
        keys = {frozenset(prompt.choices) for prompt in self.prompts}
        if len(keys) > 1:
            raise ValueError("every prompt needs the same keys under `choices`")
        names = [prompt.name for prompt in self.prompts]
        if len(set(names)) < len(names) or "mean" in names:
            raise ValueError('prompts need distinct names, other than "mean"')
        if self.balanced and (self.target_type is not Classes or not self.test_size or self.sets):
            raise ValueError("`balanced` needs `label` and `test_size`, and does not go with `sets`")
        if shared := set(self.subsets) & set(self.slices):
            raise ValueError(f'"{min(shared)}" names both a slice and a subset. Rename the subset')
        if self.cross_validate and (self.test_size or not self.trains_probe):
            raise ValueError("`cross_validate` goes with none of `test_size`, `probe: false` and `kind: similarity`")
        if self.cross_validate and self.hold_out:
            raise ValueError("`hold_out` makes a test split, and `cross_validate` makes none. Remove one")
        if self.classes and (self.prompts or self.target_type is not Classes):
            raise ValueError("`classes` is for a task with `label` and no `prompts`. Remove it")
        self.task_kind.check(self)
        return self


class _Loader(yaml.BaseLoader):
    """This loader keeps every scalar as text, such as `Yes`, `null` and `007`, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def built_in_tasks() -> dict[str, Path]:
    """Return the file of each task that comes with Compose, by name."""
    return dict(sorted((file.stem, file) for file in _TASKS.glob("*.yaml")))


def find_task(task: str) -> Path:
    """Find the task file that a built-in task's name or a path stands for."""
    built_in = built_in_tasks()
    if task in built_in:
        return built_in[task]
    for path in bundled.places(task):
        trace.reads(path)
        if path.is_file() and path.suffix.lower() in {*SUFFIXES, ".gz"} - {".json"}:  # JSON is also YAML
            raise ComposeError(f"{task} holds rows, not a task. Make a task file with `python -m compose new {task}`.")
        if path.is_file():
            return path
    raise ComposeError(f'"{task}" is neither a task file nor a built-in task. Built in: {", ".join(built_in)}.')


def read_spec(path: Path) -> TaskSpec:
    """Read and check a task file."""
    try:
        return TaskSpec.model_validate({"name": path.stem} | _keys(path))
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        first = min(error.errors(), key=lambda found: (found["type"] != "extra_forbidden", "_type" in found["type"]))
        raise ComposeError(f"{path}: {_explain(first)}") from None


def _keys(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(text := read_text(path), Loader=_Loader)
    except yaml.YAMLError as error:
        raise ComposeError(_not_yaml(path, error)) from None
    if not isinstance(content, dict):
        raise ComposeError(f"{path} is not a task file. Give a YAML file with `source`, `label` and `prompts`.")
    for token in yaml.scan(text):
        if isinstance(token, yaml.ScalarToken) and UNDECIDED in token.value:
            place = f"{path}, line {token.start_mark.line + 1}"
            raise ComposeError(f"{place} is not filled in. Replace {UNDECIDED}, as the comment above it says.")
    content = {key: value for key, value in content.items() if value != ""}  # a key with nothing after it
    if isinstance(content.get("source"), str):
        raise ComposeError(f"{path}: say what kind of `source` it is, as in `source: {{files: {content['source']}}}`.")
    if isinstance(content.get("source"), dict) and "lm_eval" in content["source"]:
        raise ComposeError(f"{path}: a task of lm-eval needs no file of Compose's. Name it as lm_eval:NAME.")
    if isinstance(prompts := content.get("prompts"), list):
        named = ({"name": str(i)} | p if isinstance(p, dict) else p for i, p in enumerate(prompts, start=1))
        content["prompts"] = list(named)
    if "extends" not in content:
        return content
    inherited = _inherited(path, str(content["extends"]))
    if content.get("kind") == "open" != inherited.get("kind"):  # it asks about the same rows, with no candidates
        of_kinds = {"label", *KindKeys.model_fields}
        inherited = {key: value for key, value in inherited.items() if key not in of_kinds}
    # A further condition must not bring back the rows that the other task leaves out.
    added = [key for key in ("where", "derived") if key in inherited and isinstance(content.get(key), dict)]
    return inherited | content | {key: inherited[key] | content[key] for key in added}


def _inherited(path: Path, task: str) -> dict[str, Any]:
    """Return the keys that the file at `path` takes from the built-in task that it extends."""
    built_in = built_in_tasks()
    if task not in built_in:
        raise ComposeError(f'{path}: `extends` is "{task}". Name a built-in task: {", ".join(built_in)}.')
    keys = {key: value for key, value in _keys(built_in[task]).items() if key != "name"}
    if isinstance(files := keys["source"].get("files"), dict):
        keys["source"]["files"] = {split: str(_TASKS / file) for split, file in files.items()}
    elif files:
        keys["source"]["files"] = str(_TASKS / files)
    return keys


def _not_yaml(path: Path, error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    place = f"{path}, line {mark.line + 1}" if mark else path
    problem = getattr(error, "problem", None) or first_line(error)
    fix = "Remove one" if "twice" in problem else "Indent with spaces, and put text that holds `:` or `{` in quotes"
    return f"{place} is not valid YAML: {problem}. {fix}."


def _explain(error: Any) -> str:
    where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"] if "[" not in str(part))
    if error["type"] == "extra_forbidden":
        keys = [key for entry in (TaskSpec, Source, Sets, Prompt, SpanKeys) for key in entry.model_fields]
        close = [key for key in difflib.get_close_matches(error["loc"][-1], keys) if key != error["loc"][-1]]
        return f"`{where}` is not a key of a task file. " + (f"Did you mean `{close[0]}`?" if close else "Remove it.")
    if error["type"] == "string_pattern_mismatch":
        return "a `sha256` has 64 hexadecimal digits. `sha256sum FILE` prints it."
    if error["type"] == "missing":
        return f"`{where}` is missing. Add it."
    message = error["msg"].removeprefix("Value error, ")
    return f"under `{where}`: {message}." if where else f"{message}."
