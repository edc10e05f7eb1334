"""One pass gives a chunk's log-probabilities and its lens, and leaves out what extraction has already scored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.activations.choice_scores import Query
from compose.engine.backbone import Backbone
from compose.engine.steps import Progress
from compose.job.parts import write_part
from compose.storage import fingerprint, is_stored
from compose.tasks import Questions
from functional.answer_chunks import AnswerChunk
from functional.lens import LENS
from functional.logprob import LogProbScorer
from functional.requests import Requests


@dataclass(frozen=True)
class LensChunk(AnswerChunk):
    """The file of a chunk's scores at `layers`, which goes with the file of its `answers`."""

    answers: Path
    layers: tuple[int, ...]

    @classmethod
    def beside(cls, chunk: AnswerChunk, layers: tuple[int, ...], place: Callable[[str], Path]) -> "LensChunk":
        """Make the lens's chunk for a chunk of answers. `place` says where the file of a given name belongs."""
        return cls(place(fingerprint([chunk.path.name, LENS, layers])), LENS, chunk.asked, chunk.path, layers)


@dataclass(frozen=True)
class Scoring:
    """Some questions, the layers at which they are scored, and which of their two files are still to be written."""

    questions: Questions
    layers: tuple[int, ...]
    answers: Path | None
    lens: Path | None
    known: Mapping[Query, NDArray] = field(default_factory=dict)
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

    def scored(self, backbone: Backbone, progress: Progress) -> "Scoring":
        """Put the remaining questions to the model, so that all are known."""
        contexts, candidates = self.asked.contexts, self.asked.candidates
        if len(self.layers) > 1 and not backbone.lens_fault:
            found = backbone.lens(contexts, candidates, self.layers, ends=True, progress=progress)
        else:
            found = [row[None] for row in backbone.score_choices(contexts, candidates, ends=True, progress=progress)]
        queries = [self.queries[place] for place in self._unknown]
        new = {query: query.completed(rows.numpy()) for query, rows in zip(queries, found, strict=True)}
        return replace(self, known={**self.known, **new})

    def write(self) -> None:
        """Store the scores, once all are known."""
        found = list(map(np.hstack, self.requests.by_question([self.known[query] for query in self.queries])))
        if self.lens:
            write_part(self.lens, pd.DataFrame({LogProbScorer.output: [rows.ravel() for rows in found]}))
        if self.answers:
            write_part(self.answers, pd.DataFrame({LogProbScorer.output: [rows[-1] for rows in found]}))

    @property
    def _unknown(self) -> list[int]:
        return [at for at, query in enumerate(self.queries) if query not in self.known and query not in self.promised]


def unscored(chunks: Sequence[AnswerChunk], last_layer: int) -> list[Scoring]:
    """List the work that the chunks' missing files need. Chunks with the same texts are one file, and asked once."""
    lenses = {chunk.answers: chunk for chunk in chunks if isinstance(chunk, LensChunk)}
    work = []
    for path, chunk in {chunk.path: chunk for chunk in chunks if not isinstance(chunk, LensChunk)}.items():
        lens, answers = lenses.get(path), None if is_stored(path) else path
        if lens and (answers or not is_stored(lens.path)):  # missing answers always come with their lens
            work.append(Scoring(chunk.asked, lens.layers, answers, lens.path))
        elif answers:
            work.append(Scoring(chunk.asked, (last_layer,), answers, None))
    return work


def with_known(work: Sequence[Scoring], find: Callable[[list[Query]], dict[Query, NDArray]]) -> list[Scoring]:
    """Give each piece of work those of its scores that `find` has."""
    found = find([query for one in work for query in one.queries])
    return [replace(one, known={query: found[query] for query in one.queries if query in found}) for one in work]
