"""Similarity tasks: is one word closer in meaning to an anchor than another is?"""

from compose.targets import NearerWord
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind, Row


class Similarity(Kind):
    """In a similarity task a row is three words, which are asked in both orders and go to the cosine test."""

    target_type = NearerWord
    template_names = frozenset(["anchor", "first", "second"])
    column_keys = ("anchor", "near", "far")

    def check(self, spec: TaskKeys) -> None:
        if not (spec.anchor and spec.near and spec.far):
            raise ValueError("a similarity task names three columns: `anchor`, `near` and `far`")
        if spec.prompts and set(spec.prompts[0].choices) != set(self.classes(spec)):
            raise ValueError("the `choices` of a similarity task are `first` and `second`")
        if spec.label or spec.answer or spec.sets or spec.probe_text:
            raise ValueError("a similarity task takes no `label`, `answer`, `sets` or `probe_text`")

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return ("first", "second")

    def shown(self, spec: TaskKeys, row: Row, label: int) -> Row:
        anchor, near, far = (row[str(column)] for column in (spec.anchor, spec.near, spec.far))
        first, second = (far, near) if label else (near, far)
        return row | {"anchor": anchor, "first": first, "second": second}
