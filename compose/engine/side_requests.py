"""Scores that are asked for beside hidden states, so that one pass gives them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from compose.conditions import Chars, Pooling
from compose.engine.candidates import by_context
from compose.engine.encoding import Encoder
from compose.engine.request import Request, Response, by_span


@dataclass
class TokenScores:
    """A request that `Backbone.hidden_states` also read, in the same pass, the log-probabilities of some tokens."""

    ranges: Sequence[Chars]
    """For each text, the characters whose tokens are scored."""
    rows: Sequence[Tensor] | None = None
    """For each text, [tokens], once the pass has run. It stays None if the model gives its input no probabilities."""


@dataclass
class TokenStates:
    """A request that `Backbone.hidden_states` also keep the state of each token of the span, or else of the text."""

    rows: Sequence[Tensor] | None = None
    """For each text, [tokens, layers, width], once the pass has run. A pair gives the tokens of both, in order."""


@dataclass
class ChoiceScores:
    """A request that `Backbone.hidden_states` also score some questions' candidates, in the same pass."""

    contexts: Sequence[str]
    candidates: Sequence[Sequence[str]]
    layers: Sequence[int]
    """The layers of the lens. The last layer alone gives the model's own scores."""
    rows: Sequence[Tensor] | None = None
    """For each context, [layers, candidates], once the pass has run, as `Backbone.lens` gives them with `ends`."""


class SideRequests:
    """The side requests of one call, as spans. Questions that want only the last layer are scored, and not lensed."""

    def __init__(
        self,
        encoder: Encoder,
        texts: Sequence[str],
        pooling: Pooling,
        tokens: TokenScores | None,
        choices: Sequence[ChoiceScores],
        last_layer: int,
    ) -> None:
        self._token_spans = (encoder.scored_beside(texts, tokens.ranges, pooling) if tokens and texts else None) or []
        asked = [(ask, encoder.answers(ask.contexts, ask.candidates)) for ask in choices]
        self._plain = [(ask, spans) for ask, spans in asked if set(ask.layers) == {last_layer}]
        self._deep = [(ask, spans) for ask, spans in asked if set(ask.layers) != {last_layer}]
        self._tokens, self._lens_layers = tokens, sorted({layer for ask, _ in self._deep for layer in ask.layers})

    def beside(self, states: Request) -> Request:
        """Make one request of these and the hidden states."""
        scored, lensed = ([span for _, spans in asked for span in spans] for asked in (self._plain, self._deep))
        return replace(states, scored=scored + self._token_spans, lensed=lensed, lens_layers=self._lens_layers)

    def fill(self, response: Response) -> None:
        """Hand each side request its rows."""
        scored, lensed = response.scored, response.lensed
        for ask, spans in self._plain:
            terms, scored = scored.tensor_split([sum(map(len, spans))])
            ask.rows = [row.repeat(len(ask.layers), 1) for row in by_context(terms[:, None], spans, ask.candidates)]
        for ask, spans in self._deep:
            terms, lensed = lensed.tensor_split([sum(map(len, spans))])
            columns = list(map(self._lens_layers.index, ask.layers))
            ask.rows = [scores[columns] for scores in by_context(terms, spans, ask.candidates)]
        if self._tokens and self._token_spans:
            self._tokens.rows = list(by_span(scored, self._token_spans))
