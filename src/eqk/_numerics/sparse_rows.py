"""A block's rows as a SciPy sparse matrix."""

import math

import numpy as np
from scipy import sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind, Op, Outcome
from eqk._numerics.csr import checked_csr, narrow_csr

_NONZEROS = {Kind.SPLINE: 4, Kind.CYCLIC: 4, Kind.INDICATOR: 1}


def _most_in_a_row(op: Op) -> int:
    if op.kind == Kind.PRODUCT:
        return math.prod(map(_most_in_a_row, op.factors))
    return _NONZEROS.get(op.kind, op.size)


def used_columns(rows: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
    """Return the columns that have entries, and the rows with those alone. They share values."""
    used, columns = np.unique(rows.indices, return_inverse=True)
    return used, checked_csr(rows.data, columns, rows.indptr, len(used))


def given_rows(block: Block) -> sparse.csr_array | None:
    """Return a block's features, if they are one sparse matrix as it stands and need no check.

    Each cell has at most one entry. The arrays may be the user's, so they are only to be read.
    """
    if len(block.ops) != 1 or block.ops[0].kind != Kind.CSR or block.audited:
        return None
    if block.y is not None or block.weights is not None or block.shift.any():
        return None
    starts, columns, values = block.ops[0].inputs
    rows = narrow_csr(values, columns, starts, block.ops[0].size)
    with np.errstate(all="ignore"):
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        if block.scale is not None:
            rows.data = rows.data * np.repeat(block.scale, np.diff(rows.indptr))
    return rows if np.isfinite(rows.data).all() else None


def sparse_rows(block: Block) -> tuple[sparse.csr_array, Array, Outcome]:
    """Return the inputs of z, and the numbers of the rows that are missing, which are zero."""
    room = block.n
    for op in block.ops:
        if op.kind == Kind.CSR:  # a fit of dense rows shifts its columns, which fills them
            shifted = np.count_nonzero(block.shift[op.offset : op.offset + op.size])
            room += op.inputs[0][-1] - op.inputs[0][0] + block.n * shifted
        else:
            room += block.n * _most_in_a_row(op)
    starts = np.zeros(block.n + 1, np.int64)
    columns = np.empty(room, np.int32)
    values = np.empty(room)
    outcome = kernels().entries(block, starts, columns, values)
    if outcome.status:
        starts[:] = 0
    columns, values = columns[: starts[-1]], values[: starts[-1]]
    marks = np.flatnonzero(np.isnan(values))
    values[marks] = 0
    rows = narrow_csr(values, columns, starts, len(block.shift) - 1)
    return rows, np.searchsorted(starts, marks, side="right") - 1, outcome
