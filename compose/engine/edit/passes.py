"""Two ways of laying trials out in forward passes: on copies of tree nodes, or as whole sequences."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compose.engine.edit.trials import Item, Trial
from compose.engine.hooked import HookedModel
from compose.engine.packed import TreeCache
from compose.engine.padded import Padded
from compose.engine.prefix_tree import Ints, PrefixTree
from compose.engine.steps import Batching, Span

Clean = Callable[[int, int, slice, int], Tensor]
"""Unedited states [positions, width], by item, place among its sequences, positions and layer."""

_ITEMS_AT_ONCE = 32


@dataclass(frozen=True)
class Pass:
    """One forward pass over trials that edit the same layer. It must be run before the next is asked for."""

    inputs: dict[str, Any]
    trials: list[int]
    rows: list[list[Ints]]
    """By trial and sequence: where the positions from the first edited one on lie in the flattened inputs."""
    clean: Clean


@torch.no_grad()
def packed_passes(network: HookedModel, size: int, items: Sequence[Item], trials: Sequence[Trial]) -> Iterator[Pass]:
    """Run the tree once, unedited. As soon as an item is through, give each of its trials its own copy of the
    nodes from the edit on. Copies see the unedited ancestors, and no node sees another trial's copy."""
    tree = PrefixTree.of([sequence for item in items for sequence in item.sequences])
    numbers = iter(tree.number)
    paths = [[tree.paths[next(numbers)] for _ in item.sequences] for item in items]
    last_pack = [max(path[-1] for path in of_item) // size for of_item in paths]
    ready, kept_until = defaultdict(list), list(last_pack)
    for index, trial in enumerate(trials):
        pack = max(last_pack[item] for item in trial.needs)
        ready[pack].append(index)
        for item in trial.needs:
            kept_until[item] = max(kept_until[item], pack)
    needed_until = np.zeros(len(tree.nodes), dtype=np.int64)
    for item in np.argsort(kept_until):
        needed_until[np.concatenate(paths[item])] = kept_until[item]

    # Reading the last layer makes every block store its keys.
    layers = sorted({*_layers_needed(trials), network.n_layers})
    cache, kept, states = TreeCache(network), np.empty(0, dtype=np.int64), torch.empty(0)

    def clean(item: int, sequence: int, at: slice, layer: int) -> Tensor:
        return states[torch.from_numpy(kept.searchsorted(paths[item][sequence][at])), layers.index(layer)]

    for pack, start in enumerate(range(0, len(tree.nodes), size)):
        stay = np.flatnonzero(needed_until[kept] >= pack)
        cache.select(stay)
        nodes = tree.nodes[start : start + size]
        fresh = network.states(cache.admit(nodes), network.tensor(np.arange(len(nodes))), layers).cpu()
        states = torch.cat([states[torch.from_numpy(stay)], fresh]) if pack else fresh
        kept = np.concatenate([kept[stay], start + np.arange(len(nodes))])
        for batch in _batches(ready[pack], trials, lambda t: items[t.item].n_nodes - t.at.start, size):
            places = [([kept.searchsorted(path) for path in paths[trials[i].item]], trials[i].at.start) for i in batch]
            inputs, rows = _copies(cache, places)
            yield Pass(inputs, batch, rows, clean)


def plain_passes(network: HookedModel, size: int, items: Sequence[Item], trials: Sequence[Trial]) -> Iterator[Pass]:
    """Run each trial as whole sequences through every block, which any model can do."""
    layers = _layers_needed(trials)
    states: dict[tuple[int, int], Tensor] = {}

    def clean(item: int, sequence: int, at: slice, layer: int) -> Tensor:
        return states[item, sequence][at, layers.index(layer)]

    by_item = sorted(range(len(trials)), key=lambda i: trials[i].item)
    for _, some in groupby(by_item, key=lambda i: trials[i].item // _ITEMS_AT_ONCE):
        indices = list(some)
        needed = sorted({item for i in indices for item in trials[i].needs})
        keys = [(item, place) for item in needed for place in range(len(items[item].sequences))]
        whole = [Span(items[item].sequences[place], 0) for item, place in keys]
        states = dict(zip(keys, token_states(Padded(network, size), whole, layers), strict=True))
        for batch in _batches(indices, trials, lambda t: sum(map(len, items[t.item].sequences)), size):
            spans = [[Span(tokens, trials[i].at.start) for tokens in items[trials[i].item].sequences] for i in batch]
            flat = [span for of_trial in spans for span in of_trial]
            (step,) = Padded(network, sys.maxsize).steps(flat)
            rows = iter(np.split(step.at[np.argsort(step.reads)], np.cumsum([len(span) for span in flat])))
            yield Pass(step.inputs, batch, [[next(rows) for _ in of_trial] for of_trial in spans], clean)


@torch.no_grad()
def token_states(batching: Batching, spans: Sequence[Span], layers: Sequence[int]) -> tuple[Tensor, ...]:
    """Read each span's hidden states, as [positions, layers, width]."""
    network, reads, found = batching.network, [], []
    for step in batching.steps(spans):
        reads.append(step.reads)
        found.append(network.states(step.inputs, network.tensor(step.at), layers).cpu())
    return torch.cat(found)[torch.from_numpy(np.argsort(np.concatenate(reads)))].split([len(span) for span in spans])


def _copies(cache: TreeCache, trials: list[tuple[list[Ints], int]]) -> tuple[dict[str, Any], list[list[Ints]]]:
    """Inputs and rows for trials that are given as their paths through the cache, and their first edited position."""
    # A second tree, whose tokens are places in the cache. From its edit on, each trial has numbers of its own,
    # so the trials branch apart there and the tree's usual mask keeps them apart.
    count = len(cache.nodes)
    tree = PrefixTree.of(
        [
            [*path[:start].tolist(), *(path[start:] + count * number).tolist()]
            for number, (paths, start) in enumerate(trials, 1)
            for path in paths
        ]
    )
    is_copy, source = tree.nodes.token >= count, tree.nodes.token % count
    nodes = replace(tree.nodes, token=cache.nodes.token[source])
    fork = TreeCache(cache.network)
    fork.nodes = nodes[~is_copy]
    ancestors = cache.network.tensor(source[~is_copy])
    for block, layer in enumerate(cache.cache.layers):
        index = ancestors.to(layer.keys.device)
        fork.cache.update(layer.keys.index_select(-2, index), layer.values.index_select(-2, index), block)
    row, numbers = is_copy.cumsum() - 1, iter(tree.number)
    rows = [[row[tree.paths[next(numbers)][start:]] for _ in paths] for paths, start in trials]
    return fork.admit(nodes[is_copy]), rows


def _layers_needed(trials: Sequence[Trial]) -> list[int]:
    return sorted({layer for trial in trials for layer in (trial.layer, *trial.read)})


def _batches(
    indices: list[int], trials: Sequence[Trial], tokens: Callable[[Trial], int], size: int
) -> Iterator[list[int]]:
    """Trials of one layer, in even batches of about `size` tokens at most."""
    for _, same in groupby(sorted(indices, key=lambda i: trials[i].layer), key=lambda i: trials[i].layer):
        members = np.fromiter(same, dtype=np.int64)
        ends = np.cumsum([tokens(trials[i]) for i in members])
        batch = (ends - 1) * -(-ends[-1] // size) // ends[-1]
        yield from (part.tolist() for part in np.split(members, np.flatnonzero(np.diff(batch)) + 1))
