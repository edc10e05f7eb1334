"""The loop of every stage that runs a model: chunks of work, split over the processes that there are."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from lightning.pytorch.loggers import Logger

from compose.engine.backbone import Backbone
from compose.engine.steps import Progress
from compose.errors import ComposeError
from compose.job import Job
from compose.loops import ranks as team
from compose.loops.trainer import ChunkModule, chunk_loader, quiet_trainer
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec


class ModelModule(ChunkModule):
    """A module whose steps each write their own file. `run_chunks` gives it `backbone` and `progress`."""

    loop: ClassVar[Literal["test", "predict"]] = "test"
    backbone: Backbone
    progress: Progress


def run_chunks(
    job: Job,
    module: ModelModule,
    chunks: Sequence[Any],
    progress: Progress,
    logger: Logger | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Run each chunk once, in some process, with the job's model.

    The module and the chunks must pickle, and results come back only as files. The `logger` and the
    trainer's `options` apply to the first process.
    """
    own = dict(options or {}) | {"devices": 1, "num_nodes": 1, "strategy": "auto"}
    here = _Here(job.model.backbone(job.chat), logger, own)
    team.share(_Chunks(job.model.spec, job.model.checkpoint.identity, job.chat, module, list(chunks), here), progress)


@dataclass(frozen=True)
class _Here:
    backbone: Backbone
    logger: Logger | None = None
    options: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class _Chunks:
    spec: ModelSpec
    weights: str
    chat: bool
    module: ModelModule
    chunks: list[Any]
    here: _Here | None
    """What only the first process has."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Chunks, (self.spec, self.weights, self.chat, self.module, self.chunks, None)

    def __call__(self, rank: int, size: int, progress: Progress) -> None:
        if not (own := self.chunks[rank::size]):
            return
        here = self.here or _Here(_loaded(self.spec, self.weights).with_chat(self.chat))
        module = self.module
        module.backbone, module.progress = here.backbone, progress
        try:
            with quiet_trainer(here.logger, here.options) as trainer:
                if module.loop == "predict":
                    trainer.predict(module, chunk_loader(own), return_predictions=False)
                else:
                    trainer.test(module, chunk_loader(own), verbose=False)
        finally:
            del module.backbone, module.progress  # a module sits in reference cycles, and would keep the weights


_resident: list[tuple[ModelSpec, Backbone]] = []


def _loaded(options: ModelSpec, weights: str) -> Backbone:
    """The model of a process that only serves, which stays loaded until another is asked for."""
    if not _resident or _resident[0][0] != options:
        _resident.clear()
        gc.collect()
        torch.cuda.empty_cache()
        name = options.name
        if Checkpoint(options).identity != weights:
            raise ComposeError(f"{name} has other weights here than in the first process. Give all nodes one copy.")
        _resident.append((options, Backbone.of(Checkpoint(options), False)))
    return _resident[0][1]
