"""Copies between the host and a GPU, during which both go on computing."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

Tag = TypeVar("Tag")


def to_device(values: Any, device: torch.device) -> Tensor:
    """Put values on a device. A copy from memory that is not pinned would wait for all that the GPU has yet to do."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_host(results: Iterable[tuple[Tag, Tensor]]) -> Iterator[tuple[Tag, Tensor]]:
    """Move results to the CPU. One from a GPU is handed over only once the next has been set going."""
    waiting: list[tuple[Tag, Callable[[], Tensor]]] = []
    for tag, tensor in results:
        waiting.append((tag, _start_copy(tensor) if tensor.is_cuda else tensor.cpu))
        while len(waiting) > tensor.is_cuda:
            tag, arrival = waiting.pop(0)
            yield tag, arrival()
    yield from ((tag, arrival()) for tag, arrival in waiting)


def _start_copy(tensor: Tensor) -> Callable[[], Tensor]:
    stream = _copy_stream(tensor.device)
    stream.wait_stream(torch.cuda.current_stream(tensor.device))
    host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    with torch.cuda.stream(stream):
        host.copy_(tensor, non_blocking=True)
    tensor.record_stream(stream)  # or its memory could be reused before the copy has read it
    copied = stream.record_event()

    def arrival() -> Tensor:
        copied.synchronize()
        return host

    return arrival


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
