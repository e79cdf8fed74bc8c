"""A sparse Cholesky factor L, its solves and its selected inverse.

L lies by columns, whose rows ascend from below the diagonal. The first columns are eliminated, and
`scales` holds the inverse of their diagonal. The others are the core: they hold what is left of the
matrix. A scale of 0 fixes its coordinate at 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from eqk._numerics.block import Array
from eqk._numerics.twins.conjugate import PANEL
from eqk._numerics.twins.shapes import check_shape, count_columns, csr_input, require


def _factor(starts: Array, rows: Array, values: Array | None, scales: Array) -> sparse.csr_array:
    """Return Lᵀ, less its diagonal."""
    factor = csr_input(starts, rows, values, len(starts) - 1)
    check_shape((len(scales),), scales=scales)
    require(len(scales) < len(starts), "scales must not outnumber the columns")
    is_below = (factor.indices > factor.tocoo().row).all()
    require(is_below and factor.has_canonical_format, "a column's rows must ascend from below it")
    return factor


def _runs(factor: sparse.csr_array, count: int) -> Iterator[slice]:
    """Cut the first columns into runs, within which none reaches another."""
    is_empty = np.diff(factor.indptr[: count + 1]) == 0
    reach = np.where(is_empty, count, np.append(factor.indices, 0)[factor.indptr[:count]])
    ends, first = np.minimum.accumulate(reach[::-1])[::-1].clip(max=count), 0
    while first < count:
        yield slice(first, ends[first])
        first = ends[first]


def _entries(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


@np.errstate(all="ignore")
def factor_rounds(
    matrix_starts: Array,
    matrix_columns: Array,
    matrix_values: Array,
    order: Array,
    starts: Array,
    rows: Array,
    n_applied: int,
    tolerance: float,
    diagonal: Array,
    values: Array,
    scales: Array,
    probes: Array,
) -> None:
    """Factor a symmetric matrix, whose rows go in this `order`, on a pattern that holds its fill.

    Its `diagonal` is given apart, in that order, and becomes the pivots. Only the first `n_applied`
    columns are subtracted from the later ones. The `probes` become L⁻¹·probes, and so show how
    large the terms were that have cancelled in a pivot. One that is within `tolerance` of their
    mean square plus the diagonal gets a scale of 0.
    """
    pattern, n = _factor(starts, rows, None, scales), len(starts) - 1
    matrix = csr_input(matrix_starts, matrix_columns, matrix_values, n)
    require(matrix.shape[0] == n, "the matrix must have a row for each column")
    require(0 <= n_applied <= len(scales), "only eliminated columns can be applied")
    check_shape((n,), order=order, diagonal=diagonal)
    check_shape((len(rows),), values=values)
    check_shape((n, PANEL), probes=probes)
    require(((order >= 0) & (order < n)).all(), "order must name the nodes")
    left, given, owners = matrix[order][:, order], diagonal.copy(), pattern.tocoo().row
    for run in (*_runs(pattern, n_applied), slice(n_applied, len(scales))):
        own = slice(starts[run.start], starts[run.stop])
        squares = given[run] + np.square(probes[run]).mean(axis=1)
        scales[run] = np.where(diagonal[run] > tolerance * squares, diagonal[run] ** -0.5, 0)
        values[own] = _entries(left, owners[own], rows[own]) * scales[owners[own]]
        columns = csr_input(starts[run.start : run.stop + 1], rows, values, n)
        probes[run] *= scales[run, None]
        probes -= columns.T @ probes[run]
        if run.start < n_applied:
            left = left - columns.T @ columns
            diagonal -= columns.power(2).sum(axis=0)
    core = slice(starts[len(scales)], starts[-1])
    values[core] = _entries(left, owners[core], rows[core])


def substitute(
    starts: Array, rows: Array, values: Array, scales: Array, x: Array, backward: bool
) -> None:
    """Overwrite x with L⁻¹·x, or `backward` with L⁻ᵀ·x. The core counts as the identity."""
    factor = _factor(starts, rows, values, scales)
    check_shape((factor.shape[0], count_columns(x)), x=x)
    runs = list(_runs(factor, len(scales)))
    for run in reversed(runs) if backward else runs:
        if backward:
            x[run] -= factor[run] @ x
        x[run] *= scales[run, None]
        if not backward:
            x -= factor[run].T @ x[run]


def select_inverse(
    starts: Array,
    rows: Array,
    values: Array,
    scales: Array,
    core: Array,
    entries: Array,
    diagonal: Array,
) -> None:
    """Write the inverse's `entries` on the pattern, and its `diagonal`, given the core's inverse.

    These are Takahashi's equations: a column of the inverse follows from the later ones.
    """
    factor, count = _factor(starts, rows, values, scales), len(scales)
    n, owners = factor.shape[0], factor.tocoo().row
    check_shape((n - count, n - count), core=core)
    check_shape((len(rows),), entries=entries)
    check_shape((n,), diagonal=diagonal)
    first = starts[count]
    entries[:first], entries[first:] = 0, core[owners[first:] - count, rows[first:] - count]
    diagonal[:count], diagonal[count:] = 0, core.diagonal()
    for run in reversed(list(_runs(factor, count))):
        own, known = slice(starts[run.start], starts[run.stop]), csr_input(starts, rows, entries, n)
        pulls = factor[run] @ (known + known.T + sparse.diags_array(diagonal))
        entries[own] = -scales[owners[own]] * _entries(pulls, owners[own] - run.start, rows[own])
        diagonal[run] = scales[run] ** 2 * (1 + pulls.multiply(factor[run]).sum(axis=1))


def pattern_forms(
    row_starts: Array,
    row_columns: Array,
    row_values: Array,
    starts: Array,
    rows: Array,
    entries: Array,
    diagonal: Array,
    out: Array,
) -> None:
    """Write z·V·zᵀ for CSR rows z, from a selected inverse; NaN if that lacks a pair of z's."""
    n = len(starts) - 1
    z, links = (csr_input(row_starts, row_columns, own, n).copy() for own in (row_values, None))
    inverse, pattern = (csr_input(starts, rows, own, n) for own in (entries, None))
    check_shape((n,), diagonal=diagonal)
    check_shape((z.shape[0],), out=out)
    counts, n_known = np.diff(z.indptr), (links @ pattern).multiply(links).sum(axis=1)
    out[:] = z.power(2) @ diagonal + 2 * (z @ inverse).multiply(z).sum(axis=1)
    out[2 * n_known < counts * (counts - 1)] = np.nan
