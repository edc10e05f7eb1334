"""Scoring the end of an answer, without which a candidate could never beat one that it begins with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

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

    endings: Ints = field(default_factory=lambda: ints([]), compare=False)
    """The tokens that count as the end."""

    def end_score(self, log_p: Tensor) -> Tensor:
        """Add up the endings' probabilities, from the log-probabilities [layers, vocabulary] after the answer."""
        known = self.endings[self.endings < log_p.shape[-1]]  # a tokenizer may have more tokens than its model
        return log_p[:, to_device(known, log_p.device)].logsumexp(dim=-1)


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
    return any(b.startswith(a) for a, b in pairwise(sorted(text.strip().casefold() for text in candidates)))


def continuations(spans: Sequence[Span]) -> set[int]:
    """Find the tokens with which one of an item's candidates goes on where another stops."""
    answers = {tuple(span.read) for span in spans}
    return {answer[length] for answer in answers for length in range(1, len(answer)) if answer[:length] in answers}


def with_endings(spans: Sequence[Span], endings: Ints) -> list[Span]:
    """Have all of an item's candidates score their end. The "." of "1.5" does not count as the end of "1"."""
    allowed = np.setdiff1d(endings, list(continuations(spans)))
    return [EndedSpan([*span.tokens, END], span.start, endings=allowed) for span in spans]
