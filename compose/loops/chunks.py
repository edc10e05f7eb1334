"""The loop of every stage that runs a model: chunks of work, each of which one process turns into one file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar, Literal

from lightning import LightningModule
from lightning.pytorch.loggers import Logger

from compose.engine.backbone import Backbone
from compose.engine.steps import Progress
from compose.errors import ComposeError
from compose.job import Job, Stage
from compose.loops.processes import add_progress, on_first, rank_and_size, together
from compose.loops.trainer import chunk_loader, quiet_trainer
from compose.storage import fingerprint


class ModelModule(LightningModule):
    """A module whose steps each write the file at their chunk's `path`. It is lent `backbone` and `progress`."""

    loop: ClassVar[Literal["test", "predict"]] = "test"
    backbone: Backbone
    progress: Progress

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # a chunk only describes work, and holds no tensor


def run_shared(action: Callable[[], None], steps: Sequence[tuple[Job, Stage]]) -> None:
    """Call `action`, which runs the stages of `steps`, in the first process. The others take a share of the chunks.

    They can do so for a stage with a method `chunks(job)`, which returns its module and its unwritten chunks.
    """

    def lead() -> None:
        action()
        on_first(list)

    def assist() -> None:
        while order := on_first(list[Any]):
            together(partial(_take_share, steps, *order))

    together(assist if rank_and_size()[0] else lead)


def run_chunks(
    job: Job,
    module: ModelModule,
    chunks: Sequence[Any],
    progress: Progress,
    logger: Logger | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Run each chunk once, in some process. The `logger` and the trainer's `options` apply to the first process."""
    if (size := rank_and_size()[1]) > 1:
        shown = add_progress(0)

        def of_all(items: float) -> None:
            nonlocal shown
            before, shown = shown, add_progress(items)
            progress(shown - before)

        on_first(lambda: [job.key, fingerprint([asdict(job.subject)]), [chunk.path.name for chunk in chunks]])
        together(partial(_run, job, module, chunks[::size], of_all, logger, options))
        of_all(0)
        chunks = [chunk for chunk in chunks if not chunk.path.is_file()]  # those that the others did not know
    _run(job, module, chunks, progress, logger, options)
    if not all(chunk.path.is_file() for chunk in chunks):
        raise ComposeError("the --trainer options left some items unasked. To ask fewer, use --data.limit.")


def _take_share(steps: Sequence[tuple[Job, Stage]], key: str, subject: str, names: list[str]) -> None:
    rank, size = rank_and_size()
    share = set(names[rank::size])
    for job, stage in steps:
        if share and job.key == key and hasattr(stage, "chunks"):
            if fingerprint([asdict(job.subject)]) != subject:
                raise ComposeError("the weights or the data differ from the first process's. Give all nodes one copy.")
            module, chunks = stage.chunks(job)
            _run(job, module, [chunk for chunk in chunks if chunk.path.name in share], add_progress, None, None)


def _run(
    job: Job,
    module: ModelModule,
    chunks: Sequence[Any],
    progress: Progress,
    logger: Logger | None,
    options: Mapping[str, Any] | None,
) -> None:
    if not chunks:
        return
    module.backbone, module.progress = job.backbone(), progress
    try:
        with quiet_trainer(logger, {**(options or {}), "devices": 1, "num_nodes": 1, "strategy": "auto"}) as trainer:
            if module.loop == "predict":
                trainer.predict(module, chunk_loader(chunks), return_predictions=False)
            else:
                trainer.test(module, chunk_loader(chunks), verbose=False)
    finally:
        del module.backbone, module.progress  # a module sits in reference cycles, and would keep the weights
