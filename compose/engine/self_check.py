"""The check at load: does this model give the same values packed as it does plainly?"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compose.engine.head import Head
from compose.engine.hooked import HookedModel
from compose.engine.packed import TreeCache
from compose.engine.prefix_tree import PrefixTree
from compose.engine.tolerance import TOLERANCE as TOLERANCE
from compose.engine.tolerance import differ
from compose.errors import first_line

_SHARED, _DISTINCT = 5, 7
_STRANGERS = 1024
_WINDOW = 6


class SelfCheck:
    """The check at load compares the engine with a plain forward pass, on three sequences with a common start."""

    @torch.no_grad()
    def __init__(self, network: HookedModel, vocabulary: int) -> None:
        self.network = network
        tokens = np.random.default_rng(0).integers(vocabulary, size=(3, _SHARED + _DISTINCT))
        tokens[:, :_SHARED] = tokens[0, :_SHARED]
        self.sequences = tokens.tolist()
        with _short_window(network.config):
            self.plain = network.model(input_ids=network.tensor(tokens), use_cache=False).logits
        self.plain = self.plain.to(network.device, torch.float32)

    def looks_ahead(self) -> bool:
        """Say whether later tokens change the output at earlier ones, as in an encoder."""
        return self._differ(self.plain[0, :_SHARED], self.plain[1, :_SHARED])

    def packing_fault(self) -> str | None:
        """Say why the model cannot be packed, or return None if it can."""
        kinds = set(getattr(self.network.config, "layer_types", None) or [])
        if others := kinds - {"full_attention", "sliding_attention"}:
            return f"it has {', '.join(sorted(others))} layers"
        try:
            with _short_window(self.network.config):
                packed = self._packed_logits()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # each architecture refuses a tree's mask or cache in its own way
            return f"it refuses a tree of tokens: {first_line(error)}"
        return "its packed values differ from a plain pass" if self._differ(packed, self.plain) else None

    @torch.no_grad()
    def allow_skipping_unread(self) -> None:
        """Let the last block's MLP skip the tokens that are not read, if that changes nothing at the others."""
        network = self.network
        at = network.tensor([_SHARED + 1, 2 * (_SHARED + _DISTINCT) - 1])
        network.skips_unread = True
        try:
            with _short_window(network.config), network.reading_only(at):
                found = network.logits({"input_ids": network.tensor(self.sequences[:2]), "use_cache": False}, at)
        except Exception:  # an MLP that takes or gives more than one tensor
            network.skips_unread = False
        else:
            network.skips_unread = not self._differ(found, self.plain.flatten(0, 1)[at])

    def find_head(self) -> None:
        """Let the head run by itself, if that gives the logits of the whole model."""
        network = self.network
        inputs = {"input_ids": network.tensor([self.sequences[0][:_SHARED]]), "use_cache": False}
        network.head = Head.find(network.model, network.decoder, inputs)

    @torch.no_grad()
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
