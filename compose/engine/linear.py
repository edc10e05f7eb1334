"""Linear layers through oneDNN, on the CPUs where torch's default library leaves speed unused.

The choice follows from the kind of CPU and never from a timing, so one machine always gives the same numbers.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

# oneDNN compiles and keeps a kernel for each new shape, at about a megabyte. So rows are padded to few sizes,
# and small products, which would not earn that back, are left alone.
_ROW_STEP = 64
_FEWEST_ROWS = 256
_FEWEST_WEIGHTS = 1 << 16


def use_faster_products(blocks: nn.Module) -> None:
    """Route large linear layers through oneDNN where that is faster. Values change only by the order of sums."""
    if not suits_this_cpu():
        return
    for module in blocks.modules():
        if type(module) is nn.Linear and module.weight.numel() >= _FEWEST_WEIGHTS:
            module.__class__ = _OneDnnLinear  # a replaced `forward` would be a cycle that keeps the weights alive


@contextmanager
def faster_product(layer: nn.Module) -> Iterator[None]:
    """Route one linear layer through oneDNN for a while, where that is faster."""
    before = type(layer)
    use_faster_products(layer)
    try:
        yield
    finally:
        layer.__class__ = before


def suits_this_cpu() -> bool:
    """Say whether this is an AMD CPU with AVX-512. Others have not been measured, and keep the default."""
    return "AMD" in cpu_name() and torch.backends.cpu.get_cpu_capability() == "AVX512" and has_onednn()


def cpu_name() -> str:
    """Return the CPU's name, which is empty under a torch that does not tell."""
    return torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""


def has_onednn() -> bool:
    """Say whether this build of torch has oneDNN's linear operator."""
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear` through oneDNN."""
    rows = x.reshape(-1, x.shape[-1])
    padded = pad(rows, (0, 0, 0, spare)) if (spare := -len(rows) % _ROW_STEP) else rows.contiguous()
    bias = None if bias is None else bias.contiguous()  # its strides would be ignored
    # The operator that torch.compile emits for a linear layer, without the minutes of compiling.
    product = torch.ops.mkldnn._linear_pointwise(padded, weight, bias, "none", [], "")
    return product[: len(rows)].unflatten(0, x.shape[:-1])


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        plain = input.is_cpu and input.dtype == self.weight.dtype == torch.float32 and not torch.is_grad_enabled()
        if plain and torch.backends.mkldnn.enabled and input.numel() >= _FEWEST_ROWS * self.in_features:
            return onednn_linear(input, self.weight, self.bias)
        return super().forward(input)
