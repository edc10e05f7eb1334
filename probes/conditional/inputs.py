"""A user's arrays, checked and brought into one form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from compose.errors import ComposeError
from compose.tasks.sampling import COMPARED_OPTIONS


def numbers(values: Any, name: str, rows: int) -> NDArray:
    """Take an array, a sparse matrix or a tensor on any device, which must have a finite row for each label."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().float()
    try:
        array = np.asarray(values.toarray() if sparse.issparse(values) else values)
        array = np.atleast_1d(array if array.dtype.kind == "f" and array.itemsize >= 4 else array.astype(np.float32))
    except (TypeError, ValueError):
        raise ComposeError(f"`{name}` is no array of numbers. Give one row of equal width for each label.") from None
    if len(array) != rows or not array.size:
        raise ComposeError(f"`{name}` has the shape {array.shape}, but there are {rows:,} labels. Give a row for each.")
    if not (finite := np.isfinite(array.reshape(rows, -1)).all(axis=1)).all():
        raise ComposeError(f"`{name}` is not finite in row {finite.argmin()}. Fill in that value, or drop the row.")
    return array


def arrays(values: Any, name: str, rows: int) -> list[NDArray]:
    """Take a list of arrays, or a single one, as [rows, width] each."""
    listed = [] if values is None else values if isinstance(values, list | tuple) else [values]
    return [numbers(one, f"{name}[{at}]", rows).reshape(rows, -1) for at, one in enumerate(listed)]


def column(values: Any, name: str, rows: int | None = None) -> NDArray:
    """Take one value of any type for each row."""
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, _kept_type(values))
    if array.ndim != 1 or len(array) != (rows or max(1, len(array))):
        wanted = f"each of the {rows:,} labels" if rows else "each item"
        raise ComposeError(f"`{name}` has the shape {array.shape}. Give one value for {wanted}.")
    if (missing := pd.isna(array)).any():
        raise ComposeError(f"`{name}` is missing in row {missing.argmax()}. Fill it in, or drop the row.")
    return array


def _kept_type(values: Any) -> type | None:
    """Among texts, numpy would turn a missing value into the text "nan"."""
    return object if isinstance(values, Sequence) and any(isinstance(value, str) for value in values) else None


def targets(labels: NDArray) -> NDArray:
    """Keep numbers as floats, and number the classes. Floats of more than two values are numbers."""
    labels = pd.Series(labels).infer_objects().to_numpy()
    classes, distinct = pd.factorize(labels.astype(str) if labels.dtype == object else labels, sort=True)
    if labels.dtype.kind == "f" and len(distinct) > 2:
        return numbers(labels, "labels", len(labels)).astype(float)
    if labels.dtype.kind in "iu" and len(distinct) > max(len(labels) / 2, 20):
        raise ComposeError(
            f"the {len(labels):,} labels have {len(distinct):,} classes. Merge some, or give numbers as floats."
        )
    return classes


def option_rows(labels: NDArray, items: NDArray, random: np.random.Generator) -> list[NDArray]:
    """List each item's rows in a random order: its right option, and at most a few wrong ones."""
    if not np.isin(labels, (0, 1)).all():
        raise ComposeError("with `options_of`, a label says whether its row is the right option. Give 0 or 1.")
    found = []
    for name, rows in pd.Series(items).groupby(items, sort=False).indices.items():
        right, wrong = rows[labels[rows] == 1], rows[labels[rows] == 0]
        if len(right) != 1 or not len(wrong):
            raise ComposeError(
                f'the item "{name}" has {len(right)} right and {len(wrong)} wrong options. Give one and at least one.'
            )
        found.append(random.permutation([*right, *random.permutation(wrong)[: COMPARED_OPTIONS - 1]]))
    return found
