"""Lightning's loops as the stages use them: quiet, over plain chunks of work."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader
from tqdm import tqdm

from compose.errors import ComposeError, first_line
from compose.models.tf32 import full_float32

# A Backbone owns its device, so the trainer of a stage that runs one has nothing to move.
TRAINER_DEFAULTS: dict[str, Any] = {
    "accelerator": "cpu",
    "devices": 1,
    "max_epochs": 1,
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
}


def chunk_loader(chunks: Sequence[Any]) -> DataLoader:
    """Make a loader whose batches are the `chunks`, as they are."""
    return DataLoader(chunks, batch_size=None, collate_fn=lambda chunk: chunk)  # type: ignore[arg-type]


def sorted_chunks(texts: Sequence[str], size: int) -> list[list[int]]:
    """Split the indices of `texts` into chunks of `size`, with texts that begin alike in the same chunk."""
    order = sorted(range(len(texts)), key=texts.__getitem__)
    return [order[start : start + size] for start in range(0, len(order), size)]


@contextmanager
def quiet_trainer(
    logger: Logger | None, options: Mapping[str, Any] | None = None, *callbacks: Any
) -> Iterator[Trainer]:
    """Make a trainer with the user's `options`, which keeps its advice on training networks to itself."""
    settings = TRAINER_DEFAULTS | dict(options or {})
    loggers = [*_listed(logger), *_listed(settings.get("logger"))]
    settings["logger"] = [one for one in loggers if isinstance(one, Logger)] or False
    settings["callbacks"] = [*_listed(settings.get("callbacks")), *callbacks]
    # Named outright, or Lightning would join independent SLURM jobs into one.
    settings["plugins"] = settings.get("plugins") or LightningEnvironment()
    logs = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings(), full_float32():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for log in logs:
                log.setLevel(logging.ERROR)
            yield _checked_trainer(settings)
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> bool | None:
        # Fractional steps add up to a hair more or less than the total.
        left = self.total - self.n
        return super().update(left if left - (n or 0) < 1e-2 else n)


def progress_bar(description: str, total: int) -> tqdm:
    """Make a bar with a time estimate, which takes fractional steps and does not flood a log file."""
    return _Bar(
        desc=description,
        total=total,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        bar_format="{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} [{elapsed}, {remaining} left]",
    )


def _checked_trainer(settings: dict[str, Any]) -> Trainer:
    try:
        trainer = Trainer(**settings)
    except Exception as error:  # Lightning refuses options with several kinds of exception
        raise ComposeError(f"the --trainer options cannot be used: {first_line(error)}") from None
    if trainer.num_devices * trainer.num_nodes > 1:
        raise ComposeError("this stage runs in one process. Leave --trainer.devices and --trainer.num_nodes at 1.")
    if trainer.precision != "32-true":
        raise ComposeError("--trainer.precision would change values unrecorded. Set the model's dtype instead.")
    return trainer


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
