"""One forward pass of a transformers model, read only where it is wanted.

Layer k is the output of block k, also in Mamba and RWKV, for which transformers' own list leaves out the embeddings and
is one off. The projections are left apart, and torch.compile is not used: neither paid on a CPU.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from compose.engine.attention import keys_unrepeated
from compose.engine.device_copies import to_device
from compose.engine.head import Head
from compose.engine.last_block import only_at
from compose.errors import ComposeError

Visit = Callable[[int, Tensor], Tensor]
"""Given a layer and its states [batch, position, width], returns those that the pass goes on with."""

# Tokens in a pass. Matrix products want many, but eager attention costs their number squared.
PACK_SIZE = {("cpu", "sdpa"): 1536, ("cpu", "other"): 256, ("gpu", "sdpa"): 4096, ("gpu", "other"): 1024}


@dataclass(frozen=True)
class Found:
    """What a forward pass left at the positions that are read, on the model's device."""

    states: dict[int, Tensor]
    """By layer, [positions, width] in float32."""
    logits: Tensor | None = None
    """[positions, vocabulary], only from a model whose head does not run by itself."""

    def stacked(self, layers: Sequence[int], rows: Tensor | slice = slice(None)) -> Tensor:
        """Put some positions' states together as [rows, layers, width]."""
        if len({self.states[layer].shape for layer in layers}) > 1:
            raise ComposeError("this model's layers differ in width. Ask for layers of one width.")
        return torch.stack([self.states[layer][rows] for layer in layers], dim=1)


class DeepEnough(Exception):
    """Ends a forward pass after the deepest wanted layer."""


class HookedModel:
    """A transformers model with hooks into its layers. `at` indexes the flattened [batch, position] of the inputs."""

    def __init__(self, model: Any) -> None:
        self._describe(model)
        self.decoder = _decoder_of(model)
        blocks = blocks_of(self.decoder, count := self.config.num_hidden_layers)
        if blocks is None:
            raise ComposeError(
                f"{type(self.decoder).__name__} does not keep its {count} blocks in one list, so its layers cannot "
                "be read. Choose another model."
            )
        self.blocks = blocks
        self.n_layers = len(self.blocks)
        attention = "sdpa" if self.config._attn_implementation == "sdpa" else "other"
        self.default_pack_size = PACK_SIZE["cpu" if self.device.type == "cpu" else "gpu", attention]

    def _describe(self, model: Any) -> None:
        self.model = model
        self.config = model.config.get_text_config(decoder=True)
        self.device = model.device if model.device.type != "meta" else torch.device("cpu")  # meta: offloaded
        self.dtype: torch.dtype = model.dtype
        self.arguments = set(inspect.signature(model.forward).parameters)
        names = [name for name in ("cache", "cache_params") if name in self.arguments]
        self.cache_argument = names[0] if names else "past_key_values"
        self._is_spread = len(set(getattr(model, "hf_device_map", {}).values())) > 1
        # The check at load fills in the short cuts that it has proved for this model.
        self.skippable: list[list[nn.Module]] = []
        """For each block, the parts that `reading_only` spares the tokens that are not read."""
        self.grouped: list[nn.Module] = []
        """The attention modules whose shared keys need no copies."""
        self.head: Head | None = None
        """The model's head, if it runs by itself."""
        self.runs_whole = False
        """Whether every pass is the whole model's, with logits at all positions, as hooks around its head expect."""

    def without_short_cuts(self, hooked: set[nn.Module]) -> Self:
        """Make a view of the model in which the `hooked` modules see what they would in a plain pass."""
        plain = copy(self)
        plain.skippable, plain.grouped = [], []
        if self.head is None or not hooked.isdisjoint(self.head.modules()):
            plain.head, plain.runs_whole = None, True
        return plain

    @property
    def placement(self) -> str:
        """The device that holds the weights, or a list of them for a model that is spread."""
        places = getattr(self.model, "hf_device_map", {}).values() if self._is_spread else [self.device]
        return ", ".join(sorted({f"cuda:{place}" if isinstance(place, int) else str(place) for place in places}))

    def tensor(self, values: Any) -> Tensor:
        """Put values on the model's device."""
        return to_device(values, self.device)

    def logits(self, inputs: dict[str, Any], at: Tensor) -> Tensor:
        """Compute [at, vocabulary] in float32, through the model's own head, which may scale or cap the logits."""
        with keys_unrepeated(self.grouped, inputs):
            if "logits_to_keep" not in self.arguments or len(inputs["input_ids"]) > 1 or self.runs_whole:
                return self.rows(self.model(**inputs).logits, at)
            # An index on the CPU serves whichever device holds the head of a spread model.
            logits = self.model(**inputs, logits_to_keep=at.cpu() if self._is_spread else at).logits[0]
        return logits.to(self.device, torch.float32)

    def reading_only(self, at: Tensor, layer: int | None = None) -> AbstractContextManager[None]:
        """Run most of the block that gives `layer` only `at` some tokens, for a pass that reads nothing else."""
        layer = self.n_layers if layer is None else layer
        return only_at(
            self.skippable[layer - 1] if layer and self.skippable else [], at if len(at) else at.new_zeros(1)
        )

    @contextmanager
    def visiting(self, layers: Collection[int], visit: Visit) -> Iterator[None]:
        """Have one forward pass call `visit` at each of `layers`, where 0 is the embedding output."""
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
                    hooks.enter_context(self.blocks[0].register_forward_pre_hook(before_first, with_kwargs=True))
                else:
                    module = self.decoder if layer == self.n_layers else self.blocks[layer - 1]
                    hooks.enter_context(module.register_forward_hook(partial(after, layer)))
            yield
        if unvisited:
            raise ComposeError(f"layer {min(unvisited)} of this model cannot be read or edited. Choose other layers.")

    def run(self, inputs: dict[str, Any], at: Tensor, layers: Collection[int], predicts: bool = False) -> Found:
        """Read `layers`, and if the pass `predicts`, all that `lens_logits` needs. No block runs after those."""
        layers = {*layers, self.n_layers} if predicts and self.head else set(layers)
        whole, states = self.runs_whole or (predicts and not self.head), {}

        def keep(layer: int, hidden: Tensor) -> Tensor:
            if hidden.shape[:-1] != inputs["input_ids"].shape:
                raise ComposeError(
                    f"layer {layer} of this model is not one vector for each token, so it cannot be read. "
                    "Choose another model."
                )
            states[layer] = self.rows(hidden, at)
            if layer == max(layers) and not whole:
                raise DeepEnough
            return hidden

        with suppress(DeepEnough), self.reading_only(at, None if whole else max(layers)), self.visiting(layers, keep):
            if whole:
                return Found(states, self.logits(inputs, at))
            with keys_unrepeated(self.grouped, inputs):
                self.decoder(**inputs)
        return Found(states)

    def states(self, inputs: dict[str, Any], at: Tensor, layers: Sequence[int]) -> Tensor:
        """Compute [at, layers, width] in float32."""
        return self.run(inputs, at, layers).stacked(layers)

    def lens_logits(self, found: Found, layers: Sequence[int], rows: Tensor | slice = slice(None)) -> Tensor:
        """Read some positions through the final norm and the head, as [rows, layers, vocabulary] in float32."""
        if found.logits is not None:
            return found.logits[rows, None]
        assert self.head
        head, last = self.head, self.n_layers  # the last layer has been through the final norm
        normed = [found.states[k][rows] if k == last else head.normed(found.states[k][rows]).float() for k in layers]
        return head.logits(torch.stack(normed, dim=1).flatten(0, 1)).unflatten(0, (-1, len(layers)))

    def rows(self, grid: Tensor, at: Tensor) -> Tensor:
        """Take [at, width] in float32 on the model's device out of [batch, position, width]."""
        return grid.flatten(0, 1)[at.to(grid.device)].to(self.device, torch.float32)


def _decoder_of(model: Any) -> nn.Module:
    """The model without its head. Where `get_decoder` finds none it returns the whole, which gives logits."""
    for module in model.get_decoder().modules():
        if hasattr(module, "get_output_embeddings") and module.get_output_embeddings() is None:
            return module
    raise ComposeError(f"{type(model).__name__} cannot be run without its head. Choose another model.")


def blocks_of(stack: nn.Module, count: int) -> nn.ModuleList | None:
    """Find the list that holds a stack's blocks."""
    return next((part for part in stack.modules() if isinstance(part, nn.ModuleList) and len(part) == count), None)
