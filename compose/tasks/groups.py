"""Which rows stay together in every split, and are resampled together."""

import numpy as np
import pandas as pd

from compose.errors import notice
from compose.tasks.readers.table import folded
from compose.tasks.spec import TaskSpec

_LARGEST_SHARE = 0.02
"""Rows that link values make groups of at most this share of all the values."""


def groups(spec: TaskSpec, rows: pd.DataFrame, units: pd.Index) -> np.ndarray:
    """Name the group of each row of one table."""
    if spec.group:
        return rows[spec.group_columns[0]].str.strip().to_numpy()
    if spec.sets:
        return units.to_numpy()
    # Copies of a row are one group, so that a probe is never tested on a text that it was trained on.
    copies = rows.groupby(sorted(spec.shown_columns), sort=False).ngroup().to_numpy()
    return units.to_numpy()[np.unique(copies, return_index=True)[1][copies]]


def linked_groups(spec: TaskSpec, cells: pd.DataFrame) -> pd.Series:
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
        notice(
            f"{spec.name} leaves out {left_out:,} of its {len(rows):,} rows, because they would chain its groups "
            f"together through {' and '.join(spec.group_columns)}."
        )
    names: dict[str, str] = {}
    return pd.Series(
        {
            i: names.setdefault(linked[value], named.at[i, spec.group_columns[0]].strip())
            for i, value in sorted(kept.items())
        }
    )


def with_repeats_together(spec: TaskSpec, items: pd.DataFrame, asked: pd.Series) -> pd.DataFrame:
    """Join the groups that ask the same question. If given splits share one, it stays only in the most held out."""
    from scipy.cluster.hierarchy import DisjointSet

    if spec.trains_probe:
        rank = items["split"].map({"test": 2, "validation": 1}).fillna(0)
        if (leaked := rank < rank.groupby(asked).transform("max")).any():
            notice(f"{spec.name} leaves out rows whose question is also in a held-out split: {leaked.sum():,}.")
        items, asked = items[~leaked], asked[~leaked]
    linked = DisjointSet(items["group"])
    for group, first in zip(items["group"], items["group"].groupby(asked).transform("first"), strict=True):
        linked.merge(first, group)
    return items.assign(group=[linked[group] for group in items["group"]])
