"""Encoder-decoders, such as T5. The encoder reads the context, and the decoder scores or writes the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from compose.engine.answers import DraftAnswer, Stopping
from compose.engine.bidirectional import EqualLengths, Stack
from compose.engine.encoding import Encoder
from compose.engine.greedy import continue_greedily
from compose.engine.head import Head
from compose.engine.hooked import Found
from compose.engine.kinds.kind import ModelKind
from compose.engine.pair_encoding import DecoderSpan, PairEncoder, last_of_text, predicting, source_of
from compose.engine.prefix_tree import Ints, Tokens
from compose.engine.request import Request, Response, Served, gather
from compose.engine.sites import Site
from compose.engine.steps import Progress, Reads
from compose.engine.tokenizing import wrapping_tokens
from compose.errors import ComposeError
from compose.models.source import ModelSource
from compose.models.spec import ModelSpec

_ON_THE_DECODER = "the head reads only the decoder, while the encoder is probed (--stack decoder changes that)"


@dataclass
class EncoderDecoder(ModelKind):
    """An encoder-decoder runs its encoder once for a context, however many candidates it has."""

    batching: EqualLengths
    encoder_stack: Stack
    decoder_stack: Stack
    lead: tuple[int, ...]
    closing: int
    """The number of special tokens that follow the encoder's text."""

    description = "an encoder-decoder"
    options = ("stack",)
    can_generate = True

    @classmethod
    def accepts(cls, checkpoint: ModelSource) -> bool:
        config = checkpoint.config
        remote = checkpoint.spec.trust_remote_code and "AutoModelForSeq2SeqLM" in getattr(config, "auto_map", {})
        known = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        return (remote or known) and config.is_encoder_decoder

    @classmethod
    def auto_class(cls, checkpoint: ModelSource) -> Any:
        return transformers.AutoModelForSeq2SeqLM

    @classmethod
    def encoder(cls, checkpoint: ModelSource, chat: bool) -> Encoder:
        limit = getattr(checkpoint.stack_config("encoder"), "max_position_embeddings", None)
        spec, lead = checkpoint.spec, _lead(checkpoint)
        return PairEncoder(checkpoint.tokenizer, limit, chat, spec.chat_template_kwargs, lead=lead, stack=spec.stack)

    @classmethod
    def lacks_lens(cls, spec: ModelSpec) -> str | None:
        return _ON_THE_DECODER if spec.stack == "encoder" else None

    @classmethod
    def load(cls, checkpoint: ModelSource) -> Self:
        model, lead = checkpoint.load_model(cls.auto_class(checkpoint)), _lead(checkpoint)
        encoder, decoder = (
            Stack(model, module, checkpoint.stack_config(name), checkpoint.depth(name))
            for name, module in (("encoder", model.get_encoder()), ("decoder", model.get_decoder()))
        )
        tokens = encoder.tensor([checkpoint.tokenizer("a b").input_ids])
        encoded = encoder.decoder(input_ids=tokens, attention_mask=torch.ones_like(tokens))
        decoder.head = Head.find(model, decoder.decoder, _decoder_inputs(decoder, encoded, [0], [(*lead, *lead)]))
        probed = encoder if checkpoint.spec.stack == "encoder" else decoder
        batching = EqualLengths(probed, checkpoint.spec.pack_size or probed.default_pack_size)
        return cls(batching, encoder, decoder, lead, len(wrapping_tokens(checkpoint.tokenizer)[1]))

    def one_by_one(self, hooked: set[nn.Module]) -> Self:
        encoder, decoder = (stack.without_short_cuts(hooked) for stack in (self.encoder_stack, self.decoder_stack))
        probed = encoder if self.batching.network is self.encoder_stack else decoder
        return replace(self, batching=EqualLengths(probed, 1), encoder_stack=encoder, decoder_stack=decoder)

    @property
    def lens_fault(self) -> str | None:
        return _ON_THE_DECODER if self.batching.network is self.encoder_stack else super().lens_fault

    def read(self, request: Request, progress: Progress) -> Response:
        return gather(request, self._passes(request), self.decoder_stack, progress)

    def generate(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[DraftAnswer]:
        # The answer does not continue the prompt, so no stop string can begin there.
        drafts = [DraftAnswer(self.lead, stopping) for _ in prompts]
        for batch, tokens in self.batching.batches(prompts):
            on_encoder = layers if self.batching.network is self.encoder_stack else ()
            encoded = self._encoded(tokens, on_encoder)
            self._write(encoded, [drafts[number] for number in batch], layers)
            if on_encoder:
                at = [row * tokens.shape[1] + last_of_text(prompts[n], self.closing) for row, n in enumerate(batch)]
                found = self.encoder_stack.picked(encoded, tokens.shape, self.encoder_stack.tensor(at), layers)
                for number, state in zip(batch, Found(found).stacked(layers).cpu(), strict=True):
                    draft = drafts[number]
                    draft.states = [state, draft.states[1] if draft.tokens else state]
            progress(len(batch))
        return drafts

    def _write(self, encoded: Any, drafts: list[DraftAnswer], layers: Sequence[int]) -> None:
        decoder, depths = self.decoder_stack, self._decoder_layers(layers)
        outputs: list[Any] = []

        def latest() -> Tensor | None:
            output = outputs.pop()
            rows, length = shape = output[0].shape[:2]
            at = decoder.tensor(np.arange(1, rows + 1) * length - 1)
            return Found(decoder.picked(output, shape, at, depths)).stacked(depths) if layers else None

        def reporting(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
            return args, kwargs | {"output_hidden_states": bool(layers)}

        inputs = _decoder_inputs(decoder, encoded, list(range(len(drafts))), [self.lead] * len(drafts))
        with (
            decoder.decoder.register_forward_pre_hook(reporting, with_kwargs=True),
            decoder.decoder.register_forward_hook(lambda _, args, output: outputs.append(output)),
        ):
            more = {"decoder_start_token_id": self.lead[0], "use_cache": True}
            continue_greedily(decoder, inputs | more, drafts, latest)

    def _passes(self, request: Request) -> Iterator[Served]:
        spans = [*request.pooled, *(predicting(span, self.lead) for span in request.predicted)]
        all_reads = Reads(spans)
        # For each source, the spans that are read from each input of the decoder. The empty input is the encoder's.
        readers: dict[tuple[int, ...], dict[tuple[int, ...], list[int]]] = {}
        for number, span in enumerate(spans):
            given = tuple(span.tokens) if isinstance(span, DecoderSpan) else ()
            if len(span):
                readers.setdefault(source_of(span), {}).setdefault(given, []).append(number)

        def located(rows: Sequence[Sequence[int]], width: int) -> tuple[Ints, Ints, Tensor]:
            reads, places = all_reads.in_rows(rows, width)
            at, row = np.unique(places, return_inverse=True)
            return reads, row, self.encoder_stack.tensor(at)

        sources = list(readers)
        for batch, tokens in self.batching.batches(sources):
            pooled = [readers[sources[i]].pop((), []) for i in batch]
            site = Site(self.encoder_stack, request.site, layers := request.layers if any(pooled) else ())
            with site.listening():
                encoded = self._encoded(tokens, layers)
            if any(pooled):
                reads, row, at = located(pooled, tokens.shape[1])
                found = Found(self.encoder_stack.picked(encoded, tokens.shape, at, layers))
                yield Served(reads, row, found, site.read(tokens, at, found))
            rows = [(place, *entry) for place, i in enumerate(batch) for entry in readers[sources[i]].items()]
            rows.sort(key=lambda row: -len(row[1]))
            while rows:
                count = max(1, self.batching.size // (tokens.shape[1] + len(rows[0][1])))
                (places, given_rows, numbers), rows = zip(*rows[:count], strict=True), rows[count:]
                inputs = _decoder_inputs(self.decoder_stack, encoded, places, given_rows)
                yield from self._decoded(request, inputs, *located(numbers, len(given_rows[0])))

    def _decoded(
        self, request: Request, inputs: dict[str, Any], reads: Ints, rows: Ints, at: Tensor
    ) -> Iterator[Served]:
        """One pass of the decoder. Its pooled states are served under the numbers of the probed layers."""
        pooled, predicts = reads < sum(map(len, request.pooled)), bool(request.predicted)
        depths = self._decoder_layers(request.layers) if pooled.any() else []
        site = Site(self.decoder_stack, request.site, depths)
        with site.listening():
            found = self.decoder_stack.run(inputs, at, {*depths, *request.lens_layers}, predicts)
        states = site.read(inputs["decoder_input_ids"], at, found).states
        renumbered = {layer: states[depth] for layer, depth in zip(request.layers, depths, strict=False)}
        yield Served(reads, rows, found, Found(renumbered))

    def _encoded(self, tokens: Tensor, layers: Sequence[int]) -> Any:
        mask = torch.ones_like(tokens)
        return self.encoder_stack.decoder(input_ids=tokens, attention_mask=mask, output_hidden_states=bool(layers))

    def _decoder_layers(self, layers: Sequence[int]) -> list[int]:
        """The decoder's layers at the same relative depths as the probed ones. Only the decoder sees an answer."""
        probed, decoder = self.batching.network, self.decoder_stack
        if layers and probed.config.hidden_size != decoder.config.hidden_size:
            raise ComposeError("this model's encoder and decoder differ in width. Pass --stack decoder.")
        return [round(layer * decoder.n_layers / probed.n_layers) for layer in layers]


def _decoder_inputs(decoder: Stack, encoded: Any, places: Sequence[int], given: Sequence[Tokens]) -> dict[str, Any]:
    """The model's inputs for rows of the decoder, each after the context at its place in the encoder's output."""
    hidden = encoded[0][decoder.tensor(places).to(encoded[0].device)]
    # Padding goes on the right, where no real token can see it.
    tokens = decoder.tensor(pad_sequence(list(map(torch.tensor, given)), batch_first=True))
    return {
        "encoder_outputs": type(encoded)(last_hidden_state=hidden),
        "attention_mask": tokens.new_ones(hidden.shape[:2]),
        "decoder_input_ids": tokens,
        "decoder_attention_mask": torch.ones_like(tokens),
        "use_cache": False,
    }


def _lead(checkpoint: ModelSource) -> tuple[int, ...]:
    """The decoder's start token, and those with which the tokenizer opens every answer, such as BART's <s>."""
    config = checkpoint.config
    start = getattr(config, "decoder_start_token_id", None)
    if start is None:
        start = getattr(getattr(config, "decoder", None), "bos_token_id", None)
    if start is None:
        raise ComposeError(f"{checkpoint.name} has no decoder_start_token_id. Add it to the model's config.json.")
    opening = wrapping_tokens(checkpoint.tokenizer, "text_target")[0]
    return tuple(opening) if opening[:1] == [start] else (start, *opening)
