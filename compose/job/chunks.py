"""The Lightning loop over a work's chunks, and their division among the processes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from lightning import LightningModule
from lightning.pytorch.loggers import Logger

from compose.errors import ComposeError
from compose.job.processes import add_progress, on_first, rank_and_size, together
from compose.job.trainer import chunk_loader, progress_bar, quiet_trainer
from compose.job.work import Chunk, JobWork, Work, Write
from compose.storage import fingerprint, is_stored

if TYPE_CHECKING:
    from compose.engine.steps import Progress


class ChunkModule(LightningModule):
    """A module whose step computes one chunk. With `overlap`, a thread writes it while the next is computed.

    A `Backbone` is never its submodule: Lightning would move it after every run, and break `device_map`.
    """

    def __init__(self, step: Callable[[Chunk], Write | None], overlap: bool) -> None:
        super().__init__()
        self.step, self.overlap = step, overlap
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # a chunk only describes work, and holds no tensor

    def test_step(self, batch: Chunk) -> None:
        write = self.step(batch)
        self._wait()
        if write and self.overlap:
            self._writing = self._thread.submit(write)
        elif write:
            write()

    def run(self, chunks: Sequence[Chunk], logger: Logger | None, options: Mapping[str, Any]) -> None:
        """Take the chunks through Lightning's test loop. A module serves once."""
        alone = {**options, "devices": 1, "num_nodes": 1, "strategy": "auto"}
        try:
            with self._thread, quiet_trainer(logger, alone) as trainer:  # after a failure too, a write is finished
                trainer.test(self, chunk_loader(chunks), verbose=False)
                self._wait()
        finally:
            del self.step  # a module sits in reference cycles, and would keep the weights

    def _wait(self) -> None:
        if self._writing is not None:
            self._writing.result()


def compute(work: JobWork, chunks: Sequence[Chunk], logger: Logger | None) -> None:
    """Compute each chunk once, in some process. The first process calls this, and the others `take_share`."""
    options = work.job.trainer_options
    with progress_bar(f"{work.subject}: {work.title}", sum(map(len, chunks))) as bar:
        if (size := rank_and_size()[1]) > 1:
            before = add_progress(0)

            def of_all(items: float) -> None:
                bar.update(add_progress(items) - before - bar.n)

            on_first(lambda: [work.job.key, work.title, _identity(work), [chunk.path.name for chunk in chunks]])
            together(partial(_run, work, chunks[::size], of_all, logger, options))
            of_all(0)
            chunks = [chunk for chunk in chunks if not is_stored(chunk.path)]  # those that the others did not know
        _run(work, chunks, bar.update, logger, options)
    if not all(is_stored(chunk.path) for chunk in chunks):
        raise ComposeError("the --trainer options left some items unasked. To ask fewer, use --limit.")


def take_share(works: Iterable[Work], title: str, identity: str, names: list[str]) -> None:
    """Compute this process's share of the chunks that the first one has named."""
    rank, size = rank_and_size()
    share = set(names[rank::size])
    for work in works if share else ():
        if isinstance(work, JobWork) and work.title == title:
            if _identity(work) != identity:
                raise ComposeError(
                    "the weights or the data differ from the first process's. Give all nodes one copy, and one --dtype."
                )
            _run(work, [chunk for chunk in work.missing() if chunk.path.name in share], add_progress, None, {})
            return


def _identity(work: JobWork) -> str:
    return fingerprint([asdict(work.subject), work.job.model.spec.dtype])


def _run(
    work: JobWork, chunks: Sequence[Chunk], progress: "Progress", logger: Logger | None, options: Mapping[str, Any]
) -> None:
    if chunks:
        backbone = work.job.backbone()
        module = ChunkModule(
            lambda chunk: work.compute(chunk, backbone, progress), backbone.network.device.type != "cpu"
        )
        module.run(chunks, logger, options)
