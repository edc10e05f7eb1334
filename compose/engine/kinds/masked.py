"""Masked encoders, such as BERT. A text is scored by its pseudo-log-likelihood, with one pass for each token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import transformers
from torch import nn

from compose.conditions import Chars, Pooling
from compose.engine.bidirectional import EqualLengths, Stack, WholeTextEncoder
from compose.engine.encoding import Encoder
from compose.engine.head import Head
from compose.engine.hooked import blocks_of
from compose.engine.kinds.kind import ModelKind
from compose.engine.last_block import skippable_parts
from compose.engine.request import Request, Response
from compose.engine.steps import Progress, Span
from compose.errors import ComposeError, TextError
from compose.models.source import ModelSource
from compose.models.spec import Masking, ModelSpec


@dataclass(frozen=True)
class MaskedSpan(Span):
    """A span whose tokens are predicted one at a time, each with the rest of its word masked too."""

    words: Sequence[int | None] = ()
    """For each token, the number of its word. None stands for a token that is masked alone."""

    def blanks(self, mask: int) -> Iterator[Span]:
        """Yield a masked copy of the sequence for each token that is read, in which only that position is read."""
        for at in range(self.start, self.stop):
            end = at + 1
            while end < len(self.words) and self.words[at] is not None and self.words[end] == self.words[at]:
                end += 1
            yield Span((*self.tokens[:at], *[mask] * (end - at), *self.tokens[end:]), at, len(self.tokens) - at - 1)


@dataclass
class MaskingEncoder(WholeTextEncoder):
    """An encoder whose scored spans know which tokens are masked together."""

    masking: Masking = ModelSpec.masking

    def marked(
        self, contexts: Sequence[str], candidates: Sequence[Sequence[str]], ends: bool = False, apart: bool = False
    ) -> list[Span]:
        """Keep the candidates apart, with no end to score, as every token already sees where its candidate ends."""
        for index, options in enumerate(candidates):
            if not all(map(str.strip, options)):  # a tokenizer may drop white space, and leave nothing to score
                raise TextError(index, "has an empty candidate. Give each candidate some text.")
        joined = [head + end for head, added in self._split(contexts, candidates) for end in added]
        spans = super().marked(contexts, candidates, apart=True)
        return self._with_words([self._span(list(span.tokens), span.start, span.stop) for span in spans], joined)

    def scored(self, texts: Sequence[str], ranges: Sequence[Chars]) -> list[Span] | None:
        spans = super().scored(texts, ranges)
        return spans and self._with_words(spans, self._written(texts))

    def scored_beside(self, texts: Sequence[str], ranges: Sequence[Chars], pooling: Pooling) -> list[Span] | None:
        """Each token takes a pass, so in a text with spans only those are scored, and any that lie between them."""
        ends = [[at for span in spans for chars in span for at in chars] for spans in pooling.spans]
        return self.scored(texts, [(min(own), max(own)) for own in ends] or ranges)

    def reading_cost(
        self, pooled: Sequence[Span], scored: Sequence[Span] | None = None, answers: Sequence[Span] = ()
    ) -> int:
        blanks = _blanks([*(scored or ()), *answers], self.tokenizer.mask_token_id)
        return super().reading_cost(pooled) + sum(map(len, {blank.tokens for blank in blanks}))

    def _with_words(self, spans: list[Span], texts: list[str]) -> list[Span]:
        if self.masking == "original":
            return [MaskedSpan(span.tokens, span.start, span.unread) for span in spans]
        if not self.tokenizer.is_fast:
            raise ComposeError("this tokenizer cannot say where its words lie. Pass --masking original.")
        marked: list[Span] = []
        for span, words in zip(spans, (found.word_ids for found in self._located(texts)), strict=True):
            opening = [None] * (len(span.tokens) - len(self.closing) - len(words))
            marked.append(MaskedSpan(span.tokens, span.start, span.unread, [*opening, *words]))
        return marked


@dataclass
class OneStack(ModelKind):
    """A kind whose one stack of blocks reads a text in both directions."""

    batching: EqualLengths

    @classmethod
    def _batching(cls, checkpoint: ModelSource, model: Any, stack: nn.Module) -> EqualLengths:
        network = Stack(model, stack, checkpoint.text_config, checkpoint.n_layers)
        inputs = {"input_ids": network.tensor([checkpoint.tokenizer("a b c").input_ids])}
        network.head = Head.find(model, stack, inputs) if cls.can_score else None
        if blocks := blocks_of(stack, network.n_layers):
            network.skippable = skippable_parts(list(blocks), lambda: stack(**inputs))
        return EqualLengths(network, checkpoint.spec.pack_size or network.default_pack_size)

    def one_by_one(self, hooked: set[nn.Module]) -> Self:
        return replace(self, batching=EqualLengths(self.batching.network.without_short_cuts(hooked), 1))


@dataclass
class MaskedEncoder(OneStack):
    """A masked encoder gives each token its probability when it is masked, and cannot generate."""

    mask: int

    description = "a masked encoder"
    options = ("masking",)

    @classmethod
    def accepts(cls, checkpoint: ModelSource) -> bool:
        config = checkpoint.config
        remote = checkpoint.spec.trust_remote_code and "AutoModelForMaskedLM" in getattr(config, "auto_map", {})
        return (remote or type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING) and not config.is_encoder_decoder

    @classmethod
    def auto_class(cls, checkpoint: ModelSource) -> Any:
        return transformers.AutoModelForMaskedLM

    @classmethod
    def encoder(cls, checkpoint: ModelSource, chat: bool) -> Encoder:
        if checkpoint.tokenizer.mask_token_id is None:
            raise ComposeError(
                f"{checkpoint.name} is a masked encoder, but its tokenizer has no mask token. "
                "Use the tokenizer that it was trained with."
            )
        spec, limit = checkpoint.spec, longest_text(checkpoint, cls.auto_class(checkpoint))
        return MaskingEncoder(checkpoint.tokenizer, limit, chat, spec.chat_template_kwargs, masking=spec.masking)

    @classmethod
    def load(cls, checkpoint: ModelSource) -> Self:
        model = checkpoint.load_model(cls.auto_class(checkpoint))
        return cls(cls._batching(checkpoint, model, model.base_model), checkpoint.tokenizer.mask_token_id)

    def read(self, request: Request, progress: Progress) -> Response:
        # Candidates that are the same once masked share their row.
        return self._read_through(request, list(_blanks(request.predicted, self.mask)), progress)


def _blanks(spans: Sequence[Span], mask: int) -> Iterator[Span]:
    for span in spans:
        assert isinstance(span, MaskedSpan)
        yield from span.blanks(mask)


def longest_text(checkpoint: ModelSource, auto_class: Any) -> int | None:
    """Find the most tokens. Some models count positions on from the padding token's, and their config does not say."""
    limit = getattr(checkpoint.config, "max_position_embeddings", None)
    for name, module in checkpoint.skeleton(auto_class).named_modules():
        if limit and name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            return limit - module.padding_idx - 1
    return limit
