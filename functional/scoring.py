"""One pass gives a chunk's log-probabilities and its lens, and leaves out what extraction has already scored."""

from collections import ChainMap
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.activations.choice_scores import Query
from compose.engine.backbone import Backbone
from compose.engine.steps import Progress
from compose.job.parts import write_part
from compose.tasks import Questions
from functional.logprob import LogProbScorer
from functional.requests import Requests


@dataclass(frozen=True)
class Scoring:
    """Some questions, the layers at which they are scored, and which of their two files are still to be written."""

    questions: Questions
    layers: tuple[int, ...]
    answers: Path | None
    lens: Path | None
    known: dict[Query, NDArray] = field(default_factory=dict)
    """The scores [layers, candidates] that another pass has computed."""
    promised: Collection[Query] = ()
    """The queries that another pass is going to compute. An estimate of the cost leaves them out too."""

    @property
    def path(self) -> Path:
        """The file that is written last, and so shows that the chunk is done."""
        path = self.answers or self.lens
        assert path is not None
        return path

    def __len__(self) -> int:
        return len(self.asked.contexts)

    @cached_property
    def requests(self) -> Requests:
        """The questions, as the engine gets them."""
        return Requests.of(self.questions)

    @cached_property
    def queries(self) -> list[Query]:
        """One for each of the requests."""
        asked = self.requests.asked
        rows = zip(asked.contexts, asked.candidates, asked.items["item"].tolist(), strict=True)
        return [Query(context, tuple(candidates), self.layers, item) for context, candidates, item in rows]

    @cached_property
    def asked(self) -> Questions:
        """The questions that have to go through the model."""
        return self.requests.asked[self._unknown]

    def compute(self, backbone: Backbone, progress: Progress) -> None:
        """Put the remaining questions to the model, and store all the scores."""
        contexts, candidates = self.asked.contexts, self.asked.candidates
        if len(self.layers) > 1 and not backbone.lens_fault:
            found = backbone.lens(contexts, candidates, self.layers, ends=True, progress=progress)
        else:
            found = [row[None] for row in backbone.score_choices(contexts, candidates, ends=True, progress=progress)]
        queries = [self.queries[place] for place in self._unknown]
        self.write({query: query.completed(rows.numpy()) for query, rows in zip(queries, found, strict=True)})

    def write(self, new: dict[Query, NDArray]) -> None:
        """Store the scores, each of which is `known` or `new`."""
        scores = ChainMap(new, self.known)
        found = list(map(np.hstack, self.requests.by_question([scores[query] for query in self.queries])))
        if self.lens:
            write_part(self.lens, pd.DataFrame({LogProbScorer.output: [rows.ravel() for rows in found]}))
        if self.answers:
            write_part(self.answers, pd.DataFrame({LogProbScorer.output: [rows[-1] for rows in found]}))

    @property
    def _unknown(self) -> list[int]:
        return [at for at, query in enumerate(self.queries) if query not in self.known and query not in self.promised]
