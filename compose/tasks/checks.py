"""What is allowed in a task, but would make its scores mislead."""

import re
from collections.abc import Iterator

import pandas as pd

from compose.errors import ComposeError
from compose.tasks.items import Task
from compose.tasks.matching import contains
from compose.tasks.readers.table import column_key
from compose.tasks.sources import WHOLE, find_split_column
from compose.tasks.templates import fill

_HIDDEN = "[\x00-\x08\x0b-\x1f\xa0\xad\u200b\u202f\ufeff\ufffd]"
_NEARLY_ALL = 0.9
_UNEDITED = (
    r"Answer with (No or Yes|False or True|[-\d, ]+ or \d+)\.(\n.+: \{\{ \w+ \}\})+"
    r"\n(?i:label|gold label|gold|class|target|answer|y):"
)


def cautions(task: Task) -> list[str]:
    """Return a warning for each thing in the task that may make its scores mislead."""
    return [
        *_duplicates(task),
        *grave_cautions(task),
        *_small_classes(task),
        *_missing_classes(task),
        *_hidden_characters(task),
        *_missing_spaces(task),
        *_accepted_texts(task),
    ]


def grave_cautions(task: Task) -> list[str]:
    """Return the warnings that a study repeats: the answer may leak, or the model gets other text than was meant."""
    checks = (_leaked_rows, _shared_groups, _unused_split, _templates, _no_question, _one_text, task.kind.cautions)
    return [caution for check in checks for caution in check(task)]


def check_classes(task: Task) -> None:
    """Refuse a task in which a class is too small to be among the training items of every probe."""
    for problem in _small_classes(task):
        raise ComposeError(problem)


def _small_classes(task: Task) -> Iterator[str]:
    if not (task.kind.has_fixed_classes and task.spec.trains_probe):
        return
    items = task.items
    if "cv_fold" in items:  # one fold is tested, and the next one tunes the probe
        count = items["cv_fold"].max() + 1
        trained = [set(items["label"][(items["cv_fold"] - fold) % count > 1]) for fold in range(count)]
    else:
        trained = [set(items["label"][items["split"] == "train"])]
    for number in sorted(set(range(len(task.classes))) - set.intersection(*trained)):
        members = items[items["label"] == number]
        yield (
            f'the class "{task.classes[number]}" of {task.name} is too small to split (items: {len(members):,}, '
            f"groups: {members['group'].nunique():,}), so a probe would have no training item of it. Add rows, raise "
            f"any limit, or remove it from `{'choices' if task.spec.prompts else 'classes'}` and set "
            "`skip_invalid: true`."
        )


def _texts(task: Task) -> pd.Series:
    """Number the items, with one number for those that the model cannot tell apart."""
    return task.cells.groupby(sorted(task.spec.shown_columns), sort=False).ngroup()


def _example(task: Task, text: pd.Series, among: pd.Series) -> str:
    second = (among & text.duplicated()).idxmax()
    first = (text == text[second]).idxmax()
    return f"{task.where(task.items['item'][second])} repeats {task.where(task.items['item'][first])}"


def _duplicates(task: Task) -> Iterator[str]:
    labels, text = task.items["label"], _texts(task)
    if (repeats := text.duplicated()).any():
        yield f"rows that repeat an earlier one: {repeats.sum():,} ({_example(task, text, repeats)})."
    if task.kind.has_fixed_classes and (torn := labels != labels.groupby(text).transform("first")).any():
        yield (
            f"repeated rows with another label: {torn.sum():,} ({_example(task, text, torn)}). "
            "No model can get both right."
        )


def _leaked_rows(task: Task) -> Iterator[str]:
    items, text = task.items, _texts(task)
    side = items["cv_fold"] if "cv_fold" in items else items["split"]
    leaked = (side != side.groupby(text).transform("first")) & (items["split"] == "test")
    if task.spec.trains_probe and leaked.any():
        yield (
            f"test rows that the probe also meets in training or validation: {leaked.sum():,} "
            f"({_example(task, text, leaked)}). Remove them, as they flatter the probe."
        )


def _unused_split(task: Task) -> Iterator[str]:
    if (
        WHOLE in task.origins
        and not task.spec.hold_out
        and not task.spec.source.generator
        and (column := find_split_column(task.cells))
    ):
        yield f'"{column}" seems to name splits, and is ignored. To use it, add `split_column: {column}` to `source`.'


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
    if not task.kind.has_fixed_classes:
        return
    for split, labels in task.items.groupby("split", sort=False)["label"]:
        present = set(labels)
        if missing := [name for number, name in enumerate(task.classes) if number not in present]:
            yield f'no {split} item has the label "{missing[0]}". Add some, or remove it from `choices`.'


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


def _accepted_texts(task: Task) -> Iterator[str]:
    if not task.kind.writes_answers:
        return
    spec, rows = task.spec, list(task.rows(task.items.index))
    accepted = pd.Series([task.kind.accepted(row) for row in rows])
    asked, first = pd.Series(task.kind.repeats(spec, task.cells)), accepted.map(min)
    found = {
        "rows whose question holds an accepted text": (
            pd.Series(map(contains, (fill(spec.prompts[0].context, row) for row in rows), accepted)),
            "An answer that only repeats the question is marked wrong, but one that picks words from it may be right.",
        ),
        "repeated questions with other accepted texts": (
            first != first.groupby(asked).transform("first"),
            "Each row is marked by its own. If all are right, list them in one row.",
        ),
        "rows with an accepted text that seems to list several": (
            accepted.map(lambda texts: any(re.search(r"\w ?[;|] ?\w", text) for text in texts)),
            'It counts as one text. Write a list, as in ["red", "green"], or use several columns.',
        ),
    }
    for what, (which, advice) in found.items():
        if which.any():
            yield f"{what}: {which.sum():,} ({task.where(task.items['item'][which.idxmax()])}). {advice}"


def _templates(task: Task) -> Iterator[str]:
    spec = task.spec
    for label in [spec.label] if spec.label else spec.correct_columns:
        if column_key(label) in map(column_key, spec.shown_columns):
            yield f'a prompt uses the label column "{label}", which may give the answer away.'
    named = {
        f"prompt {p.name}": [p.context, p.example or "", p.option or "", *p.choices.values()] for p in spec.prompts
    }
    for what, templates in (named | {"`probe_text`": [spec.probe_text or ""]}).items():
        plain = re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}", " ", " ".join(templates))
        if "\\n" in plain:
            yield f"{what} shows the model a backslash and an n. For a line break, put the text in double quotes."
        for name in re.findall(r"\{([^{}]+)\}", plain):
            if column_key(name) in map(column_key, task.cells):
                yield f"{what} shows the model {{{name}}} as it is. For the cell, write {{{{ {column_key(name)} }}}}."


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
    for prompt in spec.prompts:
        end, start = fill(prompt.context, row)[-1:], task.kind.candidates(spec, prompt, row, 0)[0][:1]
        if re.fullmatch(r"[A-Za-z:?.,][A-Za-z0-9]", end + start):
            yield f'prompt {prompt.name} has no space before its choices. If it needs one, write them as " Yes".'
