"""The states that are wanted of some texts or chats: means over their spans, and each token's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from compose.conditions import Chars, Pooling
from compose.conversations import from_messages, is_conversation, picked
from compose.engine.encoding import Encoder, Selection
from compose.engine.request import Request, Response
from compose.engine.steps import Span
from compose.errors import CellError, ComposeError, TextError

Texts = Sequence[str] | Sequence[Sequence[Mapping[str, Any]]]
"""Strings, or chats as lists of messages."""


@dataclass(frozen=True)
class StateRequest:
    """The `means` come first in the response, and then the tokens that are kept `apart`."""

    means: list[Selection]
    apart: list[list[Span]]

    def request(self, layers: Sequence[int], site: str) -> Request:
        """Ask for all of them in one pass."""
        means = [runs for selection in self.means for runs in selection]
        sizes = torch.tensor([*map(_count, means), *[1] * sum(map(_count, self.apart))], dtype=torch.long)
        spans = [span for runs in (*means, *self.apart) for span in runs]
        return Request(spans, layers, owners=torch.repeat_interleave(sizes), site=site)

    def pooled(self, response: Response) -> Tensor:
        """Give [texts, layers, width], with a pair's states side by side."""
        states = response.states[: self._n_means].unflatten(0, (len(self.means), -1))
        return states.transpose(1, 2).flatten(2)

    def by_token(self, response: Response) -> list[Tensor]:
        """Give each text's [tokens, layers, width]."""
        return list(response.states[self._n_means :].split(list(map(_count, self.apart))))

    @property
    def _n_means(self) -> int:
        return sum(map(len, self.means))


def each_token(encoder: Encoder, texts: Sequence[str], pooling: Pooling) -> list[list[Span]]:
    """Mark the tokens among which a pooling chooses: those of each text's spans or word, or else all of its own."""
    everywhere = pooling if pooling.method == "word" else replace(pooling, method="mean")
    return [[span for runs in selection for span in runs] for selection in encoder.selected(texts, everywhere)]


def as_read(
    encoder: Encoder, given: Texts, pooling: Pooling | str | Sequence[Chars], site: str | None
) -> tuple[Encoder, list[str], Pooling]:
    """Write any chats as texts, and find the role or the turn that `pooling` may name in them."""
    if isinstance(given, str) or (len(given) and any(isinstance(one, Mapping) for one in given)):
        raise ComposeError("one string or chat was given where a list of them belongs. Write [text].")
    part, _, name = pooling.partition(":") if isinstance(pooling, str) else ("", "", "")
    is_part = part == "role" or (part == "turn" and name.removeprefix("-").isdecimal())
    texts, spans = [], []
    for index, one in enumerate(given):
        try:
            texts.append(one if isinstance(one, str) else from_messages(one))
            if is_part:
                spans.append((picked(texts[-1], name) if part == "role" else picked(texts[-1], turn=int(name)),))
        except CellError as error:
            raise TextError(index, f"cannot be read: {error}") from None
    if len(forms := set(map(is_conversation, texts))) > 1:
        raise ComposeError("the list holds both texts and chats. Give each kind in a call of its own.")
    chosen = Pooling("mean" if part == "role" else "last", spans=tuple(spans)) if is_part else Pooling.of(pooling)
    if True in forms:
        if chosen.ranges and not all(isinstance(one, str) for one in given):
            raise ComposeError('a chat has no one range of characters. Use pooling "role:assistant" or "turn:-1".')
        encoder = encoder.chatting
    return encoder, texts, replace(chosen, site=site or chosen.site)


def _count(runs: Sequence[Span]) -> int:
    return sum(map(len, runs))
