"""What all models share that read a text in both directions: they need it whole, and no two texts share work."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from torch import Tensor, nn

from compose.conditions import Pooling
from compose.engine.encoding import Encoder
from compose.engine.hooked import DeepEnough, Found, HookedModel
from compose.engine.prefix_tree import Tokens, places_of
from compose.engine.steps import Reads, Span, Step
from compose.engine.tokenizing import wrapping_tokens
from compose.errors import ComposeError, TextError

# Tokens in a pass. Attention stays within a row, so its cost does not limit them.
_CPU_BATCH, _GPU_BATCH = 1536, 8192


class WholeTextEncoder(Encoder):
    """An encoder that keeps every text whole, between the special tokens that its tokenizer puts around it."""

    first_readable = 0

    @cached_property
    def closing(self) -> list[int]:
        """The special tokens that follow every text, such as [SEP]."""
        return [] if self.chat else wrapping_tokens(self.tokenizer)[1]

    def prompts(self, texts: Sequence[str], room: int = 0) -> list[list[int]]:
        sequences = self._encode(self._written(texts))
        for index, tokens in enumerate(sequences):
            self._check_length(index, len(tokens))
        return [tokens + self.closing for tokens in sequences]

    def pooled(self, texts: Sequence[str], pooling: Pooling, may_start: bool = False) -> list[Span]:
        if pooling.method not in ("first", "last"):
            return super().pooled(texts, pooling)
        spans = []
        for index, tokens in enumerate(self.prompts(texts)):
            last = len(tokens) - len(self.closing) - 1
            if last < len(self._opening):
                raise TextError(index, "has no tokens. Give it some text.")
            at = last if pooling.method == "last" else 0
            spans.append(Span(tokens, at, len(tokens) - at - 1))
        return spans

    def reading_cost(
        self, pooled: Sequence[Span], scored: Sequence[Span] | None = None, answers: Sequence[Span] = ()
    ) -> int:
        return sum(map(len, {tuple(span.tokens) for span in pooled}))

    def _span(self, tokens: list[int], start: int, stop: int) -> Span:
        return Span(tokens + self.closing, start, len(tokens) + len(self.closing) - stop)

    def _check_length(self, index: int, length: int, room: int = 0) -> None:
        super()._check_length(index, length + len(self.closing), room)


class Stack(HookedModel):
    """A model whose states are those that one stack of its blocks reports. No block needs to be found or hooked."""

    def __init__(self, model: Any, stack: nn.Module, config: Any, n_layers: int) -> None:
        self._describe(model)
        self.decoder, self.config, self.n_layers = stack, config, n_layers
        self.default_pack_size = _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH

    def run(self, inputs: dict[str, Any], at: Tensor, layers: Collection[int], predicts: bool = False) -> Found:
        outputs, logits = [], None

        def keep(_: nn.Module, args: Any, output: Any) -> None:
            outputs.append(output)
            if self.head or not predicts:
                raise DeepEnough

        with suppress(DeepEnough), self.reading_only(at), self.decoder.register_forward_hook(keep):
            logits = self.rows(self.model(**inputs, output_hidden_states=bool(layers)).logits, at)
        tokens = inputs["decoder_input_ids" if "decoder_input_ids" in inputs else "input_ids"]
        return Found(self.picked(outputs[0], tokens.shape, at, layers), logits)

    def picked(self, output: Any, shape: Sequence[int], at: Tensor, layers: Collection[int]) -> dict[int, Tensor]:
        """Take `layers` and the last one, each [at, width], from the stack's output for tokens of this shape."""
        found = output.hidden_states
        if not layers or len(found) == self.n_layers + 1:
            grids = {layer: found[layer] for layer in layers} | {self.n_layers: output[0]}
            if all(grid.shape[:-1] == shape for grid in grids.values()):
                return {layer: self.rows(grid, at) for layer, grid in grids.items()}
        raise ComposeError("this model's layers are not one vector for each token. Choose another model.")


@dataclass
class EqualLengths:
    """A way of batching that puts sequences of one length together, so that no padding is computed or attended to."""

    network: Stack
    size: int

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        reads, readers = Reads(spans), places_of(tuple(span.tokens) for span in spans)
        sequences = list(readers)
        for batch, tokens in self.batches(sequences):
            rows = [readers[sequences[place]] for place in batch]
            # No mask is given, as transformers would wait for the device to see that it hides nothing.
            yield Step({"input_ids": tokens}, *reads.in_rows(rows, tokens.shape[1]))

    def batches(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield the numbers and the tokens of each batch. The longest come first, so a lack of memory shows early."""
        order = sorted(range(len(sequences)), key=lambda i: -len(sequences[i]))
        for length, group in groupby(order, key=lambda i: len(sequences[i])):
            members = list(group)
            for batch in np.array_split(members, -(-len(members) // max(1, self.size // length))):
                yield batch.tolist(), self.network.tensor([sequences[i] for i in batch])
