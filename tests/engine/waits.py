"""Counting, on a CPU, the calls with which the host would wait for a GPU."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from compose.engine import device_copies

_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "unique_consecutive", "bincount"}
_INDEXING = {"__getitem__", "__setitem__"}
_MARK = "_on_the_pretended_device"


@contextmanager
def counting_waits(model: torch.nn.Module) -> Iterator[Counter]:
    """Pretend that the model is on a GPU, and count the waits by "file:line call".

    Its weights, whatever is made with a `device` and whatever `device_copies.to_device` returns are on that device, and
    so is all that is computed from them. Copies through that function and `to_host` do not wait.
    """
    for tensor in (*model.parameters(), *model.buffers()):
        setattr(tensor, _MARK, True)
    mode = _Waits()
    with mode:
        yield mode.waits


class _Waits(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.waits: Counter = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name, caller = kwargs or {}, getattr(func, "__name__", ""), sys._getframe(1)
        while "/torch/" in caller.f_code.co_filename:
            caller = caller.f_back
        given = tree_leaves((args, kwargs))
        computed = any(map(_on_device, given))
        moves = name == "to" and any(isinstance(value, torch.device) for value in given)
        comes_back = name == "cpu" or (name == "to" and any(value == "cpu" for value in given if type(value) is str))
        uploads = not computed and (moves or (name in ("tensor", "as_tensor") and "device" in kwargs))
        waits = uploads or (computed and (comes_back or name in _READS | _SIZED_BY_VALUES))
        if name in _INDEXING and computed:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            waits = not _on_device(args[0]) or any(map(_index_waits, index))
        waits = waits and not (name == "tensor" and not np.size(args[0]))  # there is nothing to copy
        if waits and caller.f_code.co_filename != device_copies.__file__:
            self.waits[f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno} {name}"] += 1
        result = func(*args, **kwargs)
        if comes_back:
            return result.clone()
        if computed or moves or "device" in kwargs:
            result = result.clone() if moves and not computed else result
            for tensor in tree_leaves(result):
                if isinstance(tensor, Tensor):
                    setattr(tensor, _MARK, True)
        return result


def _on_device(value: object) -> bool:
    return isinstance(value, Tensor) and hasattr(value, _MARK)


def _index_waits(index: object) -> bool:
    """A mask must be counted first, and an index on the host is copied over by a call that waits."""
    if isinstance(index, Tensor):
        return index.dtype == torch.bool or not _on_device(index)
    return isinstance(index, list | range | np.ndarray)
