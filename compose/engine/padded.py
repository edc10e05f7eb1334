"""Length-sorted batches, for models that cannot be packed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from compose.engine.answers import DraftAnswer, Stopping
from compose.engine.greedy import continue_greedily
from compose.engine.hooked import Found, HookedModel
from compose.engine.prefix_tree import Tokens, as_tuples, places_of
from compose.engine.steps import Progress, Reads, Span, Step


@dataclass
class Padded:
    """A way of batching that runs whole sequences, about `size` tokens at a time."""

    network: HookedModel
    size: int
    merges: bool = False
    """Whether a span that begins another's sequence is read from that one's row, and has none of its own."""

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        reads = Reads(spans)
        rows = merged(spans) if self.merges else [[i] for i in range(len(spans))]
        rows.sort(key=lambda row: -len(spans[row[0]].tokens))
        done = 0
        while done < len(rows):
            width = len(spans[rows[done][0]].tokens)
            batch = rows[done : done + max(1, self.size // width)]
            done += len(batch)
            inputs = self._inputs([spans[row[0]].tokens for row in batch]) | {"use_cache": False}
            yield Step(inputs, *reads.in_rows(batch, width))

    def greedy(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[DraftAnswer]:
        """Generate greedily, in batches of one length, since padding on the left would enter a recurrent state."""
        network, drafts, latest = self.network, [DraftAnswer(prompt, stopping) for prompt in prompts], Found({})

        def keep(layer: int, hidden: Tensor) -> Tensor:
            latest.states[layer] = hidden[:, -1].to(network.device, torch.float32, copy=True)
            return hidden

        by_length = sorted(drafts, key=lambda draft: len(draft.prompt))
        for length, group in groupby(by_length, key=lambda draft: len(draft.prompt)):
            members, rows = list(group), max(1, self.size // length)
            for batch in (members[i : i + rows] for i in range(0, len(members), rows)):
                inputs = self._inputs([draft.prompt for draft in batch])
                with network.visiting(layers, keep):
                    continue_greedily(network, inputs, batch, lambda: latest.stacked(layers) if layers else None)
                progress(len(batch))
        return drafts

    def _inputs(self, sequences: list[Tokens]) -> dict[str, Any]:
        # Padding goes on the right, where no real token can see it, so its value does not matter.
        rows = [torch.tensor(sequence) for sequence in sequences]
        return {
            "input_ids": self.network.tensor(pad_sequence(rows, batch_first=True)),
            "attention_mask": self.network.tensor(pad_sequence([torch.ones_like(r) for r in rows], batch_first=True)),
        }


@dataclass
class OneByOne(Padded):
    """A way of batching that gives each whole text a pass of its own, as a user's hook may expect."""

    size: int = 1

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        reads = Reads(spans)
        for text, numbers in places_of((*span.tokens, *span.rest) for span in spans).items():
            yield Step(self._inputs([text]) | {"use_cache": False}, *reads.in_rows([numbers], len(text)))


def merged(spans: Sequence[Span]) -> list[list[int]]:
    """Group the spans' numbers, so that each group's sequences begin its first. Those come in falling order."""
    sequences = as_tuples([span.tokens for span in spans])
    order = sorted(range(len(spans)), key=sequences.__getitem__, reverse=True)
    rows = [order[:1]] if order else []
    for longer, i in pairwise(order):
        if sequences[longer][: len(sequences[i])] == sequences[i]:
            rows[-1].append(i)
        else:
            rows.append([i])
    return rows
