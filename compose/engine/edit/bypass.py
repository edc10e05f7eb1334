"""Leaving out the blocks below an edited layer."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from compose.engine.hooked import HookedModel

Bypass = Callable[..., Any]
"""Stands in for a block, and hands its input on in the form of the block's output."""


def find_bypass(network: HookedModel) -> Bypass:
    """Make the stand-in for a model's blocks. Some return a tensor and some a tuple, so this watches one."""
    outputs: list[Any] = []
    with network.blocks[0].register_forward_hook(lambda _, args, output: outputs.append(output), prepend=True):
        network.states({"input_ids": network.tensor([[0]]), "use_cache": False}, network.tensor([0]), [1])
    extras = None if isinstance(outputs[0], Tensor) else (None,) * (len(outputs[0]) - 1)

    def bypass(*args: Any, **kwargs: Any) -> Any:
        hidden = args[0] if args else kwargs["hidden_states"]
        return hidden if extras is None else (hidden, *extras)

    return bypass
