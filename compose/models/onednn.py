"""Linear layers through oneDNN, on the CPUs where torch's default library leaves speed unused.

The choice follows from the kind of CPU and never from a timing, so one machine always gives the same numbers.
"""

import ctypes
import math
import sys
from collections import Counter
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_FEWEST_WEIGHTS = 1 << 16  # a smaller product would not earn back the cost of calling oneDNN
_TYPICAL_ROWS = 512
# oneDNN compiles and keeps a kernel for each new shape, at most of a megabyte. So rows are padded to few sizes:
# up to each number of rows, to a multiple of its step.
_ROW_STEPS = ((16, 4), (128, 16), (1024, 32), (math.inf, 64))


def use_faster_products(model: nn.Module) -> None:
    """Route a model's large linear layers through oneDNN where that is faster. Only the order of sums changes.

    At its first product, a layer swaps its weight for one in oneDNN's own layout, so there are never two copies.
    A weight that is shared, as a tied head's is, stays as it is.
    """
    if not suits_this_cpu():
        return
    users = Counter(id(weight) for module in model.modules() for weight in module.parameters(recurse=False))
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.numel() >= _FEWEST_WEIGHTS:
            vars(module)["may_pack"] = users[id(module.weight)] == 1
            module.__class__ = _OneDnnLinear  # a replaced `forward` would be a cycle that keeps the weights alive


def suits_this_cpu() -> bool:
    """Say whether this is an AMD CPU with AVX-512. Others have not been measured, and keep the default."""
    return "AMD" in cpu_name() and torch.backends.cpu.get_cpu_capability() == "AVX512" and has_onednn()


@cache
def cpu_name() -> str:
    """Return the CPU's name, which is empty under a torch that does not tell."""
    return torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""


def has_onednn() -> bool:
    """Say whether this build of torch has oneDNN's linear operators."""
    operators = ("_linear_pointwise", "_reorder_linear_weight")
    return torch.backends.mkldnn.is_available() and all(hasattr(torch.ops.mkldnn, name) for name in operators)


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear` through oneDNN."""
    bias = None if bias is None else bias.contiguous()  # its strides would be ignored
    rows = x.reshape(-1, x.shape[-1])
    spare = -len(rows) % next(step for most, step in _ROW_STEPS if len(rows) <= most)
    padded = torch.cat([rows, rows.new_zeros(spare, rows.shape[1])]) if spare else rows.contiguous()
    # The operator that torch.compile emits for a linear layer, without the minutes of compiling.
    product = torch.ops.mkldnn._linear_pointwise(padded, weight, bias, "none", [], "")
    return product[: len(rows)].view(*x.shape[:-1], -1)


class _OneDnnLinear(nn.Linear):
    may_pack: bool

    def forward(self, input: Tensor) -> Tensor:
        weight = self._parameters["weight"]
        assert weight is not None
        plain = input.is_cpu and input.dtype == weight.dtype == torch.float32 and not torch.is_grad_enabled()
        if not (plain and input.numel() and torch.backends.mkldnn.enabled):
            return super().forward(input)
        if self.may_pack and not weight.is_mkldnn:
            weight = self._hold(torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _TYPICAL_ROWS))
            _return_freed_memory()
        return onednn_linear(input, weight, self.bias)

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            self._unpack()
        return super().__getattr__(name)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._unpack()
        return super()._apply(*args, **kwargs)

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._unpack()
        super()._save_to_state_dict(*args, **kwargs)

    def _unpack(self) -> None:
        """Give the plain weight back to code that reads, moves or saves it. It may do so at every pass, so for good."""
        weight = self._parameters["weight"]
        if weight is not None and weight.is_mkldnn:
            self.may_pack = False
            self._hold(weight.to_dense())

    def _hold(self, weight: Tensor) -> nn.Parameter:
        parameter = self._parameters["weight"] = nn.Parameter(weight, requires_grad=False)
        return parameter


def _return_freed_memory() -> None:
    """Weights are loaded by other threads, whose freed memory glibc would keep, and never lend to this one."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
