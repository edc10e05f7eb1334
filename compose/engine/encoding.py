"""The tokens that a model is given, and the positions among them that are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice, pairwise
from typing import ClassVar, Self

import numpy as np
from tokenizers import Encoding
from torch import Tensor

from compose.conditions import Chars, Pooling
from compose.conversations import is_conversation
from compose.engine.candidates import Answers, as_siblings
from compose.engine.chat import differing
from compose.engine.endings import END, EndedSpan, any_of, continuations, ending_tokens, may_nest
from compose.engine.joins import Ends, Joins
from compose.engine.prefix_tree import Ints, Tokens, as_tuples, shared_length, shared_with_all
from compose.engine.steps import Span
from compose.engine.tokenizing import TextTokenizer, stripped
from compose.errors import ComposeError, TextError

_SHORTER = "Shorten it, or choose a model with a longer context."
_NO_TOKENS = "has no token among the characters to read. Choose others."

Selection = list[list[Span]]
"""For a text's one state, or for each of its pair, the runs of tokens whose states are averaged."""


@dataclass
class Encoder(TextTokenizer):
    """An encoder turns texts into the spans of tokens that a causal model reads. Other kinds of model subclass it."""

    first_readable: ClassVar[int] = 1
    """A causal model's first position is an attention sink, whose state would swamp a mean, and nothing predicts it."""

    def prompts(self, texts: Sequence[str], room: int = 0) -> list[list[int]]:
        """Tokenise texts, and check that each leaves `room` for more tokens."""
        sequences = [tokens or self._start(i) for i, tokens in enumerate(self._encode(self._written(texts)))]
        for index, tokens in enumerate(sequences):
            self._check_length(index, len(tokens), room)
        return sequences

    def pooled(self, texts: Sequence[str], pooling: Pooling, may_start: bool = False) -> list[Span]:
        """Tokenise texts, and mark in each the positions whose states are averaged.

        With `may_start`, a text whose pooled word comes first gets a start token. Otherwise it is refused.
        """
        if pooling.method == "first":
            raise ComposeError(
                'this model\'s first token sees none of the text after it. Use pooling "last" or "mean".'
            )
        if pooling.method == "last":
            return [Span(tokens, len(tokens) - 1) for tokens in self.prompts(texts)]
        ranges = [(0, len(text)) for text in texts] if pooling.method == "mean" else pooling.ranges
        if len(ranges) != len(texts):
            raise ComposeError(f"pooling has {len(ranges)} ranges for {len(texts)} texts. Give one for each.")
        spans = []
        for index, (found, text, rendered) in enumerate(self._tokenised(texts)):
            low, high = _hull(self._moved(index, text, rendered, ranges[index]))
            tokens, inside = self._overlapping(found, index, low, high)
            is_first = 0 < len(found) == len(tokens) and self.first_readable and found.offsets[0][1] > low
            if is_first and (pooling.column or not inside):  # the rest of a first word would pass for all of it
                if not (may_start and pooling.method == "word"):
                    raise TextError(index, "has its first token among those to average. Put some words before it.")
                tokens, inside = self.started._overlapping(found, index, low, high)
            if not inside:
                raise TextError(index, _NO_TOKENS)
            spans.append(self._span(tokens, inside[0], inside[-1] + 1))
        return spans

    def selected(self, texts: Sequence[str], pooling: Pooling) -> list[Selection]:
        """Tokenise texts, and mark in each the tokens that give its state, or its pair of states.

        A span's tokens are those that overlap its characters, less any white space at its ends.
        """
        if pooling.method == "mean" and not pooling.spans and any(map(is_conversation, texts)):
            # The turns' own tokens, without the template's between them.
            pooling = replace(pooling, spans=tuple((((0, len(text)),),) for text in texts))
        if not pooling.spans:
            return [[[span]] for span in self.pooled(texts, pooling, may_start=True)]
        reader, selections = self.started, list[Selection]()
        for index, (found, text, rendered) in enumerate(self._tokenised(texts)):
            selections.append([])
            for span in pooling.spans[index]:
                moved = [stripped(rendered, at) for at in self._moved(index, text, rendered, *span)]
                tokens, runs = reader._runs(found, index, [(low, high) for low, high in moved if low < high])
                if not runs:
                    raise TextError(index, _NO_TOKENS)
                if pooling.method in ("first", "last"):
                    runs = [self._first_of(tokens, runs[0]) if pooling.method == "first" else runs[-1][-1:]]
                # They share one list of tokens, or a long conversation would hold a copy of itself for each turn.
                whole = self._span(tokens, 0, max(run.stop for run in runs))
                selections[-1].append([replace(whole, start=r.start, unread=len(whole.tokens) - r.stop) for r in runs])
        return selections

    def whole(self, texts: Sequence[str]) -> list[Span]:
        """Tokenise texts, and mark all their tokens, also the special ones."""
        return [Span(tokens, 0) for tokens in self.prompts(texts)]

    def probed(self, texts: Sequence[str], pooling: Pooling) -> list[Span]:
        """Mark the positions that a probe reads. A text of one token is refused, as its state dwarfs all others."""
        selections = self.selected(texts, pooling)
        for index, selection in enumerate(selections):
            if selection[0][0].start < self.first_readable:
                raise TextError(index, "is one token, and a first token's state is unlike others. Put words before it.")
        return [span for selection in selections for runs in selection for span in runs]

    def scored_beside(self, texts: Sequence[str], ranges: Sequence[Chars], pooling: Pooling) -> list[Span] | None:
        """Mark the tokens that are `scored` in the pass that reads a pooling."""
        return (self.started if pooling.spans else self).scored(texts, ranges)

    @cached_property
    def started(self) -> Self:
        """An encoder that can read a text's first token, as it puts a start token before every text that needs one."""
        reader = replace(self)
        if self.first_readable and not (self.chat or self._opening):
            reader._opening = self._start(0)
        return reader

    @cached_property
    def chatting(self) -> Self:
        """An encoder that uses the chat template."""
        return self if self.chat else replace(self, chat=True)

    def scored(self, texts: Sequence[str], ranges: Sequence[Chars]) -> list[Span] | None:
        """Tokenise texts, and mark the tokens that overlap each one's range of characters. There may be none.

        A first token is left out, as nothing predicts it. The result is None if the tokenizer gives no offsets.
        """
        if not self.tokenizer.is_fast:
            return None
        spans = []
        for index, ((found, text, rendered), (low, high)) in enumerate(
            zip(self._tokenised(texts), ranges, strict=True)
        ):
            if is_conversation(text):
                low, high = _hull(self._moved(index, text, rendered, (low, high)))
            elif self.chat:  # a template may trim or rewrite the turn, so see what it leaves on either side of a mark
                low, high = differing(rendered, self.render(text[:low] + "\0" + text[high:]))
            tokens, inside = self._overlapping(found, index, low, high)
            spans.append(self._span(tokens, inside[0], inside[-1] + 1) if inside else self._span(tokens, 1, 1))
        return spans

    def choices(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Span]:
        """Tokenise each context with each of its candidates. One context's spans start at the same position."""
        return self.marked(contexts, candidates, apart=True)

    def answers(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Span]:
        """Tokenise items as a study scores them."""
        return self.marked(contexts, candidates, ends=True)

    def marked(
        self, contexts: Sequence[str], candidates: Sequence[Sequence[str]], ends: bool = False, apart: bool = False
    ) -> list[Span]:
        """Tokenise items in as few spans as give `by_context` all their scores, or with each candidate `apart`.

        With `ends`, the answer's end is added to all of an item's candidates if one's tokens begin another's.
        """
        spans, end_score = list[Span](), cache(self._end_score)
        for (head, answers), options in zip(self._items(contexts, candidates), candidates, strict=True):
            if ends and may_nest(options) and (score := end_score(answers)):
                spans += [EndedSpan([*head, *answer, END], len(head), end_score=score) for answer in answers]
            elif apart:
                spans += [Span([*head, *answer], len(head)) for answer in answers]
            else:
                spans += as_siblings(head, answers)
        return spans

    def continued(self, prompts: Sequence[str], answers: Sequence[Tokens]) -> list[Span]:
        """Tokenise prompts, and mark the given tokens after each as those that are scored."""
        spans = []
        for index, (tokens, answer) in enumerate(zip(self.prompts(prompts), answers, strict=True)):
            self._check_length(index, len(tokens), len(answer))
            spans.append(Span([*tokens, *answer], len(tokens)))
        return spans

    def question_and_answer(self, scored: Span) -> tuple[Span, Span]:
        """Mark the last token before a scored span, and the span's own tokens, as two spans that are pooled."""
        tokens = list(scored.tokens[:-1] if isinstance(scored, EndedSpan) else scored.tokens[: scored.stop])
        answer = self._span(tokens, scored.start, len(tokens))
        question = self._span(tokens[: scored.start], scored.start - 1, scored.start) if scored.start else answer
        return question, answer

    def scores_ends(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> bool:
        """Say whether the end of the answer is scored in any of these items."""
        spans = self.answers(contexts, candidates) if any(map(may_nest, candidates)) else []
        return any(isinstance(span, EndedSpan) for span in spans)

    def scoring_cost(self, spans: Sequence[Span]) -> int:
        """Count the tokens that are computed to score the spans of `answers`."""
        return self.reading_cost([], spans)

    def prompting_cost(self, prompts: Sequence[Sequence[int]]) -> int:
        """Count the tokens that are computed before the first one is generated."""
        return self.reading_cost([Span(tokens, len(tokens) - 1) for tokens in prompts])

    def reading_cost(
        self, pooled: Sequence[Span], scored: Sequence[Span] | None = None, answers: Sequence[Span] = ()
    ) -> int:
        """Count the tokens that are computed to read the spans of `pooled`, and with them those that are scored."""
        predicting = [span.tokens[:-1] for span in (*(scored or ()), *answers) if len(span)]
        return count_nodes([*(span.tokens for span in pooled), *predicting])

    def _end_score(self, answers: Answers) -> Callable[[Tensor], Tensor] | None:
        """How the end is scored, if one answer begins another. The "." of "1.5" does not count as the end of "1"."""
        going_on = list(continuations(answers))
        return partial(any_of, np.setdiff1d(self._endings, going_on)) if going_on else None

    def _items(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> Iterator[tuple[Tokens, Answers]]:
        """Each item's tokens before its candidates, and each candidate's, once they are checked."""
        rows = list(self._split(contexts, candidates))
        heads = self._bare([head for head, _ in rows])
        spliced = self._joins.spliced(rows, heads)
        left = [head + end for (head, ends), found in zip(rows, spliced, strict=True) if not found for end in ends]
        wholes = iter(self._encode(left))
        for index, (tokens, found, options) in enumerate(zip(heads, spliced, candidates, strict=True)):
            if found:
                head, answers = self._opened(found[0]), found[1]
            else:
                head, answers = _parted(self._opened(tokens), list(islice(wholes, len(options))))
            self._check_candidates(index, options, answers, head[-1:])
            head = self._start(index) if len(head) < self.first_readable else head
            self._check_length(index, len(head) + max(map(len, answers)))
            yield head, answers

    def _split(self, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> Iterator[tuple[str, Ends]]:
        """Each context as it is read, and what each of its candidates adds to that."""

        @cache
        def added(space: str, options: tuple[str, ...]) -> Ends:
            texts = map(self._protected, options)
            return tuple(space + (text.lstrip() if self.template else text) for text in texts)

        # A space belongs to the word after it, on whichever side of the join it was written.
        for written, options in zip(self._written(contexts), candidates, strict=True):
            head = written if self.template else written.rstrip()
            yield head, added(self.template.space if self.template else written[len(head) :], tuple(options))

    @cached_property
    def _joins(self) -> Joins:
        return Joins(self.tokenizer, self._bare, self._located)

    @cached_property
    def _endings(self) -> Ints:
        return ending_tokens(self.tokenizer)

    def _span(self, tokens: list[int], start: int, stop: int) -> Span:
        """The span that reads a text's tokens from `start` to `stop`. A causal model needs none of the later ones."""
        return Span(tokens[:stop], start, rest=tokens[stop:])

    def _overlapping(self, found: Encoding, index: int, low: int, high: int) -> tuple[list[int], range]:
        """One text's tokens, and the readable positions of those that overlap the given characters."""
        tokens, runs = self._runs(found, index, [(low, high)])
        return tokens, runs[0] if runs else range(0)

    def _runs(self, found: Encoding, index: int, ranges: Sequence[Chars]) -> tuple[list[int], list[range]]:
        """The same for several ranges of characters, of which those with no token are left out."""
        tokens, offsets = self._opened(found.ids), found.offsets
        self._check_length(index, len(tokens))
        skipped = max(0, self.first_readable - (len(tokens) - len(offsets)))
        first, (starts, ends) = len(tokens) - len(offsets) + skipped, np.array(offsets[skipped:]).reshape(-1, 2).T
        inside = (np.flatnonzero((starts < high) & (ends > low)) for low, high in ranges)
        return tokens, [range(first + int(at[0]), first + int(at[-1]) + 1) for at in inside if len(at)]

    def _first_of(self, tokens: list[int], run: range) -> range:
        """A run's first token that holds some text. T5's bare space takes the offsets of the letter after it."""
        at = next((at for at in run if self.tokenizer.decode([tokens[at]]).strip()), run.start)
        return range(at, at + 1)

    def _start(self, index: int) -> list[int]:
        """What stands in for an empty context: the token that the model saw before each document."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return [token]
        raise TextError(index, "has no context, and the tokenizer has no start token. Give it a context.")

    def _check_length(self, index: int, length: int, room: int = 0) -> None:
        if self.limit and length + room > self.limit:
            more = f" and needs {room} more for its answer" if room else ""
            raise TextError(index, f"has {length} tokens{more}, but the model's limit is {self.limit}. {_SHORTER}")


def _parted(context: list[int], wholes: list[list[int]]) -> tuple[list[int], Answers]:
    """Cut whole texts after their context. Where a token spans the join, go back to the last boundary of them all."""
    start = max(0, min(shared_with_all(context, wholes), min(map(len, wholes)) - 1)) if wholes else 0
    return context[:start], tuple(tuple(whole[start:]) for whole in wholes)


def _hull(ranges: Sequence[Chars]) -> Chars:
    return (ranges[0][0], ranges[-1][1]) if ranges else (0, 0)


def count_nodes(sequences: Sequence[Sequence[int]]) -> int:
    """Count the tokens that the engine computes for these sequences."""
    distinct = sorted(set(as_tuples(sequences)))
    return sum(map(len, distinct)) - sum(shared_length(*pair) for pair in pairwise(distinct))
