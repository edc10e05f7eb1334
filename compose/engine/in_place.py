"""Gated feed-forward layers and RMS norms with fewer temporary tensors, whose writing is what costs a CPU its time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from compose.engine.head import standing_in

Forward = Callable[[Tensor], Tensor]

_SCALES = (1e-4, 1.0, 1e3)  # a norm's epsilon shows only in small inputs, and a clamp only in large ones


@torch.no_grad()
def in_place_forwards(blocks: nn.Module) -> dict[nn.Module, Forward]:
    """Find the modules that are built like one of the two, and that the faster form agrees with on random inputs."""
    found: dict[nn.Module, Forward] = {}
    for module in blocks.modules():
        parts, weights = dict(module.named_children()), list(module.parameters())
        epsilon = getattr(module, "variance_epsilon", getattr(module, "eps", None))
        if parts.keys() == {"gate_proj", "up_proj", "down_proj", "act_fn"}:
            forward, width = partial(_gated, module), getattr(parts["gate_proj"], "in_features", 0)
        elif not parts and [weight.ndim for weight in weights] == [1] and isinstance(epsilon, float):
            forward, width = partial(_rms_norm, weights[0], epsilon), len(weights[0])
        else:
            continue
        is_cpu_float32 = all(weight.is_cpu and weight.dtype == torch.float32 for weight in weights)
        if is_cpu_float32 and _agree(module, forward, width):
            found[module] = forward
    return found


@contextmanager
def run_in_place(forwards: Mapping[nn.Module, Forward]) -> Iterator[None]:
    """Have each module run its faster form."""
    with ExitStack() as replaced:
        for module, forward in forwards.items():
            replaced.enter_context(standing_in([module], partial(_plainly_called, forward, module.forward)))
        yield


def _plainly_called(faster: Forward, own: Callable[..., Tensor], *args: Tensor, **kwargs: object) -> Tensor:
    """Only a call with one tensor has been proved. Some norms also take a gate or a residual."""
    return faster(*args) if len(args) == 1 and not kwargs else own(*args, **kwargs)


def _gated(module: nn.Module, x: Tensor) -> Tensor:
    gate, up, down = map(module.get_submodule, ("gate_proj", "up_proj", "down_proj"))
    return down(nn.functional.silu(gate(x), inplace=True).mul_(up(x)))


def _rms_norm(weight: Tensor, epsilon: float, x: Tensor) -> Tensor:
    mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1])
    return (x * mean_square.add_(epsilon).rsqrt_()).mul_(weight)


def _agree(module: nn.Module, forward: Forward, width: int) -> bool:
    x = torch.randn(1, len(_SCALES), width, generator=torch.Generator().manual_seed(0)) * torch.tensor(_SCALES)[:, None]
    try:
        expected = module(x)
        return bool(((forward(x) - expected).norm(dim=-1) <= 1e-6 * expected.norm(dim=-1)).all())
    except Exception:  # a module that takes more than one tensor, or gives more
        return False
