"""Shared prefixes for models that cannot be packed, such as those with state-space or linear-attention layers.

Such a layer sums up all earlier tokens in one state, from which no mask can take any out. So a large branch of the
prefix tree is run once, and the model's cache is then copied for each sequence below it.

In transformers, the layers of Mamba and Jamba resume from a cache only one token at a time, so they fork only where
that halves the work, and not in generation.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from compose.engine.answers import DraftAnswer, Stopping
from compose.engine.greedy import predict
from compose.engine.hooked import HookedModel
from compose.engine.padded import merged
from compose.engine.prefix_tree import Tokens, shared_length
from compose.engine.steps import Progress, Reads, Span, Step

_SHORTEST_BRANCH = 4
_WORTH_A_PASS = 1 / 12  # of a pass's tokens, the fewest that a fork must save
# Every row has its own copy of the cache, so it counts as at least this many tokens, and this share of those cached.
_ROW_TOKENS, _CACHED_SHARE = 16, 1 / 8


@dataclass(frozen=True)
class Branch:
    """The positions from `start` to `stop`, which the sorted sequences from `first` to `last` have in common."""

    first: int
    last: int
    start: int
    stop: int
    below: Sequence["Branch"] = ()


@dataclass
class Forked:
    """A way of batching that runs the tree's large branches once, and the rest in padded batches below them."""

    network: HookedModel
    size: int
    stepwise: bool = False
    """Whether the model goes on from a cache only one token at a time, as transformers' first Mamba does."""

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        groups = merged(spans)[::-1]
        sequences = [spans[group[0]].tokens for group in groups]
        # The reads and their positions, sequence by sequence, so that a branch's lie together.
        reads, positions = Reads(spans).in_rows(groups, width=0)
        bounds = np.cumsum([0, *(sum(len(spans[i]) for i in group) for group in groups)])

        def read_on(branch: Branch) -> np.ndarray:
            places = np.arange(bounds[branch.first], bounds[branch.last])
            return places[(branch.start <= positions[places]) & (positions[places] < branch.stop)]

        def descend(cache: Any, parents: Sequence[Branch]) -> Iterator[Step]:
            start = parents[0].stop
            for batch in self._batches([(row, child) for row, parent in enumerate(parents) for child in parent.below]):
                rows, branches = zip(*batch, strict=True)
                fork, tokens = self.fork(cache, rows), [sequences[b.first][start : b.stop] for b in branches]
                places, goes_on = list(map(read_on, branches)), bool(branches[0].below)
                row = np.repeat(np.arange(len(rows)), list(map(len, places)))
                found, column = reads[np.concatenate(places)], positions[np.concatenate(places)] - start
                width = 1 if self.stepwise and start else len(tokens[0])
                for low in range(0, len(tokens[0]), width):
                    inputs = self.inputs(fork, [some[low : low + width] or [0] for some in tokens], start + low)
                    here, whole = column // width == low // width, goes_on or width < len(tokens[0])
                    yield Step(inputs, found[here], (row * width + column - low)[here], whole)
                if goes_on:
                    yield from descend(fork, branches)

        yield from descend(None, [Branch(0, len(sequences), 0, 0, self._branches(sequences, 0, len(sequences), 0))])

    def greedy(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[DraftAnswer]:
        """Generate greedily below the prefix that all prompts share, in batches of one length."""
        network, drafts = self.network, [DraftAnswer(prompt, stopping) for prompt in prompts]
        shared = min((min(shared_length(prompts[0], prompt), len(prompt) - 1) for prompt in prompts), default=0)
        trunk = None
        if len(prompts) < 2 or shared < _SHORTEST_BRANCH or self.stepwise:
            shared = 0
        if shared:
            trunk = self.fork(None, [0])
            network.run(self.inputs(trunk, [prompts[0][:shared]], 0), network.tensor([0]), [], predicts=True)
        by_length = sorted(drafts, key=lambda draft: len(draft.prompt))
        for length, group in groupby(by_length, key=lambda draft: len(draft.prompt)):
            members, count = list(group), self._rows(shared, length)
            for batch in (members[i : i + count] for i in range(0, len(members), count)):
                self._write(self.fork(trunk, [0] * len(batch)), batch, shared, layers)
                progress(len(batch))
        return drafts

    def fork(self, cache: Any, rows: Sequence[int]) -> Any:
        """Copy some rows of a cache, in any order and any number of times. Without one, start an empty cache."""
        if cache is None:
            return DynamicCache(config=self.network.config)
        copy = deepcopy(cache)
        copy.reorder_cache(self.network.tensor(rows))
        return copy

    def inputs(self, cache: Any, rows: Sequence[Tokens], start: int) -> dict[str, Any]:
        """Make the model's inputs for rows of tokens that follow the `start` tokens in a cache."""
        network = self.network
        # Padding goes on the right, where no real token can see it. Nothing is run after a padded batch.
        tokens = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
        inputs = {"input_ids": network.tensor(tokens), "use_cache": True, network.cache_argument: cache}
        if "position_ids" in network.arguments:
            inputs["position_ids"] = network.tensor(np.tile(start + np.arange(tokens.shape[1]), (len(rows), 1)))
        return inputs

    def _write(self, cache: Any, drafts: list[DraftAnswer], start: int, layers: Sequence[int]) -> None:
        rows = [draft.prompt[start:] for draft in drafts]
        while drafts:
            at = np.arange(1, len(rows) + 1) * len(rows[0]) - 1
            going = np.flatnonzero(predict(self.network, self.inputs(cache, rows, start), at, drafts, layers))
            if 0 < len(going) < len(drafts):
                cache.reorder_cache(self.network.tensor(going))
            start, drafts = start + len(rows[0]), [drafts[row] for row in going]
            rows = [draft.tokens[-1:] for draft in drafts]

    def _branches(self, sequences: Sequence[Tokens], first: int, last: int, start: int) -> list[Branch]:
        """Cut some sorted sequences, none of which begins another, from `start` on into large branches and leaves."""
        found, waiting = [], [(first, last)]
        while waiting:
            low, high = waiting.pop()
            stop = shared_length(sequences[low], sequences[high - 1])
            if high - low == 1:
                found.append(Branch(low, high, start, stop))
            elif self._is_large(sequences[low:high], start, stop):
                found.append(Branch(low, high, start, stop, self._branches(sequences, low, high, stop)))
            else:
                cuts = [i for i in range(low + 1, high) if sequences[i][stop] != sequences[i - 1][stop]]
                waiting += zip([low, *cuts], [*cuts, high], strict=True)
        return found

    def _is_large(self, below: Sequence[Tokens], start: int, stop: int) -> bool:
        """Whether running the positions from `start` to `stop` only once is worth the smaller passes."""
        if self.stepwise:  # passes of one token a row are slow, so half of the work must go, and enough rows remain
            halved = sum(map(len, below)) <= 2 * stop * len(below)
            if start or not halved or len(below) < self._rows(stop, stop + 1) / 4:
                return False
        return stop - start >= _SHORTEST_BRANCH and (len(below) - 1) * (stop - start) >= _WORTH_A_PASS * self.size

    def _batches(self, children: list[tuple[int, Branch]]) -> Iterator[list[tuple[int, Branch]]]:
        """Leaves go together, the longest first. A branch takes no padding, so it goes with those of its length."""
        children.sort(key=lambda child: (bool(child[1].below), -child[1].stop))
        for _, group in groupby(children, key=lambda child: child[1].stop if child[1].below else None):
            members = list(group)
            while members:
                count = self._rows(members[0][1].start, members[0][1].stop)
                yield members[:count]
                del members[:count]

    def _rows(self, start: int, stop: int) -> int:
        width = 1 if self.stepwise and start else stop - start
        return max(1, int(self.size // max(width, _ROW_TOKENS, _CACHED_SHARE * start)))
