"""The Lightning loop of extraction: one step computes a shard, and a writer stores it."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from torch import Tensor

from compose.activations import Manifest, write_shard
from compose.loops.chunks import ModelModule
from compose.tasks import ProbeTexts


@dataclass(frozen=True)
class Shard:
    """One file of a cache, and the positions of the items that it holds."""

    path: Path
    index: list[int]


class Extractor(ModelModule):
    """A Lightning module whose step computes the hidden states of one shard."""

    loop = "predict"

    def __init__(self, texts: ProbeTexts, manifest: Manifest) -> None:
        super().__init__()
        self.texts, self.manifest = texts, manifest

    def configure_callbacks(self) -> "ShardWriter":
        return ShardWriter(self.manifest, overlap=self.backbone.network.device.type != "cpu")

    def predict_step(self, batch: Shard) -> Tensor:
        texts, layers = self.texts[batch.index], self.manifest.inputs["layers"]
        return self.backbone.hidden_states(texts.texts, layers, pooling=texts.pooling, progress=self.progress)


class ShardWriter(BasePredictionWriter):
    """A callback that stores each shard. With `overlap` it does so in a thread, so that a GPU need not wait."""

    def __init__(self, manifest: Manifest, overlap: bool) -> None:
        super().__init__("batch")
        self.manifest = manifest
        self._thread = ThreadPoolExecutor(1) if overlap else None
        self._writing: Future[None] | None = None

    def write_on_batch_end(
        self, trainer: Trainer, module: LightningModule, states: Tensor, indices: Any, shard: Shard, *_: int
    ) -> None:
        content = shard.path, self.manifest.fingerprint, shard.index, self.manifest.inputs["layers"], states.numpy()
        if self._thread is None:
            write_shard(*content)
            return
        if self._writing is not None:
            self._writing.result()
        self._writing = self._thread.submit(write_shard, *content)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._writing is not None:
            self._writing.result()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if self._thread is not None:
            self._thread.shutdown()  # the shard in hand is finished while the cache is still ours
