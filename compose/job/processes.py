"""Several processes on one command. Lightning starts them, and `together` keeps them in step.

Every process runs the same code, and only the first one prints. Torch is imported only if there are several.
"""

import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from io import StringIO
from typing import Any, NoReturn, TypeVar

from compose.errors import ComposeError, Stopped, first_line, stop_if_asked

T = TypeVar("T")

JOINING = timedelta(minutes=10)
"""How long the processes wait for one another at the start."""
_PATIENCE = timedelta(days=7)  # the others wait while the first fits probes or downloads weights

_fabric: Any = None
_depth = 0
_ending = threading.Lock()


def launch(command: Callable[[], None], devices: int = 1, num_nodes: int = 1, device_map: str | None = None) -> None:
    """Call `command` in `devices` processes on each node. Only the first process returns, or raises an error."""
    global _fabric
    if not all(isinstance(number, int) and number >= 1 for number in (devices, num_nodes)):
        raise ComposeError(f"devices and num_nodes are counts of at least 1, not {devices} and {num_nodes}.")
    if devices * num_nodes == 1:
        return command()
    if device_map:
        raise ComposeError("device_map spreads one model in one process. Leave devices and num_nodes at 1.")
    from torch import distributed

    _fabric = _start(devices, num_nodes)
    try:
        if _fabric.is_global_zero:
            return together(command)
        logging.disable()
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()), suppress(Exception, Stopped):
            together(command)
        Stopped.received.clear()
        raise SystemExit(0)  # the first process reports a failure, and any other code would have Lightning kill it
    finally:
        _fabric = None
        distributed.destroy_process_group()


def rank_and_size() -> tuple[int, int]:
    """Return this process's number, counted from 0, and the number of processes."""
    return (_fabric.global_rank, _fabric.world_size) if _fabric else (0, 1)


def together(action: Callable[[], T]) -> T:
    """Call `action` in every process, and wait for all of them. If it fails in any, it fails in all.

    All get the first process's return value, which travels as JSON. Calls may be nested.
    """
    global _depth
    if _fabric is None:
        return json.loads(json.dumps(action()))
    value, failure = None, None
    _depth += 1
    try:
        value = action()
    except Exception as error:
        stop_if_asked()
        failure = error
        if not (_fabric.is_global_zero or isinstance(error, ComposeError | OSError)):
            traceback.print_exception(error, file=sys.__stderr__)
    finally:
        _depth -= 1
    depths: tuple[int, ...] = (_depth + 1,)
    while max(depths) > _depth:  # those still inside `action` learn of a failure here, and come out
        depths, values, failures = zip(*_gather([_depth, value, failure and first_line(failure)]), strict=True)
    for rank, message in enumerate(failures):
        if message is not None:
            raise failure or ComposeError(f"process {rank}: {message}")
    return values[0]


def on_first(action: Callable[[], T]) -> T:
    """Call `action` in the first process alone, and give every process its return value or its failure."""
    return together(lambda: action() if rank_and_size()[0] == 0 else None)  # type: ignore[return-value]


def add_progress(items: float) -> float:
    """Add to the count of items that all the processes have finished, and return that count."""
    from torch import distributed

    try:  # the first process keeps the count, so this also stops the others once it has gone
        return distributed.group.WORLD.get_group_store().add("items", round(items * 1e6)) / 1e6  # type: ignore[union-attr]
    except RuntimeError:
        _abort()


def _gather(report: list[Any]) -> list[Any]:
    import torch
    from torch import distributed

    def gathered(tensor: torch.Tensor) -> torch.Tensor:  # Fabric's own warns that it calls a deprecated function
        tensors = [torch.empty_like(tensor) for _ in range(_fabric.world_size)]
        distributed.all_gather(tensors, tensor)
        return torch.stack(tensors)

    data = json.dumps(report).encode()
    try:
        longest = int(gathered(torch.tensor([len(data)])).max())
        rows = gathered(torch.tensor(list(data.ljust(longest))))
    except RuntimeError:
        stop_if_asked()
        _abort()
    return [json.loads(bytes(row)) for row in rows.tolist()]


def _abort(*_: object) -> NoReturn:
    """End this process, because another has died. Any thread may call it. Only a node's first process speaks."""
    _ending.acquire()
    if _fabric is not None and _fabric.local_rank > 0:
        os._exit(0)
    cause = "another process was killed or stopped, perhaps for lack of memory"
    os.write(2, f"\nerror: {cause}. Finished work is kept: run the same command to go on.\n".encode())
    os._exit(1)


def _start(devices: int, num_nodes: int) -> Any:
    import torch
    from lightning.fabric import Fabric
    from lightning.fabric.strategies import DDPStrategy

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if 0 < gpus < devices and not (num_nodes > 1 and _has_own_gpu()):
        fix = f"Run one task with all of them, as `srun --ntasks 1 --gpus {devices}`" if _has_own_gpu() else "Lower it"
        raise ComposeError(f"devices is {devices}, but this process sees {gpus} GPUs. {fix}.")
    for name in ("lightning.fabric", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # When a child dies, Lightning logs that here and then kills this process, which would leave no word of why.
    watchdog = logging.getLogger("lightning.fabric.strategies.launchers.subprocess_script")
    watchdog.setLevel(logging.INFO)
    watchdog.addFilter(_abort)
    # No model's tensors travel between the processes, so the CPU backend serves GPUs too.
    strategy = DDPStrategy(process_group_backend="gloo", timeout=_PATIENCE)
    try:
        cluster = _cluster(devices, num_nodes)
        fabric = Fabric(accelerator="cpu", strategy=strategy, devices=devices, num_nodes=num_nodes, plugins=cluster)
        _join(fabric.launch)
    except (RuntimeError, ValueError) as error:
        raise ComposeError(f"the processes could not be started: {first_line(error)}") from None
    if gpus:
        torch.cuda.set_device(fabric.local_rank % gpus)
    return fabric


def _has_own_gpu() -> bool:
    """Whether SLURM has given this task GPUs of its own, in which case it hides the node's others."""
    return "SLURM_GPUS_PER_TASK" in os.environ or "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "")


def _join(launch: Callable[[], object]) -> None:
    """Wait for the other processes in a thread, as torch would wait for all of `_PATIENCE`, and heed no signal."""
    joined: Future[object] = Future()

    def wait() -> None:
        try:
            joined.set_result(launch())
        except Exception as error:
            joined.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    try:
        joined.result(JOINING.total_seconds())
    except TimeoutError:
        raise ComposeError(
            f"not all have joined within {JOINING.total_seconds() / 60:.0f} minutes. Check that the command runs on "
            "every node, and that each can reach the first at MASTER_ADDR and MASTER_PORT."
        ) from None


def _cluster(devices: int, num_nodes: int) -> Any:
    """Where the processes learn their ranks. None leaves that to Lightning."""
    from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment

    if num_nodes == 1:  # a scheduler's variables then describe other jobs, not this one's processes
        return LightningEnvironment()
    started = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))  # unlike SLURM_NTASKS, only srun sets this
    if started == devices * num_nodes:
        # Lightning overlooks srun in a job named "interactive" or "bash", which is what salloc names it.
        return SLURMEnvironment(auto_requeue=False)
    if "SLURM_JOB_ID" in os.environ and not {"NODE_RANK", "GROUP_RANK"} & set(os.environ):
        raise ComposeError(
            f"{devices * num_nodes} are needed, and SLURM has started {started}. "
            f"Put `srun --nodes {num_nodes} --ntasks-per-node {devices}` before the command."
        )
    return None
