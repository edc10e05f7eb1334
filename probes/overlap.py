"""Which of one task's test items another task's probe was fitted on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from compose.activations.embeddings import own_texts
from compose.tasks.spelling import folded

ALL_FOLDS = -1

_WORD = re.compile(r"\w+|[^\w\s]")
_UNNAMED = re.compile(r"(rows|train|validation|test)/\d+")
"""Without a `group` key a group is named after a row's place, which says nothing about another file's rows."""


@dataclass(frozen=True)
class TaskItems:
    """A cache's rows, with each item's cells in the `group` columns if the task has several."""

    rows: pd.DataFrame
    group_values: Mapping[str, Sequence[str]]

    @cached_property
    def words(self) -> list[list[str]]:
        """The words and marks of each row's text, without its worked examples."""
        return [_WORD.findall(folded(text)) for text in own_texts(self.rows)]

    @property
    def template_words(self) -> set[str]:
        """The words that every text has."""
        return set(self.words[0]).intersection(*self.words)

    def marks(self, template_words: set[str]) -> Iterator[set[Sequence[str]]]:
        """Yield what each row is recognised by: its groups, and its text without the templates' words."""
        for item, group, words in zip(self.rows["item"], self.rows["group"], self.words, strict=True):
            groups = {folded(name) for name in self.group_values.get(item, [group]) if not _UNNAMED.fullmatch(name)}
            yield {*groups, tuple(word for word in words if word not in template_words)} - {()}


def met_in(source: TaskItems, target: TaskItems) -> dict[str, set[int]]:
    """Find for each of the target's test items where the source's probe met it, or its group.

    The set is empty for an item that it never met. Under cross-validation it holds the folds that tested the item's
    like, and so were not fitted on it. Otherwise it is {ALL_FOLDS}.
    """
    # Both tasks' words go, so that "Lyon is in Peru" is also recognised in "Lyon is not in Peru".
    template_words = source.template_words | target.template_words
    is_crossed, folds = "cv_fold" in source.rows, defaultdict(set)
    places = source.rows["cv_fold"] if is_crossed else [ALL_FOLDS] * len(source.rows)
    for marks, split, place in zip(source.marks(template_words), source.rows["split"], places, strict=True):
        for mark in marks if is_crossed or split != "test" else ():
            folds[mark].add(int(place))
    found: dict[str, set[int]] = {}
    for marks, item, split in zip(target.marks(template_words), target.rows["item"], target.rows["split"], strict=True):
        if split == "test":
            found.setdefault(item, set()).update(*(folds.get(mark, ()) for mark in marks))
    return found
