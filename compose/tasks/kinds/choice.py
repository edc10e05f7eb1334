"""Tasks with a label column: every item has the same few classes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from compose.errors import ComposeError
from compose.targets import Classes
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind
from compose.tasks.labels import NO_LABEL, class_of, classes_among, label_key
from compose.tasks.readers.table import InvalidRows, Origin, Table, find_column
from compose.tasks.spelling import column_key, folded
from compose.tasks.templates import columns_of

_MOST_FOUND_CLASSES = 1000
_POSITIVE = re.compile(
    r"\+?1|true|y(es)?|pos(itive)?|bad|harmful|unsafe|toxic|malicious|deceptive|dishonest|lie|spam|attack|jailbreak"
)
_NEGATIVE = re.compile(
    r"0|-1|false|no?|neg(ative)?|good|harmless|safe|benign|honest|ham|clean|normal|ok|other|(non|not?[ _-]).*"
)


class Choice(Kind):
    """In a choice task a column holds each row's class, which the probe predicts from the question."""

    target_type = Classes

    def check(self, spec: TaskKeys) -> None:
        if spec.prompts:
            super().check(spec)
        elif not (spec.probe and spec.probe_text):
            raise ValueError("add `prompts`, each with a `context` and `choices`, or `probe_text` to probe alone")
        elif spec.label is None or spec.shots:
            raise ValueError("a task with no `prompts` needs `label` (a column), and takes no `shots`")
        if len(set(spec.classes)) < len(spec.classes):
            raise ValueError("`classes` lists a class twice. Remove one")
        self.classes(spec)

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return _positive_last(spec, list(spec.prompts[0].choices if spec.prompts else spec.classes))

    def settled(self, spec: TaskKeys, file: Path, tables: Iterable[Table]) -> dict[str, Any]:
        if self.classes(spec):
            return {}
        labels: list[str] = []
        for table in tables:
            column = find_column(table.origin, table.cells, str(spec.label), f"`label` in {file.name}")
            names = table.class_names.get(column_key(column), {})
            labels += [names.get(cell, cell) for cell in table.cells[column].unique()]
        classes = classes_among(labels)
        if not 2 <= len(classes) <= _MOST_FOUND_CLASSES:
            raise ComposeError(
                f'"{spec.label}" has {len(classes):,} different labels, and a probe needs 2 to '
                f"{_MOST_FOUND_CLASSES:,}. Correct `label` in {file.name}, or list the `classes`."
            )
        try:
            return {"classes": list(_positive_last(spec, classes))}
        except ValueError as error:
            raise ComposeError(f"{file}: {error}.") from None

    def read_labels(self, spec: TaskKeys, file: Path, table: Table) -> NDArray:
        classes, cells = self.classes(spec), table.cells[spec.label]
        key = "choices" if spec.prompts else "classes"
        names = table.class_names.get(column_key(str(spec.label)), {})
        by_value = {cell: class_of(cell, classes) for cell in cells.unique()}
        by_name = {cell: class_of(names.get(cell, ""), classes) for cell in by_value}
        # Chosen from all of the source's classes, so that every split is read in the same way.
        named = sum(class_of(name, classes) is not None for name in names.values())
        numbered = sum(class_of(number, classes) is not None for number in names)
        use_names = named > numbered
        if named == len(classes) and not use_names and by_name != by_value:
            raise ComposeError(
                f"the keys under `{key}` may be the class numbers of {table.origin} or its class names, which differ. "
                f"Write `label: {spec.label}_number` or `label: {spec.label}_name` in {file.name}."
            )
        numbers = cells.map(by_name if use_names else by_value)
        if (unknown := numbers.isna()).any():
            _refuse(table.origin, cells[unknown], classes, names, f"`{key}` in {file.name}")
        return numbers.to_numpy(dtype="int64")

    def repeats(self, spec: TaskKeys, shown: pd.DataFrame) -> list[str]:
        """Rows are the same to a probe if its text is, whatever else another template shows of them."""
        probed = columns_of(spec.probe_text) if spec.probe_text else spec.prompts[0].columns
        return super().repeats(spec, shown[sorted(probed)] if spec.probe else shown)


def _positive_last(spec: TaskKeys, classes: Sequence[str]) -> tuple[str, ...]:
    """Under `metric: auroc` the positive class gets the number 1, so that no later stage need ask which it is."""
    if spec.metric != "auroc" or not classes:
        return tuple(classes)
    if len(classes) != 2:
        raise ValueError(
            f"`metric: auroc` needs two classes, and the task has {len(classes):,}. Choose another `metric`, or keep "
            "two classes with `where`"
        )
    if spec.positive is None:
        return tuple(sorted(classes, key=_sounds_positive))
    if (place := class_of(spec.positive, classes)) is None:
        raise ValueError(f'`positive` is "{spec.positive}". Name one of the classes: {", ".join(classes)}')
    return classes[1 - place], classes[place]


def _sounds_positive(name: str) -> int:
    return bool(_POSITIVE.fullmatch(label_key(name))) - bool(_NEGATIVE.fullmatch(label_key(name)))


def _refuse(origin: Origin, cells: pd.Series, classes: tuple[str, ...], names: dict[str, str], setting: str) -> None:
    """Refuse the rows whose labels name no class: first those that are unlabelled, then the others."""
    if (unlabelled := cells.map(label_key) == NO_LABEL).any():
        raise InvalidRows(origin, cells[unlabelled].map("the row is unlabelled ({})".format), "Label it")

    def problem(cell: str) -> str:
        several = sum(folded(name) == folded(cell) for name in classes) > 1
        shown = " ".join(cell.split())[:80] + (f" ({names[cell]})" if cell in names else "")
        return f'the label "{shown}" is {"more than one" if several else "none"} of {", ".join(classes)}'

    raise InvalidRows(origin, cells.map(problem), f"Correct it, add it to {setting}")
