"""Tasks whose candidates come from the row, such as minimal pairs. One key under `choices` is always right."""

from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd

from compose.targets import RightCandidate
from compose.tasks.keys import TaskKeys
from compose.tasks.kinds.kind import Kind


class Candidates(Kind):
    """In a candidates task the templates under `choices` make each row's candidates."""

    target_type = RightCandidate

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
