"""Tasks whose candidates come from the row, such as minimal pairs. One key under `choices` is always right."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.tasks.entries import Prompt
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind, Logits, Row

_UNASKED = Prompt(context="", option=" {{ option }}")
"""This makes the candidates of a task that is only probed."""


class Candidates(Kind):
    """In a candidates task a class is a place among the row's candidates. The probe rates each, and picks the best."""

    name = "candidates"
    baselines = ("surface", "lexical", "lexical_whole_text", "candidates_only")

    def check(self, spec: TaskKeys) -> None:
        super().check(spec)
        if spec.answer not in spec.prompts[0].choices:
            raise ValueError(f"`answer` must be a key under `choices`: {', '.join(spec.prompts[0].choices)}")

    def classes(self, spec: TaskKeys) -> tuple[str, ...]:
        return tuple(f"option {place + 1}" for place in range(len(spec.prompts[0].choices)))

    def labelled(self, items: pd.DataFrame, cells: pd.DataFrame, classes: int, seed: int) -> pd.DataFrame:
        return items.assign(label=np.random.default_rng(seed).permutation(len(items)) % classes)  # each equally often

    def right_texts(self, spec: TaskKeys, items: pd.DataFrame, cells: pd.DataFrame) -> list[str] | None:
        is_test = (items["split"] == "test").to_numpy()
        for prompt in spec.prompts:
            rows = cells[sorted(prompt.choice_columns)].to_dict("records") or [{}] * len(cells)
            tested = (self.candidates(spec, prompt, row, 0) for row in compress(rows, is_test))
            offers = Counter(text for texts in tested for text in set(map(str.strip, texts)))
            # A text that is offered more seldom is never a commoner answer than the commonest place.
            if max(offers.values()) > max(1, is_test.sum() / len(prompt.choices)):
                return [self.candidates(spec, prompt, row, 0)[0].strip() for row in rows]
        return None

    def choice_keys(self, spec: TaskKeys, label: int) -> list[str]:
        wrong = [key for key in spec.prompts[0].choices if key != spec.answer]
        return [*wrong[:label], str(spec.answer), *wrong[label:]]

    def probed(self, spec: TaskKeys, items: pd.DataFrame, rows: Iterable[Row], contexts: Iterable[str]) -> pd.DataFrame:
        prompt = spec.prompts[0] if spec.prompts else _UNASKED
        candidates = (self.candidates(spec, prompt, *given) for given in zip(rows, items["label"], strict=True))
        pairs = list(zip(contexts, candidates, strict=True))
        texts = [(context + candidate).rstrip() for context, options in pairs for candidate in options]
        counts = [len(options) for _, options in pairs]
        starts = np.repeat([len(context) for context, _ in pairs], counts)
        places = np.concatenate([np.arange(count) for count in counts])
        repeated = items.loc[items.index.repeat(counts)].reset_index(drop=True)
        return repeated.assign(candidate=places, candidate_start=starts, text=texts)

    def words(self, rows: pd.DataFrame, named: list[list[str]], texts: list[str]) -> list[list[str]]:
        # Named words are the same for all of an item's candidates. They come repeated equally often for every item.
        item, distinct = pd.factorize(rows["item"])
        return [*([column[at * (len(column) // len(distinct))] for at in item] for column in named), texts]

    def rows_each(self, classes: int) -> int:
        return classes

    def outputs(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        return ("wrong candidate", "right candidate")

    def targets(self, labels: NDArray, classes: int) -> NDArray:
        return (labels[:, None] == np.arange(classes)).ravel()

    def by_item(self, logits: Logits, classes: int) -> Logits:
        return (logits[:, 1] - logits[:, 0]).reshape(-1, classes)

    def control_labels(self, labels: NDArray, drawn: NDArray, classes: int) -> NDArray:
        return (labels + drawn) % classes  # a text does not show its place, so the draw moves the right one
