"""Triangular factors. Each matrix may be a view, with contiguous rows."""

import numpy as np
from scipy.linalg import lapack

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape, count_columns, require


def _first_bad_pivot(r: Array) -> int:
    pivots = np.diagonal(r)
    bad = np.flatnonzero((pivots == 0) | ~np.isfinite(pivots))
    return int(bad[0]) if len(bad) else -1


def cholesky(a: Array) -> int:
    """Overwrite `a` with upper triangular R, where RᵀR = a. Return the failing column, or −1."""
    check_shape((len(a), len(a)), a=a)
    if not len(a):
        return -1
    a[:], info = lapack.dpotrf(a)
    return int(info) - 1 if info else _first_bad_pivot(a)


def solve_triangular(r: Array, b: Array, transpose: bool) -> int:
    """Overwrite `b` with R⁻¹b or R⁻ᵀb. Return the column of R that is singular, or −1."""
    check_shape((len(r), len(r)), r=r)
    check_shape((len(r), count_columns(b)), b=b)
    failed = _first_bad_pivot(r)
    if failed < 0 and b.size:
        b[:] = lapack.dtrtrs(r, b, trans=int(transpose))[0]
    return failed


@np.errstate(all="ignore")
def eliminate(rows: Array, c: Array) -> None:
    """Subtract from `c` the last columns of rowsᵀ·rows, down to its diagonal."""
    above = len(c) - count_columns(c)
    require(above >= 0, "c must reach down to its diagonal")
    check_shape((len(rows), len(c)), rows=rows)
    c -= np.triu(rows.T @ rows[:, above:], -above)
