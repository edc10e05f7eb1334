"""Token sequences merged into a prefix tree. Plain data: no model, no torch."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Tokens = Sequence[int]
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Nodes:
    """Tokens at places in a tree; every field is [nodes].

    Number the distinct sequences in sorted order. Those that pass through a node are then a range,
    `first` up to but not including `last`, which is all that is needed to tell its ancestors.
    """

    token: Ints
    depth: Ints
    first: Ints
    last: Ints

    @classmethod
    def none(cls) -> "Nodes":
        """Make an empty set of nodes."""
        return cls(*np.empty((4, 0), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.token)

    def __getitem__(self, index: slice | NDArray) -> "Nodes":
        return Nodes(self.token[index], self.depth[index], self.first[index], self.last[index])

    def __add__(self, other: "Nodes") -> "Nodes":
        return Nodes(*(np.concatenate([mine, vars(other)[name]]) for name, mine in vars(self).items()))

    def on_any_path(self, sequences: Ints) -> NDArray[np.bool_]:
        """Say of each node whether any of the numbered sequences passes through it."""
        ordered = np.sort(sequences)
        return ordered.searchsorted(self.first) < ordered.searchsorted(self.last)


@dataclass(frozen=True)
class PrefixTree:
    """A prefix tree keeps its nodes in depth-first order, so a slice needs only the ancestors of its first node."""

    nodes: Nodes
    paths: list[Ints]
    """For each distinct sequence in sorted order, its nodes from the root down."""
    number: Ints
    """For each sequence as given, its place in `paths`."""

    @classmethod
    def of(cls, sequences: Sequence[Tokens]) -> "PrefixTree":
        """Merge sequences into a tree, in which each shared prefix occurs once."""
        given = as_tuples(sequences)
        distinct = sorted(set(given))
        token: list[int] = []
        depth: list[int] = []
        first: list[int] = []
        paths: list[Ints] = []
        path = np.empty(0, dtype=np.int64)
        for number, sequence in enumerate(distinct):
            shared = shared_length(distinct[number - 1], sequence) if number else 0
            path = np.concatenate([path[:shared], len(token) + np.arange(len(sequence) - shared)])
            paths.append(path)
            token += sequence[shared:]
            depth += range(shared, len(sequence))
            first += [number] * (len(sequence) - shared)
        last = np.empty(len(token), dtype=np.int64)
        for number, path in enumerate(paths):
            last[path] = number + 1
        numbers = {sequence: number for number, sequence in enumerate(distinct)}
        nodes = Nodes(ints(token), ints(depth), ints(first), last)
        return cls(nodes, paths, ints([numbers[sequence] for sequence in given]))


def as_tuples(sequences: Sequence[Tokens]) -> list[tuple[int, ...]]:
    """Copy each sequence once, however often the same object is listed."""
    copies = {key: tuple(sequence) for key, sequence in {id(one): one for one in sequences}.items()}
    return [copies[id(one)] for one in sequences]


def places_of(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """List the places at which each key occurs. The keys keep the order in which they first do."""
    places: dict[Key, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


def shared_length(a: Sequence[object], b: Sequence[object]) -> int:
    """Measure the longest prefix that two sequences share."""
    for position, (x, y) in enumerate(zip(a, b, strict=False)):
        if x != y:
            return position
    return min(len(a), len(b))


def shared_with_all(sequence: Tokens, others: Sequence[list[int]]) -> int:
    """Measure the longest prefix that a sequence shares with every one of some others."""
    return min(shared_length(sequence, min(others)), shared_length(sequence, max(others)))


def ints(values: Sequence[int]) -> Ints:
    """Make an int64 array, also of no values."""
    return np.array(values, dtype=np.int64)


def firsts(counts: Ints) -> Ints:
    """Find where each run begins, if runs of these lengths are laid end to end."""
    return counts.cumsum() - counts


def unrolled(counts: Ints) -> tuple[Ints, Ints]:
    """Lay runs of these lengths end to end, and give each element its run's number and its place in the run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - firsts(counts)[run]
