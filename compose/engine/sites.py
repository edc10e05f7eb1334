"""Reading a submodule of each block, such as `mlp`, in place of the block's own output."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from compose.engine.hooked import Found, HookedModel, blocks_of
from compose.errors import ComposeError


class Site:
    """The outputs of one submodule of some blocks. Without a `name`, the blocks' own outputs are what is read."""

    def __init__(self, network: HookedModel, name: str, layers: Sequence[int]) -> None:
        self._network, self._name, self._outputs = network, name, dict[int, Tensor]()
        self._modules = {layer: _submodule(network, name, layer) for layer in layers} if name else {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Keep the outputs of one forward pass."""
        network, skippable = self._network, self._network.skippable
        self._outputs.clear()
        with ExitStack() as hooks:
            for layer, module in self._modules.items():
                hooks.enter_context(module.register_forward_hook(partial(self._keep, layer)))
            if self._modules:  # a part that skips tokens would give its outputs at other places
                network.skippable = []
                hooks.callback(setattr, network, "skippable", skippable)
            yield

    def read(self, tokens: Tensor, at: Tensor, blocks: Found) -> Found:
        """Take the positions `at` of the pass over `tokens`, which found `blocks`."""
        if not self._modules:
            return blocks
        grids = [self._outputs.get(layer) for layer in self._modules]
        # Some parts take all of a batch's tokens as one row.
        if any(grid is None or grid.shape[:-1] not in (tokens.shape, (tokens.numel(),)) for grid in grids):
            raise ComposeError(f'the site "{self._name}" does not give one vector for each token. Choose another.')
        rows = self._network.rows
        return Found({layer: rows(grid.reshape(*tokens.shape, -1), at) for layer, grid in self._outputs.items()})

    def _keep(self, layer: int, _: nn.Module, args: Any, output: Any) -> None:
        first = output if isinstance(output, Tensor) else output[0]
        self._outputs[layer] = first.clone()  # the block may add its residual in place


def _submodule(network: HookedModel, name: str, layer: int) -> nn.Module:
    if (blocks := blocks_of(network.decoder, network.n_layers)) is None:
        raise ComposeError("this model does not keep its blocks in one list, so it has no sites. Leave the site out.")
    parts = dict(blocks[layer - 1].named_modules())
    if name not in parts:
        weighted = [path for path, part in parts.items() if any(weight.ndim > 1 for weight in part.parameters())]
        raise ComposeError(f'block {layer} has no submodule "{name}". Choose among: {", ".join(weighted[1:])}.')
    return parts[name]
