"""Fitting probes in the memory that a loaded model leaves free."""

import gc
from collections.abc import Callable
from typing import TypeVar

from compose.errors import ComposeError, notice
from compose.models.devices import empty_caches, is_out_of_memory

Result = TypeVar("Result")


def within_memory(work: Callable[[int, bool], Result], layers: int, on_cpu: bool, title: str) -> Result:
    """Call `work(layers at once, on the CPU)`. Whenever memory runs out, halve the layers, and at last use the CPU."""
    while True:
        try:
            return work(layers, on_cpu)
        except (RuntimeError, MemoryError) as error:
            if not (isinstance(error, MemoryError) or is_out_of_memory(error)):
                raise
        # Outside the handler, whose traceback holds on to the failed attempt's tensors.
        gc.collect()
        empty_caches()
        if layers > 1:
            layers //= 2
            notice(f"{title}: the probes ran out of memory, so they now take {layers} of the layers at a time.")
        elif not on_cpu:
            on_cpu = True
            notice(f"{title}: the probes ran out of memory on the device, so they are fitted on the CPU.")
        else:
            raise ComposeError(f"{title}: a probe of one layer does not fit in memory. Lower the --limit on train.")
