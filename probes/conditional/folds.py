"""Which items stay together, and which labels each reader may see."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

FOLDS = 5

_BLOCKS = 20
_CLUSTER_SIZES = (8, 40)
_CLEAR_GAP = 1.5
_AXES = 128


@dataclass(frozen=True)
class Folds:
    """Whole groups dealt into five folds. A fold is tested by readers and stacks that never saw its labels."""

    fold: NDArray
    """[cases]"""
    block: NDArray
    """[cases]: a finer division, for the step that needs no labels."""
    stacks: list[tuple[int, NDArray, NDArray]]
    """For each stack, the tested fold whose readers it combines, the items that it is fitted on, and those it codes."""
    tested: int
    """The first so many folds are tested."""

    @classmethod
    def dealt(
        cls, groups: NDArray, strata: NDArray, held_out: NDArray | None, owners: NDArray, random: np.random.Generator
    ) -> "Folds":
        """Deal the items. If some are `held_out`, they are the first fold, and the only one that is tested."""
        if held_out is None:
            fold, block = (_deal(groups, strata, count, random) for count in (FOLDS, _BLOCKS))
            return cls(fold[owners], block[owners], [(k, fold != k, fold == k) for k in range(FOLDS)], FOLDS)
        fold, block, rest = np.zeros(len(groups), int), np.zeros(len(groups), int), ~held_out
        fold[rest], block[rest] = (1 + _deal(groups[rest], strata[rest], n, random) for n in (FOLDS - 1, _BLOCKS))
        # How far to trust a reader on such items is learnt from other groups of them. Else the bits would only say
        # which stack is the less overconfident.
        part = np.full(len(groups), -1)
        part[held_out] = _deal(groups[held_out], strata[held_out], FOLDS, random)
        stacks = [(0, held_out & (part != k), held_out & (part == k)) for k in np.unique(part[held_out])]
        return cls(fold[owners], block[owners], stacks, 1)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Each tested fold with each other one, which tunes its readers and fits its stacks."""
        return [(outer, inner) for outer, inner in product(range(self.tested), range(FOLDS)) if outer != inner]

    def training(self, outer: int, inner: int) -> NDArray[np.bool_]:
        """Mark the cases whose labels the readers of this pair of folds see."""
        return (self.fold != outer) & (self.fold != inner)

    def unseen(self, scores: NDArray) -> NDArray:
        """Keep each case's score from readers that did not see it: [tested, cases, columns] from [pairs, ...]."""
        kept = np.zeros((self.tested, *scores.shape[1:]), scores.dtype)
        for (outer, inner), score in zip(self.pairs, scores, strict=True):
            kept[outer, self.fold == inner] = score[self.fold == inner]
            kept[outer, self.fold == outer] += score[self.fold == outer] / (FOLDS - 1)
        return kept


def near_duplicates(states: NDArray) -> NDArray:
    """Group items [items, width] by their states alone, so that paraphrases of one item share a group.

    Ward's tree is cut at about eight items a group, or higher up if a clear gap shows that the sets are larger.
    """
    axes, lengths, _ = randomized_svd(states, min(len(states) // 4, *states.shape, _AXES), n_iter=2, random_state=0)
    # Else the few largest directions, such as a template's or the label's own, would decide what is near.
    spread = axes * lengths.clip(max=lengths[len(lengths) // 4])
    tree = linkage(normalize(spread), "ward")
    most, fewest = (max(2, len(states) // size) for size in _CLUSTER_SIZES)
    # Cutting after the merge at `heights[-count]` leaves `count` groups.
    counts, heights = np.arange(fewest, most + 1), tree[:, 2] + 1e-9
    gaps = heights[1 - counts] / heights[-counts]
    return fcluster(tree, counts[gaps.argmax()] if gaps.max() > _CLEAR_GAP else most, "maxclust")


def _deal(groups: NDArray, strata: NDArray, count: int, random: np.random.Generator) -> NDArray:
    """Deal the groups round by round, with groups of like size and labels in one round."""
    number = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(number)
    order = np.lexsort(
        (random.random(len(sizes)), (np.bincount(number, strata) / sizes).round(1), -np.log2(sizes) // 2)
    )
    dealt = np.empty(len(sizes), int)
    dealt[order] = random.permuted(np.tile(np.arange(count), (len(order) // count + 1, 1)), axis=1).ravel()[
        : len(order)
    ]
    return dealt[number]
