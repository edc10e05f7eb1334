"""A task's rows as a model gets them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from compose.conditions import Spans
from compose.conversations import Turn, in_sequence, split_question, written
from compose.errors import ComposeError, notice
from compose.targets import RightCandidate, WrittenAnswer
from compose.tasks import harness
from compose.tasks.checks import notes_on
from compose.tasks.entries import Prompt
from compose.tasks.kinds.kind import Row, Scored
from compose.tasks.spans import SPANS, parsed_spans
from compose.tasks.task import Limit, Task, load_task
from compose.tasks.templates import columns_of, fill

PROBE_TEXT = "probe_text"


@dataclass(frozen=True)
class Item:
    """One row of a task in one template."""

    name: str
    group: str
    classes: tuple[str, ...] = field(repr=False)
    target: int | float | tuple[str, ...]
    """Its place among the `classes` and `options`, or else a quantity or the accepted texts."""
    text: str
    """A text or a conversation."""
    own_start: int = 0
    """Where the item itself begins in `text`, after any worked examples."""
    options: Sequence[str] = ()
    """What may continue `text`, in the order of the classes. A study gives a written answer its first accepted text."""
    spans: Spans = ()
    """The ranges of characters in `text` that a probe reads, if the task names some."""
    scored: Sequence[Scored] = field(default=(), repr=False)
    """How lm-eval scores each option, if it wrote them."""

    @property
    def texts(self) -> list[str]:
        """Return `text` with each option that the model chooses among, or alone if there are none."""
        is_written = isinstance(self.target, tuple)
        return [self.text + option for option in self.options if not is_written] or [self.text]


def load_items(
    task: str | Path,
    split: str = "test",
    prompt: str | None = None,
    *,
    fold: int = 1,
    limit: Limit = None,
    seed: int = 0,
) -> list[Item]:
    """Load a split of a task as a study would, in the named template or else the first, or as `probe_text`."""
    if str(task).startswith(harness.PREFIX):  # its options may be contexts, of which only the end is scored
        raise ComposeError(f"lm-eval scores {task} in its own way. Run it in a study, or through lm-eval's adapter.")
    loaded = load_task(str(task), fold=fold, limit=limit, seed=seed)
    if not len(rows := loaded.items[loaded.items["split"] == split]):
        why = " is cross-validated, and" * ("cv_fold" in loaded.items)
        raise ComposeError(f'{loaded.name}{why} has no split "{split}". Choose {_among(loaded.items["split"])}.')
    prompts = {one.name: one for one in loaded.spec.prompts}
    if not (names := [*prompts, *[PROBE_TEXT] * loaded.probes_labels]):
        raise ComposeError(f"{loaded.name} has no template. Add `prompts` to its file.")
    if (name := names[0] if prompt is None else str(prompt)) not in names:
        raise ComposeError(f'{loaded.name} has no template "{name}". Choose {_among(names)}.')
    for note in notes_on(loaded):
        notice(f"{loaded.name}: {note.text}")
    if name not in prompts:
        return list(probed_items(replace(loaded, items=rows)))
    items = asked_items(loaded, prompts[name], loaded.target.questions(rows))
    return [replace(item, options=()) if isinstance(loaded.target, WrittenAnswer) else item for item in items]


def _among(names: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(names))


def asked_items(task: Task, prompt: Prompt, rows: pd.DataFrame) -> Iterator[Item]:
    """Render some of the `questions` of a task's target in a prompt template."""
    kind, examples = task.kind, _Examples(task, prompt)
    for item, label, row in _unrendered(task, rows):
        options = kind.candidates(task.spec, prompt, row, label)
        yield item(*examples.with_question(row), options, scored=kind.scored(row, label))


def probed_items(task: Task) -> Iterator[Item]:
    """Render every item as a probe reads it. It has options only if the probe is to rate those."""
    spec, kind, rates = task.spec, task.kind, isinstance(task.target, RightCandidate)
    prompt = spec.prompts[0] if spec.prompts else Prompt(context="", option=" {{ option }}")
    examples = _Examples(task, prompt) if spec.probe_text is None else None
    for item, label, row in _unrendered(task, task.items):
        text, start = examples.with_question(row) if examples else (fill(str(spec.probe_text), row), 0)
        options = kind.candidates(spec, prompt, row, label) if rates else ()
        # Stripped, so that the probed token is the one from which the answer is predicted.
        yield item(text if rates else text.rstrip(), start, options, parsed_spans([row[SPANS]])[0] if spec.span else ())


def _unrendered(task: Task, rows: pd.DataFrame) -> Iterator[tuple[Callable[..., Item], int, Row]]:
    """Yield what makes each row's item once it is given the text; its label; and what the templates see of it."""
    kind, columns = task.kind, (rows[name].tolist() for name in ("item", "group", "label"))
    for name, group, label, row in zip(*columns, task.rows(rows.index), strict=True):
        target = tuple(kind.accepted(row)) or label
        yield partial(Item, name, group, task.classes, target), label, kind.shown(task.spec, row, label)


class _Examples:
    """The worked examples of a prompt template are the same for every item, but never include the item itself."""

    def __init__(self, task: Task, prompt: Prompt) -> None:
        self._task, self._prompt = task, prompt
        rows = [(task.kind.shown(task.spec, row, label), label) for row, label in task.examples]
        self._worked = [(self._question(row), self._answered(row, label)) for row, label in rows]
        self._separator = "\n\n" if any("\n" in text for _, text in self._worked) else "\n"

    def with_question(self, row: Row) -> tuple[str, int]:
        """Return the worked examples and then the question about `row`, and where that starts."""
        spec, question = self._task.spec, fill(self._prompt.context, row)
        if spec.messages and spec.shots:
            history, question = split_question(question)
            return in_sequence([*self._chosen(row), history]) + question, 0
        before = self._task.kind.preamble(row) + "".join(text + self._separator for text in self._chosen(row))
        # A space belongs to the word after it, so the model must be left to write it.
        text, is_trimmed = before + question, spec.target_type is WrittenAnswer and not spec.is_verbatim
        return text.rstrip(" ") if is_trimmed else text, len(before)

    def _chosen(self, row: Row) -> list[str]:
        shots = self._task.spec.shots
        if not shots:
            return []
        asked = self._question(row)
        chosen = [text for question, text in self._worked if question != asked][:shots]
        if len(chosen) < shots:
            raise ComposeError(f"{self._task.name} has too few training rows for {shots} examples. Lower `shots`.")
        return chosen

    def _question(self, row: Row) -> tuple[str, frozenset[str]]:
        # Where the context uses a column, a row is the same question whatever its wrong candidates are.
        context = self._prompt.context
        candidates = () if columns_of(context) else self._candidates(row, 0)
        return fill(context, row), frozenset(candidates)

    def _answered(self, row: Row, label: int) -> str:
        prompt, candidates = self._prompt, self._candidates(row, label)
        answer = candidates[label % len(candidates)]  # a row may have fewer
        history, question = split_question(fill(prompt.context, row))
        if history:
            return history + written([Turn("user", question.rstrip()), Turn("assistant", answer.strip())])
        return fill(prompt.example or prompt.context, row) + answer

    def _candidates(self, row: Row, label: int) -> list[str]:
        return self._task.kind.candidates(self._task.spec, self._prompt, row, label)
