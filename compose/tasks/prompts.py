"""The exact texts that a model is given. One entry of a task file serves every stage."""

import re
from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.conversations import Turn, in_sequence, split_question, written
from compose.errors import ComposeError
from compose.tasks.entries import Prompt
from compose.tasks.items import Task
from compose.tasks.kinds.kind import Row, Scored
from compose.tasks.templates import columns_of, fill

_CUE = re.compile(r"\n(\S+[:\uff1a])\s*$")  # a last line such as "Answer:"


@dataclass(frozen=True)
class Questions:
    """Questions are items rendered in one prompt template, with their candidates in the order of the classes."""

    prompt: str
    items: pd.DataFrame
    contexts: list[str]
    candidates: list[list[str]]
    scored: list[list[Scored]] | None = None
    """How each candidate is scored, if lm-eval wrote them."""

    def __getitem__(self, index: list[int]) -> "Questions":
        contexts, candidates = [self.contexts[i] for i in index], [self.candidates[i] for i in index]
        scored = self.scored and [self.scored[i] for i in index]
        return Questions(self.prompt, self.items.iloc[index], contexts, candidates, scored)


def questions(task: Task, prompt: Prompt, split: str = "test") -> Questions:
    """Render the items of a split, to be scored by log-probability."""
    items = task.kind.questions(task.items[task.items["split"] == split])
    examples = Examples(task, prompt)
    contexts, candidates, scored = [], [], []
    for item, label, cells in zip(items["item"], items["label"], task.rows(items.index), strict=True):
        row = task.kind.shown(task.spec, cells, label)
        contexts.append(examples.context(row))
        candidates.append(candidates_of(task, prompt, row, label))
        if task.kind.is_verbatim:
            scored.append(task.kind.scored(row, label))
        elif len({candidate.strip() for candidate in candidates[-1]}) < len(candidates[-1]):
            raise ComposeError(f"{task.where(item)} has two equal candidates in prompt {prompt.name}. Change one.")
    return Questions(prompt.name, items.reset_index(drop=True), contexts, candidates, scored if any(scored) else None)


def why_not_lettered(task: Task) -> str | None:
    """Say why a task's items cannot be asked with lettered options, or return None if they can."""
    if task.kind.is_verbatim and task.items["right_text"].str.fullmatch(r"\W*[A-Z]\W*").mean() > 0.5:
        return "its options are letters already"
    if task.kind.is_verbatim and _favours_a_place(task.items):
        return "its right answers favour one place, so a habit of giving one letter would pass for knowledge"
    most = int(task.items["n_options"].max()) if "n_options" in task.items else len(task.classes)
    return f"an item has {most:,} options, and there are only 26 letters" if most > len(ascii_uppercase) else None


def _favours_a_place(items: pd.DataFrame) -> bool:
    """Whether some place is right much more often than an even spread and its sampling error would make it."""
    even = (1 / items["n_options"]).mean()
    return items["label"].value_counts(normalize=True).max() > even + 0.05 + 1.5 / len(items) ** 0.5


def multiple_choice(task: Task, prompt: Prompt, reverse: bool = False, split: str = "test") -> Questions:
    """Render the items of a split with lettered options, to be answered by generating.

    The candidates are the options in the order of the classes, even where `reverse` lists them backwards.
    """
    if reason := why_not_lettered(task):
        raise ComposeError(f"{task.name} cannot be asked as multiple choice, because {reason}. Use log-probability.")
    asked = questions(task, prompt, split)
    options = [[" ".join(candidate.split()) for candidate in candidates] for candidates in asked.candidates]
    # Options that never change go before the item, where the engine computes them once.
    options_first = task.kind.has_fixed_classes and not prompt.choice_columns
    request = "Choose one of these options." if prompt.is_whole_turn else "Which option completes the text?"
    if is_bare := not prompt.context.strip():  # whole sentences, which complete nothing
        request = "Which of these is correct?"
    contexts = []
    for whole, listed, is_turned in zip(asked.contexts, options, turned_rows(asked.items, reverse), strict=True):
        history, context = split_question(whole)
        lettered = zip(ascii_uppercase, listed[::-1] if is_turned else listed, strict=False)
        lines = [request, *(f"{letter}. {option}" for letter, option in lettered)]
        body, cue = (context[: m.start()], m[1]) if (m := _CUE.search(context)) else (context.rstrip(), "Answer:")
        body += "" if prompt.is_whole_turn or is_bare else " ..."
        text = "\n".join([*lines, "", body, cue] if options_first else [body, *lines, cue])
        contexts.append(history + (text if body else text.lstrip()))
    return replace(asked, contexts=contexts, candidates=options, scored=None)


def turned_rows(items: pd.DataFrame, reverse: bool) -> NDArray[np.bool_]:
    """Say for each item whether its options are listed backwards. Those that point at one another never are."""
    return np.full(len(items), reverse) & ~np.asarray(items.get("keeps_order", False), dtype=bool)


class Examples:
    """The worked examples of a prompt template are the same for every item, but never include the item itself."""

    def __init__(self, task: Task, prompt: Prompt) -> None:
        self._task, self._prompt = task, prompt
        rows = [(task.kind.shown(task.spec, row, label), label) for row, label in task.examples]
        self._worked = [(self._question(row), self._answered(row, label)) for row, label in rows]
        self._separator = "\n\n" if any("\n" in text for _, text in self._worked) else "\n"

    def context(self, row: Row) -> str:
        """Return the whole prompt for `row`: the worked examples, and then its own question."""
        if self._task.spec.messages and self._task.spec.shots:
            history, question = split_question(fill(self._prompt.context, row))
            return in_sequence([*self._chosen(row), history]) + question
        text = self.before(row) + fill(self._prompt.context, row)
        # A space belongs to the word after it, so the model must be left to write it.
        return text.rstrip(" ") if self._task.kind.writes_answers and not self._task.kind.is_verbatim else text

    def before(self, row: Row) -> str:
        """Return the worked examples that precede the question about `row`."""
        return self._task.kind.preamble(row) + "".join(text + self._separator for text in self._chosen(row))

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
        candidates = () if columns_of(context) else candidates_of(self._task, self._prompt, row, 0)
        return fill(context, row), frozenset(candidates)

    def _answered(self, row: Row, label: int) -> str:
        prompt, candidates = self._prompt, candidates_of(self._task, self._prompt, row, label)
        answer = candidates[label % len(candidates)]  # a row may have fewer
        history, question = split_question(fill(prompt.context, row))
        if history:
            return history + written([Turn("user", question.rstrip()), Turn("assistant", answer.strip())])
        return fill(prompt.example or prompt.context, row) + answer


def candidates_of(task: Task, prompt: Prompt, row: Row, label: int) -> list[str]:
    """Render one row's candidates, in the order of the classes."""
    return task.kind.candidates(task.spec, prompt, row, label)
