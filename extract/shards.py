"""One shard's pass through the model: its hidden states, and what else that pass gives."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.activations import Manifest, write_shard
from compose.activations.choice_scores import Query, ScoreStore
from compose.activations.shards import writing
from compose.activations.token_log_probabilities import own_ranges, write_part
from compose.activations.token_states import token_arrays
from compose.engine.backbone import Backbone
from compose.engine.side_requests import ChoiceScores, TokenScores, TokenStates
from compose.engine.state_requests import each_token
from compose.engine.steps import Progress, Span
from compose.job.job import Job
from compose.job.work import Cost, Write
from compose.tasks import ProbeTexts


@dataclass(frozen=True)
class Shard:
    """The items of one shard, and which of its files are still to be written."""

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
    tokens: Path | None = None
    """The file of token states."""
    piece_bytes: int = 1 << 28
    """About so many bytes of token states are in memory at a time."""

    @property
    def path(self) -> Path:
        """The file that is written last, and so shows that the shard is done."""
        path = self.states or self.part or self.tokens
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

    def token_bytes(self, job: Job, texts: ProbeTexts, layers: int) -> NDArray:
        """Count the bytes of each text's token states, which are none unless they are to be written."""
        if not self.tokens:
            return np.zeros(len(self), int)
        with job.task.naming_rows(texts.items):
            marked = each_token(job.encoder, texts.texts, texts.pooling)
        return 4 * layers * job.model.checkpoint.width * np.array([sum(map(len, runs)) for runs in marked])

    def cost(self, job: Job, texts: ProbeTexts, layers: int) -> Cost:
        """Count the tokens of the pass, and the bytes of its files."""
        pooled, answers = self.spans(job, texts)
        ranges = own_ranges(texts.items, self.margins)
        parts = len(texts.pooling.spans[0]) if texts.pooling.spans else 1
        scored = job.encoder.scored_beside(texts.texts, ranges, texts.pooling) if self.part else None
        states = 4 * len(self) * layers * parts * job.model.checkpoint.width if self.states else 0
        size = states + int(self.token_bytes(job, texts, layers).sum())
        size += sum(16 + 4 * len(span) for span in scored or ())
        return Cost(job.encoder.reading_cost(pooled, scored, answers), size)

    def compute(
        self, job: Job, texts: ProbeTexts, manifest: Manifest, store: ScoreStore, backbone: Backbone, progress: Progress
    ) -> Write:
        """Run the pass over the shard's `texts`, and return what writes its files.

        Token states can be larger than memory, so they are written at once, some texts at a time.
        """
        layers, waiting = manifest.inputs["layers"], list(self.queries)
        states, rows, scores = [], [], dict[Query, NDArray]()
        with writing(self.tokens, fingerprint=manifest.fingerprint) if self.tokens else nullcontext() as add:
            for places in _pieces(self.token_bytes(job, texts, len(layers)), self.piece_bytes):
                piece, by_token = texts[places.tolist()], TokenStates() if add else None
                tokens = TokenScores(own_ranges(piece.items, self.margins)) if self.part else None
                items = set(piece.items["item"])
                queries = [query for query in waiting if query.item in items]
                waiting = [query for query in waiting if query.item not in items]
                pooled, scored = _read(piece, layers, queries, tokens, by_token, backbone, progress)
                states.append(pooled)
                scores |= scored
                rows += [row.numpy() for row in (tokens and tokens.rows) or ()]
                if add and by_token and by_token.rows:
                    add(token_arrays(self.rows[places], layers, by_token.rows))

        def write() -> None:
            index = self.rows.tolist()
            if scores:
                store.write(self.number, scores)
            if self.part:
                write_part(self.part, manifest, index, rows or None)
            if self.states:
                whole = states[0] if len(states) == 1 else np.concatenate(states)
                write_shard(self.states, manifest.fingerprint, index, layers, whole)

        return write


def _pieces(sizes: NDArray, most: int) -> list[NDArray]:
    """Divide the places of texts of these `sizes` into runs of about the `most` together."""
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(sizes.cumsum() // most)) + 1)


def _read(
    texts: ProbeTexts,
    layers: list[int],
    queries: Sequence[Query],
    tokens: TokenScores | None,
    by_token: TokenStates | None,
    backbone: Backbone,
    progress: Progress,
) -> tuple[NDArray, dict[Query, NDArray]]:
    """Give the pooled states and the queries' scores, and fill in the requests about the tokens."""
    groups, has_lens = defaultdict(list), not backbone.lens_fault
    for query in queries:
        groups[query.layers].append(query)
    choices = [
        ChoiceScores([q.context for q in group], [q.candidates for q in group], read if has_lens else read[-1:])
        for read, group in groups.items()
    ]
    states = backbone.hidden_states(
        texts.texts,
        layers,
        pooling=texts.pooling,
        token_scores=tokens,
        token_states=by_token,
        choice_scores=choices,
        progress=progress,
    )
    found = (row.numpy() for request in choices for row in request.rows or ())
    scores = {query: query.completed(rows) for query, rows in zip(chain(*groups.values()), found, strict=True)}
    # A view would keep the token states alive, which lie in the same tensor.
    return (states.clone() if by_token else states).numpy(), scores
