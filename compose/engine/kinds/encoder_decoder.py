"""Encoder-decoders, such as T5. The encoder reads the context, and the decoder scores or writes the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from compose.conditions import Chars, Pooling
from compose.engine.bidirectional import EqualLengths, Stack, WholeTextEncoder
from compose.engine.encoding import Encoder
from compose.engine.endings import EndedSpan
from compose.engine.kinds.kind import ModelKind
from compose.engine.padded import continue_greedily
from compose.engine.prefix_tree import Tokens
from compose.engine.steps import Finished, Progress, Span, mean_states, refuse_nan
from compose.engine.tokenizing import wrapping_tokens
from compose.engine.transfer import to_host
from compose.errors import ComposeError, TextError
from compose.models.checkpoint import Checkpoint
from compose.models.spec import ModelSpec, StackName

Readers = dict[tuple[int, ...], list[int]]
"""For each input of the decoder, the numbers of the spans that are scored from it."""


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
        return super().pooled(texts, pooling)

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

    def scoring_cost(self, spans: Sequence[Span]) -> int:
        return sum(len(source) + sum(map(len, rows)) for source, rows in _by_source(spans, len(self.lead)).items())


@dataclass
class EncoderDecoder(ModelKind):
    """An encoder-decoder runs its encoder once for a context, however many candidates it has."""

    batching: EqualLengths
    lead: tuple[int, ...]
    stack: StackName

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
    def load(cls, checkpoint: Checkpoint) -> Self:
        model = checkpoint.load_model(transformers.AutoModelForSeq2SeqLM)
        network = Stack(model, model.get_encoder(), checkpoint.text_config, checkpoint.n_layers)
        size = checkpoint.spec.pack_size or network.default_pack_size
        return cls(EqualLengths(network, size), _lead(checkpoint), checkpoint.spec.stack)

    @torch.no_grad()
    def log_probabilities(self, spans: Sequence[Span], progress: Progress) -> Tensor:
        values = torch.empty(len(spans))
        for numbers, found in to_host(self._scores(spans)):
            values[numbers] = found
            progress(len(numbers))
        refuse_nan(values)
        return values

    @torch.no_grad()
    def mean_states(self, spans: Sequence[Span], layers: Sequence[int], progress: Progress) -> Tensor:
        if self.stack == "encoder":
            return mean_states(self.batching, spans, layers, progress)
        batches = self.batching.batches([span.tokens for span in spans])
        states = torch.empty(len(spans), len(layers), self.batching.network.config.hidden_size)
        for batch, found in to_host((batch, self._decoder_states(tokens, layers)) for batch, tokens in batches):
            states[batch] = found
            progress(len(batch))
        return states

    def generate(self, prompts: Sequence[Tokens], limit: int, done: Finished, progress: Progress) -> list[list[int]]:
        answers: dict[int, list[int]] = {}
        for batch, tokens in self.batching.batches(prompts):
            inputs = self._inputs(tokens) | {"decoder_start_token_id": self.lead[0]}
            answers.update(zip(batch, continue_greedily(self.batching.network, inputs, limit, done), strict=True))
            progress(len(batch))
        return [answers[number] for number in range(len(prompts))]

    def _inputs(self, tokens: Tensor) -> dict[str, Any]:
        lead = self.batching.network.tensor([self.lead] * len(tokens))
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "decoder_input_ids": lead}

    def _decoder_states(self, tokens: Tensor, layers: Sequence[int]) -> Tensor:
        """The states from which the answer's first token is predicted, as [rows, layers, width]."""
        network, inputs = self.batching.network, self._inputs(tokens)
        found = network.model(**inputs, output_hidden_states=True, use_cache=False).decoder_hidden_states
        at = torch.arange(1, len(tokens) + 1) * len(self.lead) - 1
        return network.picked(found, inputs["decoder_input_ids"], at, layers)

    def _scores(self, spans: Sequence[Span]) -> Iterator[tuple[list[int], Tensor]]:
        """For each pass of the decoder, the numbers of some spans and their scores."""
        network, by_source = self.batching.network, _by_source(spans, len(self.lead))
        sources = list(by_source)
        for batch, tokens in self.batching.batches(sources):
            encoded = network.decoder(input_ids=tokens, attention_mask=torch.ones_like(tokens))
            rows = [(place, *entry) for place, i in enumerate(batch) for entry in by_source[sources[i]].items()]
            rows.sort(key=lambda row: -len(row[1]))
            while rows:
                count = max(1, self.batching.size // (tokens.shape[1] + len(rows[0][1])))
                (places, given, readers), rows = zip(*rows[:count], strict=True), rows[count:]
                log_p = self._decoded(encoded, list(places), given)
                found = [(n, _summed(log_p[row], spans[n])) for row, numbers in enumerate(readers) for n in numbers]
                yield [number for number, _ in found], torch.stack([score for _, score in found])

    def _decoded(self, encoded: Any, places: list[int], given: Sequence[Tokens]) -> Tensor:
        """The log-probabilities [rows, answer's tokens, vocabulary], each row after the context at its place."""
        network, hidden = self.batching.network, encoded[0][places]
        logits = network.model(
            encoder_outputs=type(encoded)(last_hidden_state=hidden),
            attention_mask=network.tensor(torch.ones(hidden.shape[:2], dtype=torch.long)),
            # Padding goes on the right, where no real token can see it.
            decoder_input_ids=network.tensor(pad_sequence(list(map(torch.tensor, given)), batch_first=True)),
            decoder_attention_mask=network.tensor(torch.ones(len(given), len(given[0]), dtype=torch.long)),
            use_cache=False,
        ).logits
        return logits[:, len(self.lead) - 1 :].to(network.device, torch.float32).log_softmax(dim=-1)


def _summed(log_p: Tensor, span: Span) -> Tensor:
    terms = log_p[range(len(span)), list(span.read)]
    if isinstance(span, EndedSpan):
        terms[-1] = span.end_score(log_p[len(span) - 1])
    return terms.sum()


def _by_source(spans: Sequence[Span], lead: int) -> dict[tuple[int, ...], Readers]:
    """Group spans by the encoder's input, and then by the decoder's. Candidates of one token all share one."""
    grouped: dict[tuple[int, ...], Readers] = {}
    for number, span in enumerate(spans):
        source, given = span.tokens[: span.start - lead], span.tokens[span.start - lead : -1]
        grouped.setdefault(tuple(source), {}).setdefault(tuple(given), []).append(number)
    return grouped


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
