"""Sparse features with a row for each text. A large matrix lies on the disk, and is read some rows at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from torch import Tensor

from compose import paged

Index = NDArray[np.integer]

_BYTES_AN_ENTRY = 16
"""With the copies that are made of a part."""


def stacked(matrices: Iterable[csr_matrix]) -> csr_matrix:
    """Stack one or more matrices as they come."""
    values, columns, lengths = (paged.Spool(dtype) for dtype in (np.float32, np.int32, np.int32))
    for part in matrices:
        values.append(part.data)
        columns.append(part.indices)
        lengths.append(np.diff(part.indptr))
    starts = np.append(0, lengths.finished().cumsum())
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return _sharing(values.finished(), columns.finished(), starts, part.shape[1])


def parts(matrix: csr_matrix) -> Iterator[tuple[slice, csr_matrix]]:
    """Go through a matrix's rows, without copying them."""
    count, starts = matrix.shape[0], matrix.indptr
    for some in paged.slices(count, _rows_at_once(matrix)):
        run = slice(starts[some.start], starts[some.stop])
        if some.stop - some.start == count:
            yield some, matrix
        else:
            own = starts[some.start : some.stop + 1] - run.start
            yield some, _sharing(matrix.data[run], matrix.indices[run], own, matrix.shape[1])


def changed(matrix: csr_matrix, change: Callable[[csr_matrix], csr_matrix]) -> csr_matrix:
    """Apply a change that treats each row apart."""
    return stacked(change(part) for _, part in parts(matrix))


def take_rows(matrix: csr_matrix, rows: Index) -> csr_matrix:
    return stacked(matrix[rows[some]] for some in paged.slices(len(rows), _rows_at_once(matrix)))


def take_columns(matrix: csr_matrix, columns: NDArray) -> csr_matrix:
    return changed(matrix, lambda part: part[:, columns])


def variance(rows: csr_matrix, counts: Index | None = None) -> Tensor:
    """Compute the variance of each column, where a row may stand for `counts` of them."""
    sums = np.zeros((2, rows.shape[1]))
    for some, part in parts(rows):
        times = 1 if counts is None else counts[some].repeat(np.diff(part.indptr))
        for total, values in zip(sums, (part.data, part.data**2), strict=True):
            np.add.at(total, part.indices, (times * values).astype(float))
    mean, square = sums / (rows.shape[0] if counts is None else counts.sum())
    return torch.tensor(square - mean**2, dtype=torch.float32).clamp(min=0)


def _rows_at_once(matrix: csr_matrix) -> int:
    return paged.HELD * matrix.shape[0] // max(1, _BYTES_AN_ENTRY * matrix.nnz)


def _sharing(values: NDArray, columns: NDArray, starts: NDArray, width: int) -> csr_matrix:
    """The constructor would copy a view of less than half of its base."""
    matrix = csr_matrix((len(starts) - 1, width), dtype=values.dtype)
    matrix.data, matrix.indices, matrix.indptr = values, columns, starts
    return matrix
