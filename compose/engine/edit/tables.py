"""Items and trials as columns of numbers, so that a pass is laid out with no Python for each trial."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compose.engine.edit.trials import Donors, EncodedItem, Trials
from compose.engine.prefix_tree import Ints, Nodes, firsts, ints, unrolled
from compose.errors import ComposeError


@dataclass(frozen=True)
class ItemTable:
    """The items' own trees, end to end, and the tokens that their candidates are scored on."""

    items: Sequence[EncodedItem]
    nodes: Nodes
    first_node: Ints
    """[items], as are the fields down to `n_scored`. Position p of an item's context is node `first_node` + p."""
    n_nodes: Ints
    n_sequences: Ints
    n_candidates: Ints
    context: Ints
    """The number of tokens in the context."""
    probed_start: Ints
    n_probed: Ints
    first_scored: Ints
    n_scored: Ints
    predictor: Ints
    """[scored tokens], as are the rest: the node that predicts the token, counted from its item's first."""
    target: Ints
    candidate: Ints

    @classmethod
    def of(cls, items: Sequence[EncodedItem]) -> "ItemTable":
        """Tabulate the items."""
        trees, probed = [item.tree for item in items], [item.probed or item.last for item in items]
        n_nodes = ints([len(tree.nodes) for tree in trees])
        n_scored = ints([sum(map(len, item.spans)) for item in items])
        spans = [
            (item.tree.paths[number][span.start - 1 : span.stop - 1], span.read, np.full(len(span), place))
            for item in items
            for place, (span, number) in enumerate(zip(item.spans, item.tree.number, strict=True))
        ]
        return cls(
            items,
            Nodes(*map(np.concatenate, zip(*(vars(tree.nodes).values() for tree in trees), strict=True))),
            firsts(n_nodes),
            n_nodes,
            ints([len(tree.paths) for tree in trees]),
            ints([len(item.spans) for item in items]),
            ints([item.last.stop for item in items]),
            ints([at.start for at in probed]),
            ints([len(at) for at in probed]),
            firsts(n_scored),
            n_scored,
            *map(np.concatenate, zip(*spans, strict=True)),
        )


@dataclass(frozen=True)
class TrialTable:
    """The trials of several `Trials`. Every field is [trials]."""

    number: Ints
    """The trial's place among all."""
    group: Ints
    """Which `Trials` it belongs to."""
    place: Ints
    """Its place there."""
    layer: Ints
    item: Ints
    start: Ints
    stop: Ints
    donor: Ints
    """The item whose unedited states the edit starts from, which is the trial's own unless it is patched."""
    donor_start: Ints

    @classmethod
    def of(cls, groups: Sequence[Trials], items: ItemTable) -> "TrialTable":
        """Tabulate the trials, and refuse any that reaches outside a context."""
        group, place = unrolled(ints([len(trials.items) for trials in groups]))
        donors = [g.change if isinstance(g.change, Donors) else Donors(g.items, g.starts) for g in groups]
        columns = ((g.items, g.starts, g.stops, d.items, d.starts) for g, d in zip(groups, donors, strict=True))
        layer = ints([trials.layer for trials in groups])[group]
        table = cls(np.arange(len(group)), group, place, layer, *map(np.concatenate, zip(*columns, strict=True)))
        for item, start in ((table.item, table.start), (table.donor, table.donor_start)):
            stop = start + table.stop - table.start
            for at in np.flatnonzero((start < 0) | (stop <= start) | (stop > items.context[item])):
                raise ComposeError(
                    f"item {item[at]} cannot be edited from position {start[at]} to {stop[at]}. "
                    "Give positions inside its context."
                )
        return table

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, index: Ints) -> "TrialTable":
        return TrialTable(*(column[index] for column in vars(self).values()))

    def n_copies(self, items: ItemTable) -> Ints:
        """Count the nodes that each trial computes anew: its item's, from the first edited position on."""
        return items.n_nodes[self.item] - self.start
