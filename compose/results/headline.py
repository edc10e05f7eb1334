"""Which scores stand for a probe, and which probe for a subject. Verdicts, the report and W&B all ask here."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from compose.results.stage_files import Score, StageResult

BEST = "_best"
"""This ends the method of a probe's scores at the layer that validation chose."""
COSINE = "cosine"


@dataclass(frozen=True)
class Headline:
    """A probe's scores at the layer that validation chose, or the cosine test's at the deepest one.

    That is never the best layer on the test items, which would let them choose. Other stages have no such scores.
    """

    result: StageResult

    @classmethod
    def leading(cls, results: Iterable[StageResult]) -> "Headline | None":
        """Pick the stage that stands for a subject: the cosine test, or the linear probe, or else the user's own."""
        readers = [r for r in results if r.folder.name == COSINE or r.folder.name.partition("-")[0] == "probes"]
        return cls(min(readers, key=lambda result: result.folder.name)) if readers else None

    @cached_property
    def _scores(self) -> dict[tuple[str, str], Score]:
        cosines = sorted((s for s in self.result.scores if s.method == COSINE), key=lambda score: score.layer or 0)
        chosen = [score for score in self.result.scores if score.view == "probe" and score.method.endswith(BEST)]
        return {(score.metric, score.slice): score for score in cosines or chosen}

    def score(self, metric: str, slice: str = "") -> Score | None:
        """Return the score in this metric, by default on the whole test split."""
        return self._scores.get((metric, slice))

    @property
    def first(self) -> Score | None:
        """Any of the scores on the whole test split. All name the same method, layer and prompt template."""
        return next((score for score in self._scores.values() if not score.slice), None)

    @property
    def method(self) -> str:
        """The method by layer, such as `linear`, `transfer:TASK` or `cosine`. It is empty for other stages."""
        return self.first.method.removesuffix(BEST) if self.first else ""

    def prompt_among(self, asked: Collection[str]) -> str:
        """Name the template whose answers stand against the probe: the one that it read, or else the `mean` of all."""
        return self.first.prompt if self.first and self.first.prompt in asked else "mean"

    @property
    def where(self) -> dict[str, Any]:
        """The cells that mark the rows behind the scores. Under cross-validation, each fold chose its own layer."""
        if self.first and self.method == COSINE:
            return {"split": "test", "layer": self.first.layer}
        return {"split": "test", "chosen": True}

    def rows(self) -> pd.DataFrame:
        """Read the predictions behind the scores: a row for each test item, in one order whatever the layers."""
        table = self.result.predictions()
        table = table.iloc[pd.factorize(table["item"])[0].argsort(kind="stable")]
        return table[(table[list(self.where)] == pd.Series(self.where)).all(axis=1)]
