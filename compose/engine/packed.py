"""The prefix tree laid out in packs: no padding, and each node computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers import DynamicCache

from compose.engine.answers import DraftAnswer, Stopping
from compose.engine.greedy import predict
from compose.engine.hooked import HookedModel
from compose.engine.prefix_tree import Ints, Nodes, PrefixTree, Tokens, firsts, ints
from compose.engine.steps import Progress, Reads, Span, Step
from compose.engine.tree_mask import tree_mask


class TreeCache:
    """The keys and values of computed nodes, for as long as later nodes descend from them."""

    def __init__(self, network: HookedModel) -> None:
        self.network = network
        self.nodes = Nodes.none()
        # Built without a config: with one, it would drop keys by their place in the cache.
        self.cache = DynamicCache()

    def admit(self, pack: Nodes) -> dict[str, Any]:
        """Make the model's inputs for `pack`, whose keys the forward pass then adds to the cache."""
        self.nodes += pack
        network = self.network
        window = getattr(network.config, "sliding_window", None) or None
        kinds = getattr(network.config, "layer_types", None) or ["sliding_attention"]
        windows = {"full_attention": None, "sliding_attention": window}
        masks = {kind: tree_mask(pack, self.nodes, windows[kind], network.dtype, network.device) for kind in set(kinds)}
        return {
            "input_ids": network.tensor(pack.token)[None],
            "position_ids": network.tensor(pack.depth)[None],
            "attention_mask": masks if len(masks) > 1 else masks[kinds[0]],  # not every model takes a dict
            "use_cache": True,
            network.cache_argument: self.cache,
        }

    def keep_paths(self, sequences: Ints) -> None:
        """Forget every node that none of the numbered sequences passes through."""
        needed = self.nodes.on_any_path(sequences)
        if not needed.all():
            self.select(np.flatnonzero(needed))

    def select(self, index: Ints) -> None:
        """Keep only the nodes at these places in the cache."""
        self.nodes = self.nodes[index]
        on_device = self.network.tensor(index)
        for layer in self.cache.layers:
            kept = on_device.to(layer.keys.device)  # a spread model's layers lie on several
            layer.keys, layer.values = layer.keys.index_select(-2, kept), layer.values.index_select(-2, kept)


@dataclass
class Packed:
    """A way of batching that runs the tree in depth-first slices of `size` nodes, each with only its ancestors."""

    network: HookedModel
    size: int

    def steps(self, spans: Sequence[Span]) -> Iterator[Step]:
        tree, located = PrefixTree.of([span.tokens for span in spans]), Reads(spans)
        path_start = firsts(ints(list(map(len, tree.paths))))[tree.number]
        wanted = np.concatenate(tree.paths)[path_start[located.span] + located.position]
        order = np.argsort(wanted, kind="stable")
        starts = np.arange(0, len(tree.nodes), self.size)
        cache = TreeCache(self.network)
        for start, reads in zip(starts, np.split(order, np.searchsorted(wanted[order], starts[1:])), strict=True):
            pack = tree.nodes[start : start + self.size]
            cache.keep_paths(pack.first[:1])
            yield Step(cache.admit(pack), reads, wanted[reads] - start)

    def greedy(
        self, prompts: Sequence[Tokens], stopping: Stopping, layers: Sequence[int], progress: Progress
    ) -> list[DraftAnswer]:
        """Generate greedily. A pass holds the next slice of prompts and the newest token of each open answer."""
        network, tree = self.network, PrefixTree.of(prompts)
        ends = ints([path[-1] for path in tree.paths])  # ascending, as the sequences are sorted
        copies = np.bincount(tree.number)
        drafts = [DraftAnswer(tree.nodes.token[path].tolist(), stopping) for path in tree.paths]
        cache = TreeCache(network)
        tips, start = Nodes.none(), 0
        while start < len(tree.nodes) or len(tips):
            fresh = tree.nodes[start : start + max(0, self.size - len(tips))]
            cache.keep_paths(np.concatenate([tips.first, tree.nodes.first[start : start + 1]]))
            ready = np.arange(*np.searchsorted(ends, [start, start + len(fresh)]))
            asking = np.concatenate([tips.first, ready])
            at = np.concatenate([np.arange(len(tips)), len(tips) + ends[ready] - start])
            goes = np.array(predict(network, cache.admit(tips + fresh), at, [drafts[n] for n in asking], layers), bool)
            progress(int(copies[asking[~goes]].sum()))
            going = asking[goes]
            depths = [len(drafts[n].prompt) + len(drafts[n].tokens) - 1 for n in going]
            tips = Nodes(ints([drafts[n].tokens[-1] for n in going]), ints(depths), going, going + 1)
            start += len(fresh)
        return [drafts[number] for number in tree.number]
