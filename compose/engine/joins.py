"""Tokenising a context with each of many candidates, without tokenising all of the context each time."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from compose.engine.prefix_tree import shared_length, shared_with_all

_FEWEST_CANDIDATES = 8
_LAST_WORD = re.compile(r"\s+\S+\s*\Z")
_LONGEST_WORD = 64


class Joins:
    """Only the context's last word is tokenised with the candidates, and contexts that end alike share that work.

    Two tokenisations can be spliced where both have the same token. So that is done only if such a token of the
    last word outlasts every candidate.
    """

    def __init__(self, tokenise: Callable[[list[str]], list[list[int]]], tokenizer: Any) -> None:
        self._tokenise, self._tokenizer = tokenise, tokenizer
        self._known: dict[tuple[str, ...], tuple[list[int], int, list[list[int]]]] = {}

    def spliced(self, context: str, tokens: list[int], ends: Sequence[str]) -> list[list[int]] | None:
        """Give the tokens of the context followed by each of the `ends`, or None if each must be tokenised whole."""
        word = _LAST_WORD.search(context[-_LONGEST_WORD:]) if len(ends) >= _FEWEST_CANDIDATES else None
        if word is None or self._has_phrases:
            return None
        if (key := (word[0], *ends)) not in self._known:
            alone, *joined = self._tokenise([word[0] + end for end in ("", *ends)])
            kept = shared_with_all(alone, joined)
            self._known[key] = alone, kept, [one[kept:] for one in joined]
        alone, kept, rests = self._known[key]
        changed = len(alone) - kept
        if changed >= shared_length(alone[::-1], tokens[::-1]):
            return None
        before = tokens[: len(tokens) - changed]
        return [before + rest for rest in rests]

    @cached_property
    def _has_phrases(self) -> bool:
        """An added token of several words may begin before the last word, and end in a candidate."""
        return any(len(token.split()) > 1 for token in self._tokenizer.get_added_vocab())
