"""Scoring the end of an answer, without which a candidate could never beat one that it begins with."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any

from torch import Tensor

from compose.engine.candidates import REMEMBERED, Answers
from compose.engine.device_copies import to_device
from compose.engine.prefix_tree import Ints, ints
from compose.engine.steps import Span

END = -1
"""Stands as a span's last token for whichever token ends the answer. It is predicted, and is never an input."""

# A line break or closing punctuation, in Latin, Arabic, Devanagari or East Asian script, with no word after it.
_ENDING = re.compile(r" ?[\r\n.,;:!?)\]\"\u201d\u060c\u061f\u0964\u3001\u3002\uff01\uff0c\uff1f]\W*")


@dataclass(frozen=True)
class EndedSpan(Span):
    """A span whose last token is `END`."""

    end_score: Callable[[Tensor], Tensor] = field(kw_only=True)
    """What the end gets, [rows, layers], from the log-probabilities [rows, layers, vocabulary] after the answer."""


def any_of(endings: Ints, log_p: Tensor) -> Tensor:
    """Add up the probabilities of the tokens that count as the end."""
    known = endings[endings < log_p.shape[-1]]  # a tokenizer may have more tokens than its model
    return log_p[..., to_device(known, log_p.device)].logsumexp(dim=-1)


def ending_tokens(tokenizer: Any) -> Ints:
    """List the tokens that end an answer: special ones, line breaks and closing punctuation."""
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    if tokenizer.unk_token_id != tokenizer.eos_token_id:
        special.discard(tokenizer.unk_token_id)
    numbers = sorted(tokenizer.get_vocab().values())
    texts = tokenizer.decode([[number] for number in numbers], clean_up_tokenization_spaces=False)
    return ints([n for n, text in zip(numbers, texts, strict=True) if n in special or _ENDING.fullmatch(text)])


def may_nest(candidates: Sequence[str]) -> bool:
    """Say whether one candidate's text begins another's. Only then can its tokens do so."""
    return _may_nest(tuple(candidates))


@lru_cache(REMEMBERED)
def _may_nest(candidates: tuple[str, ...]) -> bool:
    return any(b.startswith(a) for a, b in pairwise(sorted(text.strip().casefold() for text in candidates)))


def continuations(answers: Answers) -> set[int]:
    """Find the tokens with which one of an item's candidates goes on where another stops."""
    whole = set(answers)
    return {answer[length] for answer in whole for length in range(1, len(answer)) if answer[:length] in whole}
