"""What an edit is: one change to one item's hidden states at one layer. Plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from compose.engine.encoding import count_nodes
from compose.engine.steps import Span

Change = Callable[[Tensor], Tensor]
"""From the states [positions, width] to their replacement, in float32 on the CPU. It leaves its input as it is."""


@dataclass(frozen=True)
class Item:
    """One context with its candidates."""

    spans: Sequence[Span]
    """A span for each candidate, as `Encoder.choices` gives them."""
    probed: range | None = None
    """The positions whose mean state is read. By default the last of the context."""

    @property
    def last(self) -> range:
        """The position from which the candidates are predicted."""
        return range(self.spans[0].start - 1, self.spans[0].start)

    @cached_property
    def sequences(self) -> list[tuple[int, ...]]:
        """The distinct inputs. A candidate's last token is never one, so one-token candidates share theirs."""
        return list(dict.fromkeys(tuple(span.tokens[:-1]) for span in self.spans))

    @cached_property
    def sequence_of(self) -> list[int]:
        """The place of each candidate in `sequences`."""
        return [self.sequences.index(tuple(span.tokens[:-1])) for span in self.spans]

    @cached_property
    def n_nodes(self) -> int:
        """The number of tokens that are computed for the item, with each shared one counted once."""
        return count_nodes(self.sequences)


@dataclass(frozen=True)
class Donor:
    """The unedited states of another item, which take the place of as many positions."""

    item: int
    at: range


@dataclass(frozen=True)
class Trial:
    """One item, run with one edit. Trials never see each other."""

    item: int
    layer: int
    at: range
    """Positions in the context."""
    change: Change | Donor | None = None
    read: tuple[int, ...] = ()
    """The layers whose state is wanted back."""

    @property
    def needs(self) -> set[int]:
        """The items whose unedited states it is made from."""
        return {self.item, self.change.item} if isinstance(self.change, Donor) else {self.item}


@dataclass(frozen=True)
class Outcome:
    """The scores and hidden states that one trial gave."""

    scores: Tensor
    """[candidates]: summed log-probabilities."""
    states: dict[int, Tensor]
    """For each layer that the trial reads, [width]: the mean over the item's probed positions."""
