"""The check at load: does this model give the same values packed as it does plainly?

The prefix tree falls back to forking the cache, and that to padded batches. In half precision, a mixture of experts may
route a token differently when packed, and then fails the check.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compose.engine.attention import grouped_attentions
from compose.engine.forked import Forked
from compose.engine.head import Head
from compose.engine.hooked import HookedModel
from compose.engine.last_block import skippable_parts
from compose.engine.packed import TreeCache
from compose.engine.prefix_tree import PrefixTree
from compose.engine.tolerance import differ
from compose.errors import first_line
from compose.models.devices import is_out_of_memory

_SHARED, _DISTINCT = 5, 7
_STRANGERS = 1024
_WINDOW = 6


class SelfCheck:
    """The check at load compares the engine with a plain forward pass, on three sequences with a common start."""

    def __init__(self, network: HookedModel, vocabulary: int) -> None:
        self.network = network
        tokens = np.random.default_rng(0).integers(vocabulary, size=(3, _SHARED + _DISTINCT))
        tokens[:, :_SHARED] = tokens[0, :_SHARED]
        self.sequences = tokens.tolist()
        inputs = {"input_ids": network.tensor(tokens), "use_cache": False}
        with _short_window(network.config):
            self.plain = network.logits(inputs, network.tensor(np.arange(tokens.size))).unflatten(0, tokens.shape)

    def looks_ahead(self) -> bool:
        """Say whether later tokens change the output at earlier ones, as in an encoder."""
        return self._differ(self.plain[0, :_SHARED], self.plain[1, :_SHARED])

    def packing_fault(self) -> str | None:
        """Say why the model cannot be packed, or return None if it can."""
        kinds = set(getattr(self.network.config, "layer_types", None) or [])
        if others := kinds - {"full_attention", "sliding_attention"}:
            return f"it has {', '.join(sorted(others))} layers"
        if (attention := self.network.config._attn_implementation) not in ("sdpa", "eager", None):
            return f"its attention, {attention}, takes no tree of tokens"
        self.network.grouped = grouped_attentions(self.network.blocks)
        if self.network.grouped and self._tree_fault() is None:
            return None
        self.network.grouped = []
        return self._tree_fault()

    def _tree_fault(self) -> str | None:
        try:
            with _short_window(self.network.config):
                packed = self._packed_logits()
        except Exception as error:  # each architecture refuses a tree's mask or cache in its own way
            if is_out_of_memory(error):
                raise
            return f"it refuses a tree of tokens: {first_line(error)}"
        return "its packed values differ from a plain pass" if self._differ(packed, self.plain) else None

    def can_fork(self, stepwise: bool) -> bool:
        """Say whether the model goes on rightly from copies of its cache, by one token or else by several."""
        network, forked = self.network, Forked(self.network, 0)
        middle, end = (_SHARED + 1, _SHARED + 2) if stepwise else (_SHARED + 4, _SHARED + _DISTINCT)

        def logits(cache: Any, rows: list[int], start: int, stop: int) -> Tensor:
            inputs = forked.inputs(cache, [self.sequences[row][start:stop] for row in rows], start)
            return network.logits(inputs, network.tensor(np.arange(len(rows) * (stop - start))))

        def agrees(cache: Any, rows: list[int], start: int, stop: int) -> bool:
            return not self._differ(logits(cache, rows, start, stop), self.plain[rows, start:stop].flatten(0, 1))

        try:
            with _short_window(network.config):
                return (
                    agrees(trunk := forked.fork(None, [0]), [0], 0, _SHARED)
                    and agrees(branches := forked.fork(trunk, [0, 0, 0]), [0, 1, 2], _SHARED, middle)
                    and agrees(forked.fork(branches, [2, 0]), [2, 0], middle, end)
                    and agrees(branches, [0, 1, 2], middle, middle + 1)
                    # Half precision's tolerance could hide a recurrent state that is dropped, but NaN in it must show.
                    and (not _spoil_states(trunk) or bool(logits(trunk, [0], _SHARED, middle).isnan().all()))
                )
        except Exception as error:  # a model with a cache of its own making
            if is_out_of_memory(error):
                raise
            return False

    def find_short_cuts(self, has_head: bool) -> None:
        """Find the head, and the parts of each block that may skip the tokens that are not read."""
        network = self.network
        inputs = {"input_ids": network.tensor([self.sequences[0][:_SHARED]]), "use_cache": False}
        network.head = Head.find(network.model, network.decoder, inputs) if has_head else None
        network.skippable = skippable_parts(list(network.blocks), lambda: network.decoder(**inputs))

    def _packed_logits(self) -> Tensor:
        network, tree = self.network, PrefixTree.of(self.sequences)
        cache, cut = TreeCache(network), _SHARED + 2
        head = network.logits(cache.admit(tree.nodes[:cut]), network.tensor(np.arange(cut)))
        # In real packs, an ancestor may lie far back in the cache. Put keys that no node may see in between:
        # that shows up any model that measures distance by place in the cache, not by position.
        cache.select(np.concatenate([np.arange(cut), np.zeros(_STRANGERS, dtype=np.int64)]))
        cache.nodes.last[cut:] = 0
        rest = tree.nodes[cut:]
        tail = network.logits(cache.admit(rest), network.tensor(np.arange(len(rest))))
        return torch.cat([head, tail])[network.tensor(np.stack([tree.paths[n] for n in tree.number]))]

    def _differ(self, a: Tensor, b: Tensor) -> bool:
        return differ(a, b, self.network.dtype)


def _spoil_states(cache: Any) -> bool:
    """Fill a cache's recurrent states with NaN, and say whether it has any."""
    held = [getattr(layer, "recurrent_states", None) for layer in cache.layers]
    states = [state for some in held for state in (some.values() if isinstance(some, dict) else [some])]
    return bool([state.fill_(torch.nan) for state in states if isinstance(state, Tensor)])


@contextmanager
def _short_window(config: Any) -> Iterator[None]:
    """Make the check's sequences outgrow the sliding window: some configs name one that the model ignores."""
    window = getattr(config, "sliding_window", None)
    if window:
        config.sliding_window = min(window, _WINDOW)
    try:
        yield
    finally:
        if window:
            config.sliding_window = window
