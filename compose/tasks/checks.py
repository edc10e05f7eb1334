"""What is allowed in a task, but would make its scores mislead."""

import re
from collections.abc import Iterator
from itertools import chain

import pandas as pd

from compose.conditions import Pooling
from compose.errors import ComposeError, Note
from compose.targets import Classes, Quantity, WrittenAnswer
from compose.tasks.matching import contains
from compose.tasks.readers.table import find_column
from compose.tasks.spans import SPANS
from compose.tasks.spelling import column_key
from compose.tasks.splits import count_folds, rows_in
from compose.tasks.task import Task
from compose.tasks.templates import fill

_HIDDEN = "[\x00-\x08\x0b-\x1f\xa0\xad\u200b\u202f\ufeff\ufffd]"
_NEARLY_ALL = 0.9
_UNEDITED = (
    r"Answer with (No or Yes|False or True|[-\d, ]+ or \d+)\.(\n.+: \{\{ \w+ \}\})+"
    r"\n(?i:label|gold label|gold|class|target|answer|y):"
)


def notes_on(task: Task, pooling: Pooling = Pooling()) -> list[Note]:
    """Return all that a reader of the task's scores must know about its data."""
    checks = {
        "repeated_rows": _repeats(task, pooling),
        "conflicting_labels": _conflicts(task, pooling),
        "shared_groups": _shared_groups(task),
        "label_in_prompt": _label_in_prompt(task),
        "no_question": _no_question(task),
        "one_right_answer": _one_text(task),
        "outlier": _outlier(task),
        "missing_class": chain(_small_classes(task), _missing_classes(task)),
        "hidden_characters": _hidden_characters(task),
        "no_space": _missing_spaces(task),
        "answer_in_question": _answers_in_questions(task),
    }
    return [*task.notes, *(Note(flag, text[0].upper() + text[1:]) for flag, texts in checks.items() for text in texts)]


def check_classes(task: Task) -> None:
    """Refuse a task in which a class is too small to be among the training items of every probe."""
    for problem in _small_classes(task):
        raise ComposeError(problem)


def _small_classes(task: Task) -> Iterator[str]:
    if not (isinstance(task.target, Classes) and task.spec.trains_probe):
        return
    items = task.items
    trained = [set(items["label"].iloc[rows_in(items, "train", fold)]) for fold in range(count_folds(items))]
    for number in sorted(set(range(len(task.classes))) - set.intersection(*trained)):
        members = items[items["label"] == number]
        yield (
            f'the class "{task.classes[number]}" of {task.name} is too small to split (items: {len(members):,}, '
            f"groups: {members['group'].nunique():,}), so a probe would have no training item of it. Add rows, raise "
            f"any limit, or remove it from `{'choices' if task.spec.prompts else 'classes'}` and set "
            "`skip_invalid: true`."
        )


def _numbered(task: Task, pooling: Pooling, keys: list[pd.Series]) -> pd.Series:
    """Number the items, with one number for those that agree in the `keys` and have the same word or span pooled."""
    keys = [*keys, task.cells[SPANS]] if task.spec.span else keys
    if pooling.column and task.spec.trains_probe:
        keys = [*keys, task.cells[find_column(task.name, task.cells, pooling.column, "the name of the word's column")]]
    return task.items.groupby(keys, sort=False).ngroup()


def _questions(task: Task) -> pd.Series:
    return pd.Series(task.kind.repeats(task.spec, task.cells[sorted(task.spec.shown_columns)]), task.items.index)


def _counted(task: Task, text: pd.Series, among: pd.Series) -> str:
    second = among.idxmax()
    first = (text == text[second]).idxmax()
    return f"{among.sum():,} ({task.where(task.items['item'][second])} repeats {task.where(task.items['item'][first])})"


def _repeats(task: Task, pooling: Pooling) -> Iterator[str]:
    text = _numbered(task, pooling, [_questions(task)])
    if (repeats := text.duplicated()).any():
        yield f"rows that repeat an earlier one, on the same side of every split: {_counted(task, text, repeats)}."


def _conflicts(task: Task, pooling: Pooling) -> Iterator[str]:
    if isinstance(task.target, WrittenAnswer):
        labels = pd.Series([min(task.kind.accepted(row)) for row in task.rows(task.items.index)])
        text, what = _questions(task), "questions with other accepted texts"
        advice = "Each row is marked by its own. If all are right, list them in one row."
    elif isinstance(task.target, Classes):  # as they are written, since letter case may be what decides the label
        text = _numbered(task, pooling, [task.cells[name] for name in sorted(task.spec.shown_columns)])
        labels, what, advice = task.items["label"], "rows with another label", "No model can get both right."
    else:
        return
    if (torn := labels != labels.groupby(text).transform("first")).any():
        yield f"repeated {what}: {_counted(task, text, torn)}. {advice}"


def _shared_groups(task: Task) -> Iterator[str]:
    if not (task.spec.group and task.spec.trains_probe):
        return
    items = task.items
    train, test = (set(items["group"][items["split"] == split]) for split in ("train", "test"))
    if shared := sorted(train & test):
        yield (
            f'train and test share {len(shared):,} of the {len(test):,} test values of "{task.spec.group_columns[0]}" '
            f"({', '.join(shared[:3])}). A probe can score by remembering them, so compare it with the baselines."
        )


def _hidden_characters(task: Task) -> Iterator[str]:
    for column in sorted(task.spec.shown_columns):
        if (odd := task.cells[column].str.contains(_HIDDEN)).any():
            code = ord(re.findall(_HIDDEN, task.cells[column][odd.idxmax()])[0])
            yield (
                f'rows with an unusual space or an invisible character in "{column}": {odd.sum():,} (U+{code:04X} in '
                f"{task.where(task.items['item'][odd.idxmax()])}). The model reads it, so remove it unless it is meant."
            )


def _missing_classes(task: Task) -> Iterator[str]:
    if not isinstance(task.target, Classes):
        return
    for split, labels in task.items.groupby("split", sort=False)["label"]:
        present = set(labels)
        if missing := [name for number, name in enumerate(task.classes) if number not in present]:
            yield f'no {split} item has the label "{missing[0]}". Add some, or remove it from `choices`.'


def _outlier(task: Task) -> Iterator[str]:
    test = task.items[task.items["split"] == "test"]
    squares = (test["label"] - test["label"].mean()) ** 2
    if isinstance(task.target, Quantity) and len(test) >= 20 and squares.max() > squares.sum() / 2:
        yield (
            f"one number, in {task.where(test['item'][squares.idxmax()])}, holds most of the test items' variance, "
            "and so decides R². Check it, or probe the numbers' logarithms."
        )


def _one_text(task: Task) -> Iterator[str]:
    if "right_text" not in task.items:
        return
    texts = task.items.loc[task.items["split"] == "test", "right_text"]
    counts = texts.value_counts()
    if counts.iloc[0] >= max(2, _NEARLY_ALL * len(texts)):
        yield (
            f'the right answer is "{counts.index[0][:80]}" in {counts.iloc[0]:,} of the {len(texts):,} test items, so '
            "a model that always says so is right without reading them. Let the right answer vary."
        )


def _answers_in_questions(task: Task) -> Iterator[str]:
    if not isinstance(task.target, WrittenAnswer):
        return
    context, rows = task.spec.prompts[0].context, task.rows(task.items.index)
    if (holds := pd.Series([contains(fill(context, row), task.kind.accepted(row)) for row in rows])).any():
        yield (
            f"rows whose question holds an accepted text: {holds.sum():,} "
            f"({task.where(task.items['item'][holds.idxmax()])}). An answer that picks words from it may be right."
        )


def _label_in_prompt(task: Task) -> Iterator[str]:
    spec = task.spec
    for label in [spec.label] if spec.label else spec.correct_columns:
        if column_key(label) in map(column_key, spec.shown_columns):
            yield f'a prompt uses the label column "{label}", which may give the answer away.'


def _no_question(task: Task) -> Iterator[str]:
    """Find the prompt that `new` writes for labels that do not say what they mean, if it has been left as it is."""
    for prompt in task.spec.prompts:
        if re.fullmatch(_UNEDITED, prompt.context) and "?" not in fill(prompt.context, next(task.rows(pd.Index([0])))):
            yield (
                f"prompt {prompt.name} asks no question, so the model can only guess, and a gap between its answers "
                "and the probe would mean nothing. Write the question in `context`."
            )


def _missing_spaces(task: Task) -> Iterator[str]:
    spec = task.spec
    row = task.kind.shown(spec, next(task.rows(task.items.index[:1])), 0)
    for prompt in () if spec.messages else spec.prompts:
        end, start = fill(prompt.context, row)[-1:], task.kind.candidates(spec, prompt, row, 0)[0][:1]
        if re.fullmatch(r"[A-Za-z:?.,][A-Za-z0-9]", end + start):
            yield f'prompt {prompt.name} has no space before its choices. If it needs one, write them as " Yes".'
