"""The exact texts that a model is given. One entry of a task file serves every stage."""

import re
from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.conversations import split_question
from compose.errors import ComposeError
from compose.targets import Classes
from compose.tasks.entries import Prompt
from compose.tasks.items import asked_items
from compose.tasks.kinds.kind import Scored
from compose.tasks.spelling import has_equal
from compose.tasks.task import Task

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
    rows = task.target.questions(task.items[task.items["split"] == split])
    contexts, candidates, scored = [], [], []
    for item in asked_items(task, prompt, rows):
        if not item.scored and has_equal(item.options):
            raise ComposeError(f"{task.where(item.name)} has two equal candidates in prompt {prompt.name}. Change one.")
        contexts.append(item.text)
        candidates.append(list(item.options))
        scored.append(list(item.scored))
    return Questions(prompt.name, rows.reset_index(drop=True), contexts, candidates, scored if any(scored) else None)


def why_not_lettered(task: Task) -> str | None:
    """Say why a task's items cannot be asked with lettered options, or return None if they can."""
    if task.spec.is_verbatim and task.items["right_text"].str.fullmatch(r"\W*[A-Z]\W*").mean() > 0.5:
        return "its options are letters already"
    if task.spec.is_verbatim and _favours_a_place(task.items):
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
    options_first = isinstance(task.target, Classes) and not prompt.choice_columns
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
