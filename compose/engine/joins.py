"""Tokenising a context with each of many candidates, without tokenising all of the context each time."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

from tokenizers import Encoding

from compose.engine.candidates import REMEMBERED, Answers
from compose.engine.prefix_tree import shared_length, shared_with_all

_FEWEST_CANDIDATES = 8
_LAST_WORD = re.compile(r"\s+\S+\s*\Z")
_LONGEST_WORD = 64
_NEW_WORD = re.compile(r" \S")

Ends = tuple[str, ...]
"""What each candidate adds to its context."""
Spliced = tuple[list[int], Answers]
"""The context's tokens that outlast all its ends, and each end's from there on."""


class Joins:
    """Only the context's last word is tokenised with the candidates, and contexts that end alike share that work.

    Two tokenisations can be spliced where both have the same token. So that is done only if such a token of the
    last word outlasts every candidate. Where the tokenizer cuts each candidate off as a word before it looks for
    tokens, the context's last character stands in for its last word, and far more contexts end alike.
    """

    def __init__(
        self,
        tokenizer: Any,
        tokenise: Callable[[list[str]], list[list[int]]],
        locate: Callable[[list[str]], list[Encoding]],
    ) -> None:
        self._tokenizer, self._tokenise, self._locate = tokenizer, tokenise, locate
        self._after_character = lru_cache(REMEMBERED)(self._cut_off)
        self._added: tuple[str, ...] = ()

    def spliced(self, rows: Sequence[tuple[str, Ends]], tokens: Sequence[list[int]]) -> list[Spliced | None]:
        """Splice each context's `tokens` with its ends. None stands for a row whose texts must be tokenised whole."""
        if all(len(ends) < _FEWEST_CANDIDATES for _, ends in rows):
            return [None] * len(rows)
        if (added := tuple(self._tokenizer.get_added_vocab())) != self._added:
            self._added = added
            self._after_character.cache_clear()
        # An added token of several words may begin before the last word, and end in a candidate.
        if any(len(token.split()) > 1 for token in added):
            return [None] * len(rows)
        uses, joined = Counter(ends for _, ends in rows), cache(self._joined)

        def splice(context: str, ends: Ends, own: list[int]) -> Spliced | None:
            word = _LAST_WORD.search(context[-_LONGEST_WORD:]) if len(ends) >= _FEWEST_CANDIDATES else None
            if word is None:
                return None
            alone, changed, rests = joined(word[0], ends, uses[ends] > 1)
            if changed >= shared_length(alone[::-1], own[::-1]) or not all(rests):
                return None
            return own[: len(own) - changed], rests

        return [splice(*row, own) for row, own in zip(rows, tokens, strict=True)]

    def _joined(self, word: str, ends: Ends, are_shared: bool) -> tuple[list[int], int, Answers]:
        """A word's own tokens, how many of them some end changes, and each end's tokens from there on."""
        may_cut = are_shared and self._cuts_words and not word[-1].isspace()
        # An added token may swallow the space after it.
        if may_cut and not word.endswith(self._added) and (rests := self._after_character(word[-1], ends)):
            alone, first = self._tokenise([word, word + ends[0]])
            if first == [*alone, *rests[0]]:
                return alone, 0, rests
        alone, *joined = self._tokenise([word + end for end in ("", *ends)])
        kept = shared_with_all(alone, joined)
        return alone, len(alone) - kept, tuple(tuple(one[kept:]) for one in joined)

    def _cut_off(self, character: str, ends: Ends) -> Answers | None:
        """Each end's tokens after a character, if the tokenizer begins a new word with every one of them."""
        if not all(map(_NEW_WORD.match, ends)):
            return None
        alone, *joined = self._locate([character + end for end in ("", *ends)])
        own, cut = alone.ids, len(alone)
        for one in joined:
            if not 0 < cut < len(one) or one.ids[:cut] != own or one.word_ids[cut - 1] == one.word_ids[cut]:
                return None
        return tuple(tuple(one.ids[cut:]) for one in joined)

    @cached_property
    def _cuts_words(self) -> bool:
        return self._tokenizer.is_fast and self._cut_off("a", (" a",)) is not None
