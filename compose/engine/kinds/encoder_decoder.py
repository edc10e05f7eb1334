"""Encoder-decoders, such as T5. The encoder reads the context, and the decoder scores or writes the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from compose.conditions import Chars, Pooling
from compose.engine.answers import Draft, Stopping
from compose.engine.bidirectional import EqualLengths, Stack, WholeTextEncoder
from compose.engine.encoding import Encoder
from compose.engine.endings import EndedSpan
from compose.engine.greedy import continue_greedily
from compose.engine.head import Head
from compose.engine.hooked import Found
from compose.engine.kinds.kind import ModelKind
from compose.engine.prefix_tree import Tokens
from compose.engine.reading import Reading, Request, Served, gather
from compose.engine.steps import Progress, Span
from compose.engine.tokenizing import wrapping_tokens
from compose.errors import ComposeError, TextError
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec, StackName

_ON_THE_DECODER = "the head reads only the decoder, while the encoder is probed (--stack decoder changes that)"


@dataclass(frozen=True)
class DecoderSpan(Span):
    """A span of the decoder's input, which follows the encoder's reading of `source`."""

    source: tuple[int, ...] = ()


@dataclass
class PairEncoder(WholeTextEncoder):
    """An encoder whose scored spans hold the encoder's input, then the decoder's `lead`, and then the candidate."""

    lead: tuple[int, ...] = ()
    """What the decoder is given before an answer's first token."""
    stack: StackName = ModelSpec.stack

    def prompts(self, texts: Sequence[str], room: int = 0) -> list[list[int]]:
        # The answer does not continue the text, so a space at its end would only be a stray token.
        sequences = super().prompts([text.rstrip() for text in texts])
        return [tokens or self._start(index) for index, tokens in enumerate(sequences)]

    def pooled(self, texts: Sequence[str], pooling: Pooling) -> list[Span]:
        if self.stack == "decoder" and pooling.method != "last":
            raise ComposeError(
                "the decoder is read only where its answer begins, so it has no state for each token of the text. "
                'Use pooling "last", or --stack encoder.'
            )
        spans = super().pooled(texts, pooling)
        return spans if self.stack == "encoder" else [_question(span.tokens, self.lead) for span in spans]

    def scored(self, texts: Sequence[str], ranges: Sequence[Chars]) -> None:
        """Mark no tokens for scoring, as the encoder sees every token of the text and predicts none."""

    def choices(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Span]:
        texts = [self._protected(candidate).lstrip() for options in candidates for candidate in options]
        targets, spans = iter(self._bare(texts, "text_target")), []
        for index, (source, options) in enumerate(zip(self.prompts(contexts), candidates, strict=True)):
            answers = [next(targets) for _ in options]
            if not answers:
                raise TextError(index, "has no candidates. Give it at least one.")
            if not all(answers):
                raise TextError(index, "has an empty candidate. Give each candidate some text.")
            self._check_length(index, len(self.lead) + max(map(len, answers)) - len(self.closing))
            spans += [Span([*source, *self.lead, *answer], len(source) + len(self.lead)) for answer in answers]
        return spans

    def continued(self, prompts: Sequence[str], answers: Sequence[Tokens]) -> list[Span]:
        pairs = zip(self.prompts(prompts), answers, strict=True)
        return [Span([*source, *self.lead, *answer], len(source) + len(self.lead)) for source, answer in pairs]

    def question_and_answer(self, scored: Span) -> tuple[Span, Span]:
        source, lead = tuple(scored.tokens[: scored.start - len(self.lead)]), self.lead
        answer = scored.read[:-1] if isinstance(scored, EndedSpan) else scored.read
        last = _last_of_text(source, len(self.closing))
        question = Span(source, last, len(source) - last - 1) if self.stack == "encoder" else _question(source, lead)
        return question, DecoderSpan((*lead, *answer), len(lead), source=source)

    def reading_cost(
        self, pooled: Sequence[Span], scored: Sequence[Span] | None = None, answers: Sequence[Span] = ()
    ) -> int:
        return sum(len(_source(span)) for span in pooled) + self.scoring_cost(answers)

    def scoring_cost(self, spans: Sequence[Span]) -> int:
        rows = {(span.source, span.tokens) for span in (_predicting(span, self.lead) for span in spans)}
        return sum(map(len, {source for source, _ in rows})) + sum(len(given) for _, given in rows)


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
    can_generate = True

    @classmethod
    def accepts(cls, checkpoint: Checkpoint) -> bool:
        config = checkpoint.config
        remote = checkpoint.spec.trust_remote_code and "AutoModelForSeq2SeqLM" in getattr(config, "auto_map", {})
        known = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        return (remote or known) and config.is_encoder_decoder

    @classmethod
    def settings(cls, spec: ModelSpec) -> dict[str, Any]:
        return {} if spec.stack == ModelSpec.stack else {"stack": spec.stack}

    @classmethod
    def encoder(cls, checkpoint: Checkpoint, chat: bool) -> Encoder:
        limit = getattr(checkpoint.stack_config("encoder"), "max_position_embeddings", None)
        spec, lead = checkpoint.spec, _lead(checkpoint)
        return PairEncoder(checkpoint.tokenizer, limit, chat, spec.chat_template_kwargs, lead=lead, stack=spec.stack)

    @classmethod
    def lacks_lens(cls, spec: ModelSpec) -> str | None:
        return _ON_THE_DECODER if spec.stack == "encoder" else None

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        model, lead = checkpoint.load_model(transformers.AutoModelForSeq2SeqLM), _lead(checkpoint)
        encoder, decoder = (
            Stack(model, module, checkpoint.stack_config(name), checkpoint.depth(name))
            for name, module in (("encoder", model.get_encoder()), ("decoder", model.get_decoder()))
        )
        tokens = encoder.tensor([checkpoint.tokenizer("a b").input_ids])
        with torch.no_grad():
            encoded = encoder.decoder(input_ids=tokens, attention_mask=torch.ones_like(tokens))
        decoder.head = Head.find(model, decoder.decoder, _decoder_inputs(decoder, encoded, [0], [(*lead, *lead)]))
        probed = encoder if checkpoint.spec.stack == "encoder" else decoder
        batching = EqualLengths(probed, checkpoint.spec.pack_size or probed.default_pack_size)
        return cls(batching, encoder, decoder, lead, len(wrapping_tokens(checkpoint.tokenizer)[1]))

    @property
    def lens_fault(self) -> str | None:
        return _ON_THE_DECODER if self.batching.network is self.encoder_stack else super().lens_fault

    def read(self, request: Request, progress: Progress) -> Reading:
        return gather(request, self._passes(request), self.decoder_stack, progress)

    @torch.no_grad()
    def generate(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[Draft]:
        # The answer does not continue the prompt, so no stop string can begin there.
        drafts = [Draft(self.lead, stopping) for _ in prompts]
        for batch, tokens in self.batching.batches(prompts):
            on_encoder = layers if self.batching.network is self.encoder_stack else ()
            encoded = self._encoded(tokens, on_encoder)
            self._write(encoded, [drafts[number] for number in batch], layers)
            if on_encoder:
                at = [row * tokens.shape[1] + _last_of_text(prompts[n], self.closing) for row, n in enumerate(batch)]
                found = self.encoder_stack.picked(encoded, tokens.shape, self.encoder_stack.tensor(at), layers)
                for number, state in zip(batch, Found(found).stacked(layers).cpu(), strict=True):
                    draft = drafts[number]
                    draft.states = [state, draft.states[1] if draft.tokens else state]
            progress(len(batch))
        return drafts

    def _write(self, encoded: Any, drafts: list[Draft], layers: Sequence[int]) -> None:
        decoder, depths, outputs = self.decoder_stack, self._decoder_layers(layers), []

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
        spans = [*request.pooled, *(_predicting(span, self.lead) for span in request.predicted)]
        first_read, predicts = np.cumsum([0, *map(len, spans)]), bool(request.predicted)
        # For each source, the spans that are read from each input of the decoder. The empty input is the encoder's.
        readers: dict[tuple[int, ...], dict[tuple[int, ...], list[int]]] = {}
        for number, span in enumerate(spans):
            given = tuple(span.tokens) if isinstance(span, DecoderSpan) else ()
            if len(span):
                readers.setdefault(_source(span), {}).setdefault(given, []).append(number)

        def located(rows: Sequence[Sequence[int]], width: int) -> tuple[Any, Any, Tensor]:
            members = [(row, number) for row, numbers in enumerate(rows) for number in numbers]
            reads = np.concatenate([np.arange(first_read[n], first_read[n + 1]) for _, n in members])
            places = np.concatenate([row * width + np.arange(spans[n].start, spans[n].stop) for row, n in members])
            at, row = np.unique(places, return_inverse=True)
            return reads, row, self.encoder_stack.tensor(at)

        sources = list(readers)
        for batch, tokens in self.batching.batches(sources):
            pooled = [readers[sources[i]].pop((), []) for i in batch]
            encoded = self._encoded(tokens, request.layers if any(pooled) else ())
            if any(pooled):
                reads, row, at = located(pooled, tokens.shape[1])
                yield Served(reads, row, Found(self.encoder_stack.picked(encoded, tokens.shape, at, request.layers)))
            rows = [(place, *entry) for place, i in enumerate(batch) for entry in readers[sources[i]].items()]
            rows.sort(key=lambda row: -len(row[1]))
            while rows:
                count = max(1, self.batching.size // (tokens.shape[1] + len(rows[0][1])))
                (places, inputs, numbers), rows = zip(*rows[:count], strict=True), rows[count:]
                reads, row, at = located(numbers, len(inputs[0]))
                yield from self._decoded(
                    request, _decoder_inputs(self.decoder_stack, encoded, places, inputs), at, reads, row, predicts
                )

    def _decoded(
        self, request: Request, inputs: dict[str, Any], at: Tensor, reads: Any, rows: Any, predicts: bool
    ) -> Iterator[Served]:
        pooled = reads < sum(map(len, request.pooled))
        depths = self._decoder_layers(request.layers) if pooled.any() else []
        found = self.decoder_stack.run(inputs, at, {*depths, *request.lens_layers}, predicts)
        renumbered = {layer: found.states[depth] for layer, depth in zip(request.layers, depths, strict=False)}
        yield Served(reads[pooled], rows[pooled], Found(renumbered))
        yield Served(reads[~pooled], rows[~pooled], found)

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


def _question(source: Tokens, lead: tuple[int, ...]) -> DecoderSpan:
    """The decoder's position from which the answer's first token is predicted."""
    return DecoderSpan(lead, len(lead) - 1, source=tuple(source))


def _predicting(scored: Span, lead: tuple[int, ...]) -> DecoderSpan:
    """The decoder's positions that predict a scored span. Candidates of one token all have the same."""
    cut = scored.start - len(lead)
    return DecoderSpan(tuple(scored.tokens[cut:-1]), len(lead) - 1, source=tuple(scored.tokens[:cut]))


def _source(span: Span) -> tuple[int, ...]:
    return span.source if isinstance(span, DecoderSpan) else tuple(span.tokens)


def _last_of_text(source: Tokens, closing: int) -> int:
    return max(0, len(source) - closing - 1)


def _lead(checkpoint: Checkpoint) -> tuple[int, ...]:
    """The decoder's start token, and those with which the tokenizer opens every answer, such as BART's <s>."""
    config = checkpoint.config
    start = getattr(config, "decoder_start_token_id", None)
    if start is None:
        start = getattr(getattr(config, "decoder", None), "bos_token_id", None)
    if start is None:
        raise ComposeError(f"{checkpoint.name} has no decoder_start_token_id. Add it to the model's config.json.")
    opening = wrapping_tokens(checkpoint.tokenizer, "text_target")[0]
    return tuple(opening) if opening[:1] == [start] else (start, *opening)
