"""A model's marked answers and their hidden states, as the stage `answers` left them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from compose.activations import Activations, Embeddings, Manifest
from compose.activations.answers import FOLDER, probed_rows, state_folders
from compose.results import StageResult
from compose.storage import fingerprint
from compose.targets import Classes
from probes.items import Items

CLASSES = ("wrong", "right")

_FEWEST_TO_FIT, _FEWEST_TO_CHOOSE = 10, 2


class ErrorItems(Items):
    """These items have the label 1 where the model's answer was right. Predictions are judged by their AUROC."""

    def __init__(self, answers: pd.DataFrame) -> None:
        shared = answers.filter(regex=r"^(item|split|group|cv_fold|slice:.*)$")
        super().__init__(shared.assign(label=answers["right"].astype(np.int64)), Classes(CLASSES), "auroc")

    @property
    def too_few(self) -> str:
        """This says which answers are too few to fit a probe. It is empty if there are enough."""
        if not any(len(fold.test) for fold in self.folds):
            return "no test answers that the marking could settle"
        for fold in self.folds:
            needs = {"training": (fold.train, _FEWEST_TO_FIT), "validation": (fold.validation, _FEWEST_TO_CHOOSE)}
            for split, (index, fewest) in needs.items():
                counts, where = np.bincount(self.labels[index], minlength=2), " of a fold" * (fold.number >= 0)
                if counts.min() < fewest:
                    found = f"{counts[1]:,} right and {counts[0]:,} wrong answers among the {split} items{where}"
                    return f"{found}, where a probe needs {fewest} of each"
        return ""


@dataclass(frozen=True)
class Answers:
    """The answers of one model to every split of one task."""

    result: StageResult

    @classmethod
    def read(cls, folder: Path) -> "Answers | None":
        """Read the answers of the subject in `folder`, or return None if they have no caches.

        Those that were wiped from a scratch disk come back, as pruned, when the stage `answers` next runs.
        """
        result = StageResult.read(folder / FOLDER)
        has_caches = result and result.inputs["caches"] and all(map(Manifest.read, state_folders(folder)))
        return cls(result) if result and has_caches else None

    @cached_property
    def caches(self) -> list[Activations]:
        """There is a cache for each position. Their shards may have been pruned."""
        return [Activations.open(folder, whole=False) for folder in state_folders(self.result.folder.parent)]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table has a row for each item whose answer is right or wrong, in the order of the caches."""
        return self._settled.reset_index(drop=True)

    @property
    def embeddings(self) -> Embeddings | None:
        """Those of the question and the answer in each row of `table`, unless their file is missing."""
        both = Embeddings.read(self.caches[0])
        return both and both.take(self._settled.index.to_numpy())

    @cached_property
    def items(self) -> ErrorItems:
        return ErrorItems(self.table)

    @property
    def identity(self) -> str:
        """This hash of the answers, their marks and their splits is the same for the untrained control."""
        columns = self.table.filter(["item", "split", "group", "cv_fold", "output", "right"]).sort_values("item")
        return fingerprint(values.tolist() for _, values in columns.items())

    @property
    def states_identity(self) -> str:
        """This hash changes with the hidden states at either position."""
        return fingerprint(self.result.inputs["caches"])

    @cached_property
    def _settled(self) -> pd.DataFrame:
        """An answer that the marking left unsettled is no label. The others keep their rows in the caches."""
        rows = probed_rows(self.result).reset_index(drop=True)
        return rows[~rows["unsettled"]] if "unsettled" in rows else rows  # a choice is always right or wrong
