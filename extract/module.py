"""The Lightning loop of extraction: one step computes a shard, and a writer stores it."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from numpy.typing import NDArray
from torch import Tensor

from compose.activations import Manifest, write_shard
from compose.activations.choice_scores import Query, ScoreStore
from compose.activations.token_log_probabilities import own_ranges, write_part
from compose.engine.side_requests import ChoiceScores, TokenScores
from compose.loops.chunks import ModelModule
from compose.tasks import ProbeTexts
from extract.queries import by_layers


@dataclass(frozen=True)
class Reading:
    """All that one pass over a shard's texts gives."""

    states: Tensor
    """[items, layers, width]."""
    token_scores: Sequence[Tensor] | None
    choice_scores: dict[Query, NDArray]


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
    """What later stages are going to ask, and this pass scores for them."""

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


class Extractor(ModelModule):
    """A Lightning module whose step computes the hidden states of one shard, and what else that pass gives."""

    loop = "predict"

    def __init__(self, texts: ProbeTexts, manifest: Manifest, store: ScoreStore) -> None:
        super().__init__()
        self.texts, self.manifest, self.store = texts, manifest, store

    def configure_callbacks(self) -> "ShardWriter":
        return ShardWriter(self.manifest, self.store, overlap=self.backbone.network.device.type != "cpu")

    def predict_step(self, batch: Shard) -> Reading:
        texts, layers = self.texts[batch.index], self.manifest.inputs["layers"]
        tokens = TokenScores(own_ranges(texts.items, batch.margins)) if batch.part else None
        groups, has_lens = by_layers(batch.queries), not self.backbone.lens_fault
        choices = [
            ChoiceScores([q.context for q in queries], [q.candidates for q in queries], read if has_lens else read[-1:])
            for read, queries in groups.items()
        ]
        states = self.backbone.hidden_states(
            texts.texts,
            layers,
            pooling=texts.pooling,
            token_scores=tokens,
            choice_scores=choices,
            progress=self.progress,
        )
        found = (row.numpy() for request in choices for row in request.rows or ())
        queries = chain.from_iterable(groups.values())
        scores = {query: query.completed(rows) for query, rows in zip(queries, found, strict=True)}
        return Reading(states, tokens.rows if tokens else None, scores)


class ShardWriter(BasePredictionWriter):
    """A callback that stores each shard. With `overlap` it does so in a thread, so that a GPU need not wait."""

    def __init__(self, manifest: Manifest, store: ScoreStore, overlap: bool) -> None:
        super().__init__("batch")
        self.manifest, self.store = manifest, store
        self._thread = ThreadPoolExecutor(1) if overlap else None
        self._writing: Future[None] | None = None

    def write_on_batch_end(
        self, trainer: Trainer, module: LightningModule, reading: Reading, indices: Any, shard: Shard, *_: int
    ) -> None:
        if self._thread is None:
            self._write(shard, reading)
            return
        if self._writing is not None:
            self._writing.result()
        self._writing = self._thread.submit(self._write, shard, reading)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._writing is not None:
            self._writing.result()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if self._thread is not None:
            self._thread.shutdown()  # the shard in hand is finished while the cache is still ours

    def _write(self, shard: Shard, reading: Reading) -> None:
        manifest, states, rows = self.manifest, reading.states, reading.token_scores
        if reading.choice_scores:
            self.store.write(shard.number, reading.choice_scores)
        if shard.part:
            write_part(shard.part, manifest, shard.index, None if rows is None else [row.numpy() for row in rows])
        if shard.states:
            write_shard(shard.states, manifest.fingerprint, shard.index, manifest.inputs["layers"], states.numpy())
