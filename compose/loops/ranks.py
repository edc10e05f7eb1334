"""Several processes on one job. The first runs the command; the others only compute what it sends them.

So data, locks, probes, W&B and the report all stay in one process, and need to know nothing of ranks.
"""

import logging
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from typing import Any

import torch
from torch import distributed

from compose.engine.steps import Progress
from compose.errors import ComposeError, Stopped, first_line

Work = Callable[[int, int, Progress], None]
"""Does the share of one rank among so many. It must pickle."""

_PATIENCE = timedelta(days=7)  # the others wait while the first fits probes or downloads weights
_TICKS = 10**6  # the shared counter holds integers, and progress comes in fractions


class _Team:
    def __init__(self, fabric: Any) -> None:
        self._fabric = fabric
        self._store = distributed.group.WORLD.get_group_store()  # type: ignore[union-attr]
        self._rounds = count()

    def lead(self, work: Work, progress: Progress) -> None:
        self._fabric.broadcast(work)
        if errors := self._do(work, progress):
            raise errors[0]

    def serve(self) -> None:
        while (work := self._fabric.broadcast(None)) is not None:
            self._do(work, lambda _: None)

    def dismiss(self) -> None:
        self._fabric.broadcast(None)

    def _do(self, work: Work, progress: Progress) -> list[Exception]:
        """Do this process's share and wait for the others'. `progress` is told of everyone's."""
        rank, size = self._fabric.global_rank, self._fabric.world_size
        counter, shown = f"done-{next(self._rounds)}", 0

        def report(done: float) -> None:
            # The first process keeps the counter, so this also stops the others once it has died.
            nonlocal shown
            total = self._store.add(counter, int(done * _TICKS))
            progress((total - shown) / _TICKS)
            shown = total

        failure: Exception | None = None
        try:
            work(rank, size, report)
        except distributed.DistError:
            raise
        except Exception as error:  # every process must reach the gathering, or the others wait for ever
            failure = _sendable(error, rank) if rank else error
        failures: list[Exception | None] = [None] * size
        distributed.all_gather_object(failures, failure if rank else None)
        report(0)
        return [error for error in (failure, *failures) if error is not None]


_team: _Team | None = None


@contextmanager
def launch(devices: int = 1, num_nodes: int = 1, device_map: str | None = None) -> Iterator[None]:
    """Run the block once, with `devices` processes on each node sharing the model's work.

    Lightning starts the others by running the same command again. They never enter the block.
    """
    global _team
    if not all(isinstance(number, int) and number >= 1 for number in (devices, num_nodes)):
        raise ComposeError(f"devices and num_nodes are counts of at least 1, not {devices} and {num_nodes}.")
    if devices * num_nodes == 1:
        yield
        return
    if device_map:
        raise ComposeError("device_map spreads one model in one process. Leave devices and num_nodes at 1.")
    fabric = _started(devices, num_nodes)
    team = _Team(fabric)
    if not fabric.is_global_zero:
        try:
            team.serve()
        except (RuntimeError, KeyboardInterrupt, Stopped):  # the first process has gone, and has said why
            os._exit(0)
        distributed.destroy_process_group()
        raise SystemExit(0)
    _team = team
    try:
        yield
        team.dismiss()
    finally:
        _team = None
        distributed.destroy_process_group()


def share(work: Work, progress: Progress) -> None:
    """Have every process do its share of `work`, and raise the first failure."""
    if _team is None:
        work(0, 1, progress)
    else:
        _team.lead(work, progress)


def _started(devices: int, num_nodes: int) -> Any:
    from lightning.fabric import Fabric
    from lightning.fabric.plugins.environments import LightningEnvironment
    from lightning.fabric.strategies import DDPStrategy

    if torch.cuda.is_available() and devices > torch.cuda.device_count():
        raise ComposeError(f"devices is {devices}, but this node has {torch.cuda.device_count()} GPUs. Lower it.")
    for name in ("lightning.fabric", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.WARNING)
    try:
        # Only orders travel between the processes, never tensors, so the CPU backend serves GPUs too.
        fabric = Fabric(
            accelerator="cpu",
            devices=devices,
            num_nodes=num_nodes,
            strategy=DDPStrategy(process_group_backend="gloo", timeout=_PATIENCE),
            # On one node, a scheduler's variables describe other jobs, not this one's processes.
            plugins=LightningEnvironment() if num_nodes == 1 else None,
        )
        fabric.launch()
    except (RuntimeError, ValueError) as error:
        raise ComposeError(f"the processes could not be started: {first_line(error)}") from None
    if torch.cuda.is_available():
        torch.cuda.set_device(fabric.local_rank)
    return fabric


def _sendable(error: Exception, rank: int) -> Exception:
    if isinstance(error, torch.OutOfMemoryError):
        return torch.OutOfMemoryError(first_line(error))
    if not isinstance(error, ComposeError | OSError):
        traceback.print_exception(error)
    return ComposeError(f"process {rank}: {first_line(error)}")
