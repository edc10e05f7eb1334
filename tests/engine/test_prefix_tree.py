"""The tree against its definition: one node for each distinct prefix."""

import random

import pytest
import torch

from compose.engine.prefix_tree import PrefixTree
from compose.engine.tree_mask import tree_mask


def random_sequences(seed):
    """So few kinds of token that duplicates, and sequences that are prefixes of others, are common."""
    rng = random.Random(seed)
    return [rng.choices(range(3), k=rng.randint(1, 6)) for _ in range(rng.randint(1, 12))]


def prefix_of_each_node(tree, sequences):
    found = {
        (int(node), tuple(sequence[: depth + 1]))
        for sequence, number in zip(sequences, tree.number, strict=True)
        for depth, node in enumerate(tree.paths[number])
    }
    assert sorted(node for node, _ in found) == list(range(len(tree.nodes)))
    return [prefix for _, prefix in sorted(found)]


def test_nodes_are_the_distinct_prefixes_in_depth_first_order():
    for sequences in map(random_sequences, range(200)):
        tree = PrefixTree.of(sequences)
        expected = sorted({tuple(s[:end]) for s in sequences for end in range(1, len(s) + 1)})
        assert prefix_of_each_node(tree, sequences) == expected
        assert tree.nodes.token.tolist() == [prefix[-1] for prefix in expected]
        assert tree.nodes.depth.tolist() == [len(prefix) - 1 for prefix in expected]


@pytest.mark.parametrize("window", [None, 1, 3])
def test_a_node_sees_itself_and_its_ancestors_within_the_window(window):
    for sequences in map(random_sequences, range(200)):
        tree = PrefixTree.of(sequences)
        prefixes = prefix_of_each_node(tree, sequences)
        expected = [
            [path[: len(key)] == key and len(path) - len(key) < (window or 99) for key in prefixes] for path in prefixes
        ]
        mask = tree_mask(tree.nodes, tree.nodes, window, torch.float32, torch.device("cpu"))
        assert (mask[0, 0] == 0).tolist() == expected
