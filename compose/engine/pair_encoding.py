"""The tokens of an encoder-decoder: a source for the encoder, and an answer for the decoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from compose.conditions import Chars, Pooling
from compose.engine.bidirectional import WholeTextEncoder
from compose.engine.candidates import Answers
from compose.engine.encoding import Selection
from compose.engine.endings import EndedSpan
from compose.engine.prefix_tree import Tokens
from compose.engine.steps import Span
from compose.errors import ComposeError
from compose.models.spec import ModelSpec, StackName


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

    def pooled(self, texts: Sequence[str], pooling: Pooling, may_start: bool = False) -> list[Span]:
        if pooling.method != "last":
            self._require_encoder()
        spans = super().pooled(texts, pooling)
        return spans if self.stack == "encoder" else [_question(span.tokens, self.lead) for span in spans]

    def selected(self, texts: Sequence[str], pooling: Pooling) -> list[Selection]:
        if pooling.spans:
            self._require_encoder()
        return super().selected(texts, pooling)

    def whole(self, texts: Sequence[str]) -> list[Span]:
        self._require_encoder()
        return super().whole(texts)

    def _require_encoder(self) -> None:
        if self.stack == "decoder":
            raise ComposeError(
                "the decoder is read only where its answer begins, so it has no state for each token of the text. "
                'Use pooling "last" and no span, or --stack encoder.'
            )

    def scored(self, texts: Sequence[str], ranges: Sequence[Chars]) -> None:
        """Mark no tokens for scoring, as the encoder sees every token of the text and predicts none."""

    def _items(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> Iterator[tuple[Tokens, Answers]]:
        texts = list(dict.fromkeys(text for options in candidates for text in options))
        encoded = self._bare([self._protected(text).lstrip() for text in texts], "text_target")
        targets = dict(zip(texts, map(tuple, encoded), strict=True))
        for index, (source, options) in enumerate(zip(self.prompts(contexts), candidates, strict=True)):
            answers = tuple(targets[text] for text in options)
            self._check_candidates(index, options, answers)
            self._check_length(index, len(self.lead) + max(map(len, answers)) - len(self.closing))
            yield [*source, *self.lead], answers

    def continued(self, prompts: Sequence[str], answers: Sequence[Tokens]) -> list[Span]:
        pairs = zip(self.prompts(prompts), answers, strict=True)
        return [Span([*source, *self.lead, *answer], len(source) + len(self.lead)) for source, answer in pairs]

    def question_and_answer(self, scored: Span) -> tuple[Span, Span]:
        source, lead = tuple(scored.tokens[: scored.start - len(self.lead)]), self.lead
        answer = scored.read[:-1] if isinstance(scored, EndedSpan) else scored.read
        last = last_of_text(source, len(self.closing))
        question = Span(source, last, len(source) - last - 1) if self.stack == "encoder" else _question(source, lead)
        return question, DecoderSpan((*lead, *answer), len(lead), source=source)

    def reading_cost(
        self, pooled: Sequence[Span], scored: Sequence[Span] | None = None, answers: Sequence[Span] = ()
    ) -> int:
        rows = {
            (span.source, span.tokens) for span in (predicting(span, self.lead) for span in (*(scored or ()), *answers))
        }
        sources = [*set(map(source_of, pooled)), *{source for source, _ in rows}]
        return sum(map(len, sources)) + sum(len(given) for _, given in rows)


def _question(source: Tokens, lead: tuple[int, ...]) -> DecoderSpan:
    """The decoder's position from which the answer's first token is predicted."""
    return DecoderSpan(lead, len(lead) - 1, source=tuple(source))


def predicting(scored: Span, lead: tuple[int, ...]) -> DecoderSpan:
    """Mark the decoder's positions that predict a scored span. Candidates of one token all have the same."""
    tokens, cut = tuple(scored.tokens), scored.start - len(lead)
    return DecoderSpan(tokens[cut:-1], len(lead) - 1, source=tokens[:cut], times=scored.times)


def source_of(span: Span) -> tuple[int, ...]:
    """Find what the encoder reads for a span of either stack."""
    return span.source if isinstance(span, DecoderSpan) else tuple(span.tokens)


def last_of_text(source: Tokens, closing: int) -> int:
    """Find the position of the last token before the `closing` special ones."""
    return max(0, len(source) - closing - 1)
