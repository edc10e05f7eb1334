"""The Lightning loop of extraction: one step computes a shard, and a writer stores it."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from torch import Tensor

from compose.activations import Manifest, write_shard
from compose.activations.token_log_probabilities import write_part
from compose.conditions import Chars
from compose.engine.backbone import TokenScores
from compose.loops.chunks import ModelModule
from compose.tasks import ProbeTexts

Reading = tuple[Tensor, Sequence[Tensor] | None]
"""A shard's states [items, layers, width], and its items' token log-probabilities if they were read."""


@dataclass(frozen=True)
class Shard:
    """The items of one shard, and which of its two files are still to be written."""

    index: list[int]
    states: Path | None
    part: Path | None
    """The file of token log-probabilities."""
    ranges: list[Chars]
    """For each item, the characters whose tokens are scored. It is empty where `part` is None."""

    @property
    def path(self) -> Path:
        """The file that is written last, and so shows that the shard is done."""
        path = self.states or self.part
        assert path is not None
        return path


class Extractor(ModelModule):
    """A Lightning module whose step computes the hidden states and token log-probabilities of one shard."""

    loop = "predict"

    def __init__(self, texts: ProbeTexts, manifest: Manifest) -> None:
        super().__init__()
        self.texts, self.manifest = texts, manifest

    def configure_callbacks(self) -> "ShardWriter":
        return ShardWriter(self.manifest, overlap=self.backbone.network.device.type != "cpu")

    def predict_step(self, batch: Shard) -> Reading:
        texts, layers = self.texts[batch.index], self.manifest.inputs["layers"]
        scores = TokenScores(batch.ranges) if batch.part else None
        states = self.backbone.hidden_states(
            texts.texts, layers, pooling=texts.pooling, token_scores=scores, progress=self.progress
        )
        return states, scores.rows if scores else None


class ShardWriter(BasePredictionWriter):
    """A callback that stores each shard. With `overlap` it does so in a thread, so that a GPU need not wait."""

    def __init__(self, manifest: Manifest, overlap: bool) -> None:
        super().__init__("batch")
        self.manifest = manifest
        self._thread = ThreadPoolExecutor(1) if overlap else None
        self._writing: Future[None] | None = None

    def write_on_batch_end(
        self, trainer: Trainer, module: LightningModule, reading: Reading, indices: Any, shard: Shard, *_: int
    ) -> None:
        if self._thread is None:
            self._write(shard, *reading)
            return
        if self._writing is not None:
            self._writing.result()
        self._writing = self._thread.submit(self._write, shard, *reading)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._writing is not None:
            self._writing.result()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if self._thread is not None:
            self._thread.shutdown()  # the shard in hand is finished while the cache is still ours

    def _write(self, shard: Shard, states: Tensor, rows: Sequence[Tensor] | None) -> None:
        manifest = self.manifest
        if shard.part:
            write_part(shard.part, manifest, shard.index, None if rows is None else [row.numpy() for row in rows])
        if shard.states:
            write_shard(shard.states, manifest.fingerprint, shard.index, manifest.inputs["layers"], states.numpy())
