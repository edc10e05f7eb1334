"""What an edit is: a change to items' hidden states at one layer. Plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from compose.engine.prefix_tree import Ints, PrefixTree
from compose.engine.steps import Span


@dataclass(frozen=True)
class EncodedItem:
    """One context with its candidates."""

    spans: Sequence[Span]
    """A span for each candidate, as `Encoder.choices` gives them."""
    probed: range | None = None
    """The positions whose mean state is read. By default the last of the context."""
    whole: bool = False
    """Whether the candidates' last tokens are inputs too. Only a user's hook can tell."""

    @property
    def last(self) -> range:
        """The position from which the candidates are predicted."""
        return range(self.spans[0].start - 1, self.spans[0].start)

    @cached_property
    def sequences(self) -> list[tuple[int, ...]]:
        """The distinct inputs, sorted. Without a candidate's last token, one-token candidates share theirs."""
        return sorted(set(self._inputs))

    @cached_property
    def tree(self) -> PrefixTree:
        """The tree of the candidates' inputs. It begins with the context, whose nodes are numbered by position."""
        return PrefixTree.of(self._inputs)

    @property
    def _inputs(self) -> list[tuple[int, ...]]:
        return [tuple(span.tokens if self.whole else span.tokens[:-1]) for span in self.spans]


@dataclass(frozen=True)
class EditedTokens:
    """Where the states that a change is given come from. Each field is [tokens], and a trial's tokens are adjacent."""

    trial: Tensor
    """The trial's place in its `Trials`."""
    offset: Tensor
    """How many of that trial's edited tokens come before this one."""
    length: Tensor
    """How many tokens that trial edits."""

    @property
    def is_last(self) -> Tensor:
        """Whether each token is the last that its trial edits."""
        return self.offset == self.length - 1

    def mean(self, states: Tensor) -> Tensor:
        """Replace each of the states [tokens, width] by the mean of its trial's."""
        first = torch.arange(len(states), device=states.device) - self.offset
        return torch.zeros_like(states).index_add_(0, first, states)[first] / self.length[:, None]


Change = Callable[[Tensor, EditedTokens], Tensor]
"""From the states [tokens, width] of many trials to their replacement, in float32 on the model's device."""


@dataclass(frozen=True)
class Donors:
    """For each trial, the item whose unedited states take the place of its own, and the first position there."""

    items: Ints
    starts: Ints


@dataclass(frozen=True)
class Trials:
    """Runs of items with one kind of edit at one layer. Arrays are [trials], and trials never see each other."""

    layer: int
    items: Ints
    starts: Ints
    stops: Ints
    """With `starts`, the edited positions in each item's context."""
    change: Change | Donors | None = None
    read: tuple[int, ...] = ()
    """The layers whose state is wanted back."""


@dataclass(frozen=True)
class Outcomes:
    """The scores and hidden states that some `Trials` gave, on the CPU."""

    scores: Tensor
    """[trials, candidates]: summed log-probabilities, and minus infinity beyond an item's own candidates."""
    states: Tensor
    """[trials, read layers, width]: the mean over the item's probed positions."""
