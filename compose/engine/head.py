"""A model's final norm and head, run by themselves on chosen hidden states."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from compose.engine.tolerance import differ
from compose.models.devices import is_out_of_memory


@dataclass(frozen=True)
class Head:
    """All that a model does after its last block.

    A model scales or caps its logits in its own `forward`, so that is run, with a stand-in for its stack of blocks.
    """

    model: Any
    stack: nn.Module
    inputs: dict[str, Any]
    """Any inputs that the model accepts. The stand-in ignores them."""
    output_class: type
    final_norm: Sequence[nn.Module] | None = None
    """The modules between the last block and the last layer. BERT has none. None means that they were not found."""

    @classmethod
    def find(cls, model: Any, stack: nn.Module, inputs: dict[str, Any]) -> "Head | None":
        """Watch one forward pass. Return the head if it gives that pass's logits by itself, and otherwise None."""
        calls: list[tuple[nn.Module, Any]] = []
        with ExitStack() as hooks:
            for module in stack.modules():
                hooks.enter_context(module.register_forward_hook(lambda m, _, output: calls.append((m, output))))
            expected = model(**inputs).logits.flatten(0, 1).float()

        def gives_logits(logits: Callable[[], Tensor]) -> bool:
            try:
                return not differ(logits(), expected, model.dtype)
            except Exception as error:  # a model that wants more of its stack than one vector for each token
                if is_out_of_memory(error):
                    raise
                return False

        if not calls or calls[-1][0] is not stack:
            return None
        head = cls(model, stack, inputs, type(calls[-1][1]))
        if not gives_logits(lambda: head.logits(_vectors(calls[-1][1]))):
            return None
        last_block, after = _after_blocks(stack, calls)
        whole = replace(head, final_norm=after)
        return whole if gives_logits(lambda: whole.logits(whole.normed(_vectors(last_block)))) else head

    def modules(self) -> set[nn.Module]:
        """Find the modules that may run in `logits` and `normed`, on rows that are no text."""
        stacks = [self.stack, *([self.model.get_encoder()] if self.model.config.is_encoder_decoder else [])]
        around = set(self.model.modules()).difference(*(stack.modules() for stack in stacks))
        return around.union([self.stack], *(norm.modules() for norm in self.final_norm or ()))

    def logits(self, states: Tensor) -> Tensor:
        """Turn last-layer states [rows, width] into logits [rows, vocabulary] in float32."""
        output = self.output_class(last_hidden_state=states.to(self.model.dtype)[None])
        with standing_in([self.stack], lambda *_, **__: output):
            return self.model(**self.inputs).logits[0].to(states.device, torch.float32)

    def normed(self, states: Tensor) -> Tensor:
        """Treat states [rows, width] of an earlier layer as if the last block had given them."""
        assert self.final_norm is not None
        hidden = states.to(self.model.dtype)[None]
        for module in self.final_norm:
            hidden = module(hidden)
        return hidden[0].to(states.device)


@contextmanager
def standing_in(modules: Sequence[nn.Module], forward: Callable[..., Any]) -> Iterator[None]:
    """Have `forward` run in place of each of the modules."""
    # A model that is spread over devices already has a `forward` of its own on each module.
    saved = [vars(module).get("forward") for module in modules]
    try:
        for module in modules:
            module.forward = forward
        yield
    finally:
        for module, before in zip(modules, saved, strict=True):
            vars(module).pop("forward", None)
            if before is not None:
                module.forward = before


def _after_blocks(stack: nn.Module, calls: list[tuple[nn.Module, Any]]) -> tuple[Any, list[nn.Module]]:
    """The last block's output, and the outermost modules that ran after it. Blocks are what module lists hold."""
    blocks = {block for module in stack.modules() if isinstance(module, nn.ModuleList) for block in module}
    last = max((place for place, (module, _) in enumerate(calls) if module in blocks), default=0)
    later = [module for module, _ in calls[last + 1 :] if blocks.isdisjoint(module.modules())]
    inner = {child for module in later for child in module.children()}
    return calls[last][1], [module for module in later if module not in inner]


def _vectors(output: Any) -> Tensor:
    return (output if isinstance(output, Tensor) else output[0]).flatten(0, 1)
