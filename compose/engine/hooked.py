"""One forward pass of a transformers model, read only where it is wanted."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from compose.engine.head import Head
from compose.engine.head import standing_in as standing_in
from compose.engine.linear import use_faster_products
from compose.errors import ComposeError

Visit = Callable[[int, Tensor], Tensor]
"""Given a layer and its states [batch, position, width], returns those that the pass goes on with."""

# Tokens in a pass. Matrix products want many, but eager attention costs their number squared.
_PACK_SIZE = {("cpu", "sdpa"): 768, ("cpu", "other"): 256, ("gpu", "sdpa"): 4096, ("gpu", "other"): 1024}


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
        self.blocks = _blocks_of(self.decoder, self.config.num_hidden_layers)
        self.n_layers = len(self.blocks)
        attention = "sdpa" if self.config._attn_implementation == "sdpa" else "other"
        self.default_pack_size = _PACK_SIZE["cpu" if self.device.type == "cpu" else "gpu", attention]
        use_faster_products(self.blocks)

    def _describe(self, model: Any) -> None:
        self.model = model
        self.config = model.config.get_text_config(decoder=True)
        self.device = model.device if model.device.type != "meta" else torch.device("cpu")  # meta: offloaded
        self.dtype: torch.dtype = model.dtype
        self.arguments = set(inspect.signature(model.forward).parameters)
        self._is_spread = len(set(getattr(model, "hf_device_map", {}).values())) > 1
        self.skips_unread = False
        """Whether `reading_only` takes its short cut. The check at load decides."""
        self.head: Head | None = None
        """The model's head, if the check at load finds that it runs by itself."""

    @property
    def placement(self) -> str:
        """The device that holds the weights, or a list of them for a model that is spread."""
        places = getattr(self.model, "hf_device_map", {}).values() if self._is_spread else [self.device]
        return ", ".join(sorted({f"cuda:{place}" if isinstance(place, int) else str(place) for place in places}))

    def tensor(self, values: Any) -> Tensor:
        """Put values on the model's device."""
        return torch.as_tensor(values, device=self.device)

    def logits(self, inputs: dict[str, Any], at: Tensor) -> Tensor:
        """Compute [at, vocabulary] in float32, through the model's own head, which may scale or cap the logits."""
        if "logits_to_keep" in self.arguments and len(inputs["input_ids"]) == 1:
            # An index on the CPU serves whichever device holds the head of a spread model.
            logits = self.model(**inputs, logits_to_keep=at.cpu() if self._is_spread else at).logits[0]
        else:
            logits = _rows(self.model(**inputs).logits, at)
        return logits.to(self.device, torch.float32)

    @contextmanager
    def reading_only(self, at: Tensor, layer: int | None = None) -> Iterator[None]:
        """Run the MLP of the block that gives `layer` only `at` some tokens, for a pass that reads nothing else."""
        layer = self.n_layers if layer is None else layer
        mlp = getattr(self.blocks[layer - 1], "mlp", None) if self.skips_unread else None
        if not (layer and len(at) and isinstance(mlp, nn.Module)):
            yield
            return
        shapes = []

        def gather(_: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
            shapes.append(args[0].shape[:2])
            return _rows(args[0], at)[None], *args[1:]

        def scatter(_: nn.Module, args: tuple[Any, ...], output: Tensor) -> Tensor:
            whole = output.new_zeros(*shapes.pop(), output.shape[-1])
            whole.flatten(0, 1)[at.to(output.device)] = output[0]
            return whole

        with mlp.register_forward_pre_hook(gather), mlp.register_forward_hook(scatter):
            yield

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
        whole, states = predicts and not self.head, {}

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
            self.decoder(**inputs)
        return Found(states)

    def states(self, inputs: dict[str, Any], at: Tensor, layers: Sequence[int]) -> Tensor:
        """Compute [at, layers, width] in float32."""
        return self.run(inputs, at, layers).stacked(layers)

    def lens_logits(self, found: Found, layers: Sequence[int], rows: Tensor | slice = slice(None)) -> Tensor:
        """Read some positions through the final norm and the head, as [rows, layers, vocabulary] in float32."""
        if found.logits is not None:
            return found.logits[rows, None].expand(-1, len(layers), -1)
        assert self.head
        head, last = self.head, self.n_layers  # the last layer has been through the final norm
        normed = [found.states[k][rows] if k == last else head.normed(found.states[k][rows]).float() for k in layers]
        return head.logits(torch.stack(normed, dim=1).flatten(0, 1)).unflatten(0, (-1, len(layers)))

    def rows(self, grid: Tensor, at: Tensor) -> Tensor:
        """Take [at, width] in float32 on the model's device out of [batch, position, width]."""
        return _rows(grid, at).to(self.device, torch.float32)


def _rows(grid: Tensor, at: Tensor) -> Tensor:
    return grid.flatten(0, 1)[at.to(grid.device)]


def _decoder_of(model: Any) -> nn.Module:
    """The model without its head. Where `get_decoder` finds none it returns the whole, which gives logits."""
    for module in model.get_decoder().modules():
        if hasattr(module, "get_output_embeddings") and module.get_output_embeddings() is None:
            return module
    raise ComposeError(f"{type(model).__name__} cannot be run without its head. Choose another model.")


def _blocks_of(decoder: nn.Module, count: int) -> nn.ModuleList:
    for module in decoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise ComposeError(
        f"{type(decoder).__name__} does not keep its {count} blocks in one list, so its layers cannot "
        "be read. Choose another model."
    )
