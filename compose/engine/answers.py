"""An answer as it is written token by token, where it ends, and what is kept of it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from compose.engine.prefix_tree import Tokens
from compose.errors import ComposeError


@dataclass(frozen=True)
class ModelAnswer:
    """A model's answer to one prompt, with its probabilities and hidden states."""

    text: str
    """All that comes before the stop string or the end token, with any white space around it."""
    tokens: list[int]
    """The tokens that hold some of `text`. The last may also hold the start of the stop string."""
    log_probabilities: Tensor
    """[tokens]"""
    cut_off: bool
    """Whether the limit on new tokens came before any stop string or end token."""
    question_state: Tensor
    """[layers, width], at the prompt's last token."""
    answer_state: Tensor
    """[layers, width], the mean over `tokens`. An empty answer has the question's state."""
    score: float
    """The sum of `log_probabilities`, and of the end's where `Backbone.choose` scores one."""


@dataclass(frozen=True)
class Stopping:
    """The rule for where an answer ends. It is that of transformers' `generate`."""

    tokenizer: Any
    limit: int
    end_tokens: Collection[int]
    stop_strings: Sequence[str] = ()
    is_decided: Callable[[list[int]], bool] | None = None
    """A further reason to stop, after which every token is kept."""

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise ComposeError(f"max_new_tokens must be at least 1, not {self.limit}.")
        if not all(self.stop_strings):
            raise ComposeError("a stop string is empty, which would end every answer at once. Remove it.")

    def ending(self, prompt: Tokens, tokens: list[int]) -> tuple[int, str] | None:
        """If the newest token ends the answer, count the tokens that are kept, and give their text past the end."""
        if self.stop_strings and (stopped := self._at_stop_string(prompt, tokens)):
            return stopped
        if tokens[-1] in self.end_tokens:
            return len(tokens) - 1, ""
        return (len(tokens), "") if self.is_decided and self.is_decided(tokens) else None

    def _at_stop_string(self, prompt: Tokens, tokens: list[int]) -> tuple[int, str] | None:
        # A stop string may begin in the prompt. Its last tokens also keep a decoder from dropping a leading space.
        tail = prompt[-max(len(stop.encode()) for stop in self.stop_strings) :]

        def written(count: int) -> str:
            return self.tokenizer.decode([*tail, *tokens[:count]], clean_up_tokenization_spaces=False)

        start, text = len(written(0)), written(len(tokens))
        places = [text.find(stop, max(0, start - len(stop) + 1)) for stop in self.stop_strings]
        if max(places) < 0:
            return None
        answer = text[: min(place for place in places if place >= 0)]
        kept = next(count for count in range(len(tokens) + 1) if written(count).startswith(answer))
        return kept, written(kept)[len(answer) :]


@dataclass
class DraftAnswer:
    """An answer that is still being written."""

    prompt: Tokens
    stopping: Stopping
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    states: list[Tensor] = field(default_factory=list)
    """[layers, width] at the prompt's last token and at each new one; once it is done, the first and the mean."""
    overhang: str | None = None
    """The text of the last token that lies past the answer's end. It is None until the answer has ended."""
    cut_off: bool = False
    end_token: list[int] = field(default_factory=list)
    """The end token that closed the answer, if one did."""

    def advance(self, token: int, log_probability: float, state: Tensor | None) -> bool:
        """Take the state at the last token that was read, and the token that it predicts. Say whether to read that."""
        if self.overhang is None:
            self.tokens.append(token)
            self.log_probabilities.append(log_probability)
            ending = self.stopping.ending(self.prompt, self.tokens)
            self.cut_off = ending is None and len(self.tokens) == self.stopping.limit
            if ending or self.cut_off:
                kept, self.overhang = ending or (len(self.tokens), "")
                self.end_token = [token] if token in self.stopping.end_tokens else []
                del self.tokens[kept:], self.log_probabilities[kept:]
        if state is None:
            return self.overhang is None
        self.states.append(state)
        # A token has a state only once it has been read, so a last token that is kept takes one more step.
        if self.overhang is None or len(self.states) <= len(self.tokens):
            return True
        question, answer = self.states[0], self.states[1 : len(self.tokens) + 1]
        self.states = [question.clone(), torch.stack(answer or [question]).mean(dim=0)]
        return False

    def answer(self, decode: Callable[[Tokens], str]) -> ModelAnswer:
        """Make the finished answer, for which states were read."""
        log_p, (question, answer) = torch.tensor(self.log_probabilities), self.states
        text = decode(self.tokens).removesuffix(self.overhang or "")
        return ModelAnswer(text, self.tokens, log_p, self.cut_off, question, answer, log_p.sum().item())
