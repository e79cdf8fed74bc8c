"""A block's rows as a SciPy sparse matrix."""

import math

import numpy as np
from scipy import sparse

from eqk._backend import kernels
from eqk._block import Array, Block, Kind, Op, Outcome

_NONZEROS = {Kind.SPLINE: 4, Kind.CYCLIC: 4, Kind.INDICATOR: 1}


def _most_in_a_row(op: Op) -> int:
    if op.kind == Kind.PRODUCT:
        return math.prod(map(_most_in_a_row, op.factors))
    return _NONZEROS.get(op.kind, op.size)


def sparse_rows(block: Block) -> tuple[sparse.csr_array, Array, Outcome]:
    """Return the inputs of z, and the numbers of the rows that are missing, which are zero."""
    room = block.n
    for op in block.ops:
        is_csr = op.kind == Kind.CSR
        room += op.inputs[0][-1] - op.inputs[0][0] if is_csr else block.n * _most_in_a_row(op)
    starts, columns, values = (
        np.zeros(block.n + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room),
    )
    outcome = kernels().entries(block, starts, columns, values)
    if outcome.status:
        starts[:] = 0
    columns, values = columns[: starts[-1]], values[: starts[-1]]
    marks = np.flatnonzero(np.isnan(values))
    values[marks] = 0
    rows = sparse.csr_array((values, columns, starts), (block.n, len(block.shift) - 1))
    return rows, np.searchsorted(starts, marks, side="right") - 1, outcome
