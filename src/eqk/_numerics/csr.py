"""Sparse matrices from raw indices, which SciPy's compiled routines follow without a check.

SciPy does check coordinates, so a matrix that is made from (values, (rows, columns)) is safe.
"""

from typing import Any

import numpy as np
from scipy import sparse

from eqk._numerics.block import Array


def _are_within(indices: Array, size: int) -> bool:
    return not indices.size or bool(indices.min() >= 0 and indices.max() < size)


def is_pattern(columns: Array, starts: Array, height: int, width: int) -> bool:
    """Return whether these are the indices of CSR rows. Spare entries may follow them."""
    return (
        len(starts) == height + 1
        and starts[0] == 0
        and starts[-1] <= len(columns)
        and not np.count_nonzero(starts[1:] < starts[:-1])
        and _are_within(columns[: starts[-1]], width)
    )


def checked_csr(values: Array, columns: Array, starts: Array, width: int) -> sparse.csr_array:
    """Return the rows whose entries begin at `starts`, which may be a run of a matrix's own."""
    if len(starts) and starts[0] > 0:
        values, columns, starts = values[starts[0] :], columns[starts[0] :], starts - starts[0]
    height = max(0, len(starts) - 1)
    if not is_pattern(columns, starts, height, width):
        raise ValueError(
            "A kernel was called wrongly: a CSR index must name a column, and starts must rise "
            "within the entries."
        )
    return sparse.csr_array((values, columns, starts), (height, width))


def _is_sound(matrix: Any) -> bool:
    if matrix.format == "coo":
        coords = matrix.coords if matrix.ndim == 1 else (matrix.row, matrix.col)
        pairs = zip(coords, matrix.shape, strict=True)
        return all(len(own) == len(matrix.data) and _are_within(own, size) for own, size in pairs)
    if matrix.format not in ("csr", "csc", "bsr"):  # the others check each index as it is set
        return True
    height, width = (1, *matrix.shape)[-2:]
    if matrix.format == "csc":
        height, width = width, height
    elif matrix.format == "bsr":
        height, width = height // matrix.blocksize[0], width // matrix.blocksize[1]
    is_aligned = len(matrix.indices) == len(matrix.data)
    return is_aligned and is_pattern(matrix.indices, matrix.indptr, height, width)


def require_sound(value: Any, name: str) -> None:
    """Refuse a user's SciPy matrix, of any format, that cannot be converted or read safely."""
    if sparse.issparse(value) and not _is_sound(value):
        raise ValueError(f"{name} is a damaged sparse matrix: its indices are out of range.")


def parts_of(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Return the starts, the columns and the values, in the types that kernels take."""
    return (
        np.ascontiguousarray(matrix.indptr, dtype=np.int64),
        np.ascontiguousarray(matrix.indices, dtype=np.int32),
        np.ascontiguousarray(matrix.data, dtype=np.float64),
    )


def narrow_csr(values: Array, columns: Array, starts: Array, width: int) -> sparse.csr_array:
    """Do as `checked_csr`, but keep SciPy from widening the columns to match the starts."""
    is_short = len(columns) <= np.iinfo(np.int32).max
    return checked_csr(values, columns, starts.astype(np.int32) if is_short else starts, width)


def column_squares(rows: sparse.csr_array, weights: Array | None = None) -> Array:
    """Return each column's Σ ω·x². No cell has two entries."""
    squares = checked_csr(np.square(rows.data), rows.indices, rows.indptr, rows.shape[1])
    return np.asarray(squares.T @ (np.ones(rows.shape[0]) if weights is None else weights))
