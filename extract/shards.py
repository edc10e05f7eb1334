"""One shard's pass through the model: its hidden states, and what else that pass gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd
from numpy.typing import NDArray

from compose.activations import Manifest, write_shard
from compose.activations.choice_scores import Query, ScoreStore
from compose.activations.token_log_probabilities import own_ranges, write_part
from compose.engine.backbone import Backbone
from compose.engine.side_requests import ChoiceScores, TokenScores
from compose.engine.steps import Progress, Span
from compose.job.job import Job
from compose.job.work import Cost, Write
from compose.tasks import ProbeTexts
from extract.queries import by_layers


@dataclass(frozen=True)
class Shard:
    """The items of one shard, and which of its two files are still to be written."""

    number: int
    rows: NDArray
    """The places of its items in the cache."""
    states: Path | None
    part: Path | None
    """The file of token log-probabilities."""
    margins: tuple[int, int]
    """How many characters at either end of every text are the template's, and so are not scored for `part`."""
    queries: Sequence[Query] = ()
    """The requests that this pass scores too."""

    @property
    def index(self) -> list[int]:
        """The `rows` as a list."""
        return self.rows.tolist()

    @property
    def path(self) -> Path:
        """The file that is written last, and so shows that the shard is done."""
        path = self.states or self.part
        assert path is not None
        return path

    def __len__(self) -> int:
        return len(self.rows)

    def spans(self, job: Job, texts: ProbeTexts) -> tuple[list[Span], list[Span]]:
        """Tokenise the shard's `texts` and its queries. A text that does not fit the model is named by its row."""
        with job.task.naming_rows(texts.items):
            pooled = job.encoder.probed(texts.texts, texts.pooling)
        with job.task.naming_rows(pd.DataFrame({"item": [query.item for query in self.queries]})):
            return pooled, job.encoder.answers([q.context for q in self.queries], [q.candidates for q in self.queries])

    def cost(self, job: Job, texts: ProbeTexts, layers: int) -> Cost:
        """Count the tokens of the pass, and the bytes of the states and the token log-probabilities."""
        pooled, answers = self.spans(job, texts)
        ranges = own_ranges(texts.items, self.margins)
        parts = len(texts.pooling.spans[0]) if texts.pooling.spans else 1
        scored = job.encoder.scored_beside(texts.texts, ranges, texts.pooling) if self.part else None
        states = 4 * len(self) * layers * parts * job.model.checkpoint.width if self.states else 0
        size = states + sum(16 + 4 * len(span) for span in scored or ())
        return Cost(job.encoder.reading_cost(pooled, scored, answers), size)

    def compute(
        self, texts: ProbeTexts, manifest: Manifest, store: ScoreStore, backbone: Backbone, progress: Progress
    ) -> Write:
        """Run the pass over the shard's `texts`, and return what writes its files."""
        layers, groups, has_lens = manifest.inputs["layers"], by_layers(self.queries), not backbone.lens_fault
        tokens = TokenScores(own_ranges(texts.items, self.margins)) if self.part else None
        choices = [
            ChoiceScores([q.context for q in queries], [q.candidates for q in queries], read if has_lens else read[-1:])
            for read, queries in groups.items()
        ]
        states = backbone.hidden_states(
            texts.texts, layers, pooling=texts.pooling, token_scores=tokens, choice_scores=choices, progress=progress
        )
        found = (row.numpy() for request in choices for row in request.rows or ())
        queries = chain.from_iterable(groups.values())
        scores = {query: query.completed(rows) for query, rows in zip(queries, found, strict=True)}
        rows = None if tokens is None or tokens.rows is None else [row.numpy() for row in tokens.rows]

        def write() -> None:
            if scores:
                store.write(self.number, scores)
            if self.part:
                write_part(self.part, manifest, self.index, rows)
            if self.states:
                write_shard(self.states, manifest.fingerprint, self.index, layers, states.numpy())

        return write
