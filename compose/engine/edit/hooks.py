"""Reaching into a forward pass: changing a layer's states, and leaving out the blocks below it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from compose.engine.network import Network
from compose.errors import ComposeError

Visit = Callable[[int, Tensor], Tensor]
"""Given a layer and its states [batch, position, width], returns those that the pass goes on with."""
Bypass = Callable[..., Any]
"""Stands in for a block, and hands its input on in the form of the block's output."""


@contextmanager
def visiting(network: Network, layers: Collection[int], visit: Visit) -> Iterator[None]:
    """Have one forward pass call `visit` at each of `layers`, which are numbered as in `Network.states`."""
    unvisited = set(layers)

    def noted(layer: int, hidden: Tensor) -> Tensor:
        unvisited.discard(layer)
        return visit(layer, hidden)

    def before_first(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args:
            return (noted(0, args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": noted(0, kwargs["hidden_states"])}

    def after(layer: int, _: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
        if isinstance(output, Tensor):
            return noted(layer, output)
        if isinstance(output, dict):  # the decoder's own output class
            output[next(iter(output))] = noted(layer, output[0])
            return output
        return (noted(layer, output[0]), *output[1:])

    with ExitStack() as hooks:
        for layer in set(layers):
            if layer == 0:
                hooks.enter_context(network.blocks[0].register_forward_pre_hook(before_first, with_kwargs=True))
            else:
                module = network.decoder if layer == network.n_layers else network.blocks[layer - 1]
                hooks.enter_context(module.register_forward_hook(partial(after, layer)))
        yield
    if unvisited:
        raise ComposeError(f"layer {min(unvisited)} of this model cannot be edited. Choose other layers.")


@torch.no_grad()
def find_bypass(network: Network) -> Bypass:
    """Blocks return a tensor in some architectures and a tuple in others, so this watches one."""
    outputs: list[Any] = []
    with network.blocks[0].register_forward_hook(lambda _, args, output: outputs.append(output), prepend=True):
        network.states({"input_ids": network.tensor([[0]]), "use_cache": False}, network.tensor([0]), [1])
    extras = None if isinstance(outputs[0], Tensor) else (None,) * (len(outputs[0]) - 1)

    def bypass(*args: Any, **kwargs: Any) -> Any:
        hidden = args[0] if args else kwargs["hidden_states"]
        return hidden if extras is None else (hidden, *extras)

    return bypass


@contextmanager
def starting_at(network: Network, layer: int, bypass: Bypass) -> Iterator[None]:
    """Run no block below `layer`. Positions, masks, the final norm and the head remain the model's own work."""
    blocks = list(network.blocks)[:layer]
    # A model that is spread over devices already has a `forward` of its own on each block.
    saved = [vars(block).get("forward") for block in blocks]
    try:
        for block in blocks:
            block.forward = bypass
        yield
    finally:
        for block, own in zip(blocks, saved, strict=True):
            vars(block).pop("forward", None)
            if own is not None:
                block.forward = own
