"""A chunk of the work: some items, the edits of each, and the trials that these make."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from compose.engine.edit.trials import Donors, Trials
from compose.engine.prefix_tree import Ints, ints
from functional.interventions.cases import Case


@dataclass(frozen=True)
class Edit:
    """One change to one layer's states, which is made to every item."""

    method: str
    """`unedited`, or `steer`, `erase` or `patch` with its kind, as in `erase_item`. `steer_random` is a control."""
    layer: int
    strength: float = 0.0
    control: int = 0
    """0 for the edit itself; otherwise which of its controls this is."""
    read: tuple[int, ...] = ()
    """The layers at which a fresh probe reads the outcome."""


@dataclass(frozen=True)
class ChunkTrials:
    """A chunk's trials in the order in which they are stored: by case, and then by edit. Every field is [trials]."""

    case: Ints
    edit: Ints
    start: Ints
    stop: Ints
    donor: Ints
    """The case whose states are patched in, or -1."""
    donor_start: Ints


@dataclass(frozen=True)
class Group:
    """The trials of a chunk that one change can serve, since they differ only in their strength and random draw."""

    kind: Edit
    """With no strength, and with 1 for any control."""
    fold: int
    places: Ints
    """Among the chunk's trials."""
    trials: Trials
    """With their donors, but with no change along a direction yet."""


@dataclass(frozen=True)
class EditChunk:
    """Some items with their edits, and the file that holds the outcomes."""

    path: Path
    cases: list[Case]
    edits: list[Edit]
    first: int
    """How many cases come before it. Each has random directions of its own, which are dealt in turn."""
    is_test: bool
    """Otherwise its states only train fresh probes."""

    def __len__(self) -> int:
        return len(self.cases)

    @cached_property
    def trials(self) -> ChunkTrials:
        """Every edit of every case, but no patching of a case that has no partner."""
        placed = {key: self._placed(*key) for key in {(edit.method, edit.control) for edit in self.edits}}
        grid = np.stack([placed[edit.method, edit.control] for edit in self.edits], axis=1)
        case, edit = np.nonzero(grid[:, :, 1] > grid[:, :, 0])
        return ChunkTrials(case, edit, *grid[case, edit].T)

    @cached_property
    def n_read(self) -> Ints:
        """[trials]: how many states each one stores."""
        return ints([len(edit.read) for edit in self.edits])[self.trials.edit]

    def groups(self) -> Iterator[Group]:
        """Sort the trials by their kind of edit and their fold."""
        trials, folds = self.trials, ints([case.fold for case in self.cases])
        kinds: dict[Edit, int] = {}
        alike = (replace(edit, strength=0.0, control=min(edit.control, 1)) for edit in self.edits)
        number = ints([kinds.setdefault(kind, len(kinds)) for kind in alike])[trials.edit]
        for kind, wanted in kinds.items():
            members = np.flatnonzero(number == wanted)
            for fold in np.unique(folds[trials.case[members]]).tolist():
                at = members[folds[trials.case[members]] == fold]
                donors = Donors(trials.donor[at], trials.donor_start[at]) if kind.method.startswith("patch") else None
                places = trials.case[at], trials.start[at], trials.stop[at]
                yield Group(kind, fold, at, Trials(kind.layer, *places, donors, kind.read))

    def _placed(self, method: str, control: int) -> Ints:
        """[cases, 4]: the edit's start and stop, its donor, and the start there."""
        found = np.zeros((len(self.cases), 4), dtype=np.int64)
        for row, case in zip(found, self.cases, strict=True):
            at = _tokens(case, method)
            if not method.startswith("patch"):
                row[:] = at.start, at.stop, -1, 0
            elif case.donors:
                given = _tokens(self.cases[case.donors[control]], method)
                length = min(len(at), len(given))  # words that differ in length are aligned at their ends
                row[:] = at.stop - length, at.stop, case.donors[control], given.stop - length
        return found


def _tokens(case: Case, method: str) -> range:
    """The positions of a case that a method edits."""
    last = case.item.last
    others = {"unedited": last, "patch_last": last, "patch_word": case.word, "erase_item": case.filled}
    at = others.get(method, case.item.probed)
    assert at
    return at
