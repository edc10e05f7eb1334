"""What every peer does alike: it tokenises with the model's own tokenizer, and can score and generate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor
from transformers import AutoTokenizer

Pairs = Sequence[Sequence[str]]
Tokens = tuple[int, ...]
Stop = Callable[[str], bool]
"""Tells from the text so far whether an answer is complete."""


class Scored(NamedTuple):
    """A context with one candidate, whose first token is at `start`."""

    tokens: Tokens
    start: int


class Peer(ABC):
    """A peer runs one causal language model."""

    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)

    @abstractmethod
    def scores(self, pairs: Pairs, batch_size: int) -> Tensor:
        """Sum the log-probabilities of each (context, candidate) pair's candidate."""

    @abstractmethod
    def generate(self, prompts: Sequence[str], limit: int, stop: Stop, batch_size: int) -> list[list[int]]:
        """Continue each prompt greedily, for at most `limit` tokens."""

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        return list(map(tuple, self.tokenizer(list(texts)).input_ids))

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def by_input(self, pairs: Pairs) -> dict[Tokens, dict[int, Scored]]:
        """Group the numbered pairs by the tokens that the model must read, which one-token candidates share."""
        contexts, joined = self.encode([a for a, _ in pairs]), self.encode([a + b for a, b in pairs])
        groups: dict[Tokens, dict[int, Scored]] = {}
        for index, (context, tokens) in enumerate(zip(contexts, joined, strict=True)):
            pair = Scored(tokens, len(context)) if context else Scored((self.tokenizer.eos_token_id, *tokens), 1)
            groups.setdefault(pair.tokens[:-1], {})[index] = pair
        return groups


def first_predicting(group: dict[int, Scored]) -> int:
    """Find the first position of an input whose logits are needed."""
    return min(pair.start for pair in group.values()) - 1


def summed(log_p: Tensor, pair: Scored) -> Tensor:
    """Score a candidate, given the log-probabilities [positions, vocabulary] at its input's last positions."""
    targets = list(pair.tokens[pair.start :])
    return log_p[range(len(log_p) - len(targets), len(log_p)), targets].sum()


def shared_length(sequences: Sequence[Tokens]) -> int:
    """Count the tokens with which all of the sequences begin."""
    first, last = min(sequences), max(sequences)
    return next((at for at, token in enumerate(first) if token != last[at]), len(first))


def first_line_is_complete(text: str) -> bool:
    return "\n" in text.lstrip()


def has_line_break(text: str) -> bool:
    return "\n" in text
