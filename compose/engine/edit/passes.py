"""Two ways of laying trials out in forward passes: on copies of tree nodes, or as whole sequences."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compose.engine.edit.tables import ItemTable, TrialTable
from compose.engine.hooked import HookedModel
from compose.engine.packed import TreeCache
from compose.engine.padded import Padded
from compose.engine.prefix_tree import Ints, Nodes, PrefixTree, firsts, ints, unrolled
from compose.engine.steps import Batching, Span

_ITEMS_AT_ONCE = 32


@dataclass(frozen=True)
class CleanStates:
    """The unedited states of the items that are being edited, which stay on the model's device."""

    network: HookedModel
    states: Tensor
    """[rows, layers, width]"""
    layers: list[int]
    row_of: Ints
    """By node of the `ItemTable`."""

    def at(self, nodes: Ints, layer: int) -> Tensor:
        """Copy out the states [nodes, width] of one layer."""
        return self.states[:, self.layers.index(layer)].index_select(0, self.network.tensor(self.row_of[nodes]))


@dataclass(frozen=True)
class Pass:
    """One forward pass over trials that edit the same layer. It must be run before the next is asked for.

    Its copies are numbered trial by trial, and within a trial in the order of the item's nodes.
    """

    inputs: dict[str, Any]
    trials: TrialTable
    rows: Ints
    """The places in the flattened inputs that hold a copy."""
    copies: Ints
    """Which copy each of `rows` holds. Whole sequences hold the context's once each."""
    clean: CleanStates


def packed_passes(
    network: HookedModel, size: int, items: ItemTable, trials: TrialTable, layers: list[int]
) -> Iterator[Pass]:
    """Run the tree once, unedited. As soon as an item is through, give each of its trials its own copy of the
    nodes from the edit on. Copies see the unedited ancestors, and no node sees another trial's copy."""
    tree = PrefixTree.of([sequence for item in items.items for sequence in item.sequences])
    in_tree = _by_node(items, [tree.paths[number] for number in tree.number])
    last_pack = np.maximum.reduceat(in_tree, items.first_node) // size
    ready, kept_until = np.maximum(last_pack[trials.item], last_pack[trials.donor]), last_pack.copy()
    for needed in (trials.item, trials.donor):
        np.maximum.at(kept_until, needed, ready)
    needed_until = np.zeros(len(tree.nodes), dtype=np.int64)
    np.maximum.at(needed_until, in_tree, kept_until.repeat(items.n_nodes))
    # A trial branches off below its last unedited node, or at the root. In depth-first order, a subtree is a range.
    parent = np.where(trials.start > 0, in_tree[items.first_node[trials.item] + trials.start - 1], -1)
    subtree_end = tree.nodes.first.searchsorted(tree.nodes.last)

    layers = sorted({*layers, network.n_layers})  # reading the last layer makes every block store its keys
    cache, kept, states = TreeCache(network), np.empty(0, dtype=np.int64), torch.empty(0)
    for pack, start in enumerate(range(0, len(tree.nodes), size)):
        stay = np.flatnonzero(needed_until[kept] >= pack)
        cache.select(stay)
        nodes = tree.nodes[start : start + size]
        fresh = network.states(cache.admit(nodes), network.tensor(np.arange(len(nodes))), layers)
        states = torch.cat([states[network.tensor(stay)], fresh]) if pack else fresh
        kept = np.concatenate([kept[stay], start + np.arange(len(nodes))])
        clean = CleanStates(network, states, layers, kept.searchsorted(in_tree))
        due = np.flatnonzero(ready == pack)
        for batch in _batches(trials[due[parent[due].argsort(kind="stable")]], trials.n_copies(items), size):
            below = parent[batch.number].searchsorted(np.stack([kept, subtree_end[kept]]))
            rows = np.arange(batch.n_copies(items).sum())
            yield Pass(_copies(cache, below, items, batch), batch, rows, rows, clean)


def plain_passes(
    network: HookedModel, size: int, items: ItemTable, trials: TrialTable, layers: list[int]
) -> Iterator[Pass]:
    """Run each trial as whole sequences through every block, which any model can do."""
    tokens = ints([sum(map(len, item.sequences)) for item in items.items])
    nodes = [np.concatenate(item.tree.paths) for item in items.items]
    depths = [item.tree.nodes.depth[path] for item, path in zip(items.items, nodes, strict=True)]
    for block in np.unique(trials.item // _ITEMS_AT_ONCE):
        some = trials[np.flatnonzero(trials.item // _ITEMS_AT_ONCE == block)]
        needed = np.union1d(some.item, some.donor)
        whole = [Span(sequence, 0) for item in needed for sequence in items.items[item].sequences]
        row_of = np.zeros(len(items.nodes), dtype=np.int64)
        row_of[np.concatenate([items.first_node[i] + nodes[i] for i in needed])] = np.arange(tokens[needed].sum())
        clean = CleanStates(network, token_states(Padded(network, size), whole, layers), layers, row_of)
        for batch in _batches(some[some.item.argsort(kind="stable")], tokens[trials.item], size):
            edited = list(zip(batch.item, batch.start, firsts(batch.n_copies(items)), strict=True))
            spans = [Span(sequence, start) for item, start, _ in edited for sequence in items.items[item].sequences]
            copies = [nodes[item][depths[item] >= start] - start + first for item, start, first in edited]
            (step,) = Padded(network, sys.maxsize).steps(spans)
            yield Pass(step.inputs, batch, step.at, np.concatenate(copies)[step.reads], clean)


def token_states(batching: Batching, spans: Sequence[Span], layers: Sequence[int]) -> Tensor:
    """Read the spans' hidden states, end to end, as [positions, layers, width] on the model's device."""
    network, reads, found = batching.network, [], []
    for step in batching.steps(spans):
        reads.append(step.reads)
        found.append(network.states(step.inputs, network.tensor(step.at), layers))
    return torch.cat(found)[network.tensor(np.argsort(np.concatenate(reads)))]


def _by_node(items: ItemTable, paths: list[Ints]) -> Ints:
    """Give each of the items' own nodes its number in the tree of all, from the paths there of their sequences."""
    found, in_tree = np.empty(len(items.nodes), dtype=np.int64), iter(paths)
    for item, first in zip(items.items, items.first_node, strict=True):
        for path in item.tree.paths:
            found[first + path] = next(in_tree)
    return found


def _copies(cache: TreeCache, below: Ints, items: ItemTable, trials: TrialTable) -> dict[str, Any]:
    """Make the inputs of a pass. `below` [2, cached nodes] is the range of the trials that descend from each node."""
    # Each trial's sequences get numbers of their own, so the tree's usual mask keeps the trials apart.
    numbers = np.concatenate([[0], items.n_sequences[trials.item].cumsum()])
    trial, offset = unrolled(trials.n_copies(items))
    nodes = items.nodes[(items.first_node[trials.item] + trials.start)[trial] + offset]
    seen = np.flatnonzero(below[0] < below[1])
    fork = TreeCache(cache.network)
    fork.nodes = Nodes(cache.nodes.token[seen], cache.nodes.depth[seen], *numbers[below[:, seen]])
    ancestors = cache.network.tensor(seen)
    for block, layer in enumerate(cache.cache.layers):
        index = ancestors.to(layer.keys.device)
        fork.cache.update(layer.keys.index_select(-2, index), layer.values.index_select(-2, index), block)
    return fork.admit(Nodes(nodes.token, nodes.depth, nodes.first + numbers[trial], nodes.last + numbers[trial]))


def _batches(trials: TrialTable, tokens: Ints, size: int) -> Iterator[TrialTable]:
    """Trials of one layer, in their order, in even batches of about `size` tokens at most. `tokens` is by number."""
    for layer in np.unique(trials.layer):
        members = np.flatnonzero(trials.layer == layer)
        ends = tokens[trials.number[members]].cumsum()
        batch = (ends - 1) * -(-ends[-1] // size) // ends[-1]
        yield from (trials[part] for part in np.split(members, np.flatnonzero(np.diff(batch)) + 1))
