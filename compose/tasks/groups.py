"""Which rows stay together in every split and are resampled together, and which may not be learnt from."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from compose.errors import ComposeError, Note
from compose.tasks.spec import TaskSpec
from compose.tasks.spelling import folded

TAKEN_OUT = "repeats_taken_out"
"""The flag of held-out rows whose copies were taken out of training."""

_LARGEST_SHARE = 0.02
"""Rows that link values make groups of at most this share of all the values."""
_FOLDS = 5


def linked_groups(spec: TaskSpec, cells: pd.DataFrame, notes: list[Note]) -> pd.Series:
    """Name groups such that rows which share a value, in any of the `group` columns, are in the same one.

    Such links soon chain all the rows together. So a row that would make its group too large to split is left out.
    """
    from scipy.cluster.hierarchy import DisjointSet

    named = cells[spec.group_columns]
    rows = named.map(folded).to_numpy().tolist()
    linked = DisjointSet(value for values in rows for value in values)
    largest, kept = max(_LARGEST_SHARE * len(linked), 2 * named.shape[1]), {}
    # Early rows are likelier to be kept, and a file may be sorted by label. The order is the same at every seed.
    for place in np.random.default_rng(0).permutation(len(rows)):
        index, values = cells.index[place], rows[place]
        if sum(map(linked.subset_size, {linked[value] for value in values})) <= largest:
            for value in values[1:]:
                linked.merge(values[0], value)
            kept[index] = values[0]
    if left_out := len(rows) - len(kept):
        text = (
            f"{left_out:,} of the {len(rows):,} rows are left out, because they would chain the groups together "
            f"through {' and '.join(spec.group_columns)}."
        )
        notes.append(Note("rows_left_out", text))
    names: dict[str, str] = {}
    return pd.Series(
        {
            i: names.setdefault(linked[value], named.at[i, spec.group_columns[0]].strip())
            for i, value in sorted(kept.items())
        }
    )


def with_repeats_together(spec: TaskSpec, items: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Join the groups of one split that have a `question` in common.

    A stock phrase may occur in every document, and chain them all. So a row is left out if it would join given groups
    into more than one fold's share of the rows.
    """
    from scipy.cluster.hierarchy import DisjointSet

    first = items.groupby(["split", "question"])["group"].transform("first")
    if not (apart := items["group"] != first).any():
        return items
    largest = len(items) / _FOLDS if spec.group or spec.sets else len(items)
    linked, sizes, chaining = DisjointSet(items["group"]), Counter(items["group"]), []
    for index, earlier, group in zip(items.index[apart], first[apart], items["group"][apart], strict=True):
        if (size := sum(sizes[root] for root in {linked[earlier], linked[group]})) <= largest:
            linked.merge(earlier, group)
            sizes[linked[group]] = size
        elif not linked.connected(earlier, group):
            chaining.append(index)
    if chaining:
        text = f"Rows that are left out, as they repeat a row of another group: {len(chaining):,}."
        notes.append(Note("rows_left_out", text))
    return items.assign(group=[linked[group] for group in items["group"]]).drop(chaining)


def without_leaks(spec: TaskSpec, items: pd.DataFrame, where: Callable[[str], str], notes: list[Note]) -> pd.DataFrame:
    """Keep a `question` that several splits share only in the most held out of them. No test row is ever left out."""
    held_out = {"test": 2, "validation": 1} if spec.trains_probe else {"test": 2}
    rank = items["split"].map(held_out).fillna(0)
    highest = rank.groupby(items["question"]).transform("max")
    if not (leaked := rank < highest).any():
        return items
    for split, level in held_out.items():
        if len(copies := items[leaked & (highest == level)]):
            held = items[(rank == level) & items["question"].isin(copies["question"])]
            copy = copies["item"][copies["question"] == held["question"].iloc[0]].iloc[0]
            text = (
                f"{split.capitalize()} rows that also occur among the rows to learn from: {len(held):,} "
                f"({where(held['item'].iloc[0])} repeats {where(copy)}). "
                f"Their copies are taken out of training: {len(copies):,}."
            )
            notes.append(Note(TAKEN_OUT, text))
    if leaked[rank == 0].all() and (rank == 0).any():
        raise ComposeError(
            f"every training row of {spec.name} is also held out ({where(items['item'][leaked].iloc[0])} is one), so "
            "none is left to learn from. Give other training rows, or show the columns in which the rows differ."
        )
    return items[~leaked]
