"""Factors, triangular solves and products, in tiles on our own threads.

Factors are upper triangular: RᵀR = A. Tiles have fixed sizes, so results do not depend on the
number of threads.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.threads import one_blas_thread, run_all

_TILE = 256
_STRIPE = 384  # rows of a Gram matrix that one task writes


class SingularError(np.linalg.LinAlgError):
    """A factorisation or a solve failed at `column`."""

    def __init__(self, column: int) -> None:
        super().__init__(f"The matrix is not positive definite at column {column:,}.")
        self.column = column


def _tiles(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _TILE, stop)) for first in range(start, stop, _TILE)]


def _raise_if_failed(column: int, offset: int = 0) -> None:
    if column >= 0:
        raise SingularError(offset + column)


def cholesky(a: Array, *, overwrite: bool = False) -> Array:
    """Return the factor of a symmetric matrix, of which only the upper triangle is read."""
    r, order, kernel = a if overwrite else np.array(a, np.float64, order="C"), len(a), kernels()
    with one_blas_thread:
        for top in _tiles(0, order):
            _raise_if_failed(kernel.cholesky(r[top, top]), top.start)
            if not (rest := _tiles(top.stop, order)):
                break
            r[top.stop :, top] = 0
            run_all(partial(kernel.solve_triangular, r[top, top], r[top, c], True) for c in rest)
            run_all(
                partial(kernel.eliminate, r[top, top.stop : c.stop], r[top.stop : c.stop, c])
                for c in reversed(rest)  # the longest first
            )
    return r


def solve_triangular(r: Array, b: Array, *, transpose: bool = False) -> Array:
    """Return R⁻¹b or R⁻ᵀb, for a vector or a matrix b. R's rows must be contiguous."""
    return _solved(r, b, [transpose])


def solve(r: Array, b: Array) -> Array:
    """Return A⁻¹b from A's factor."""
    return _solved(r, b, [True, False])


def _solved(r: Array, b: Array, transposes: list[bool]) -> Array:
    x, kernel = np.array(b, np.float64, order="C"), kernels().solve_triangular

    def solve_columns(columns: Array) -> None:
        for transpose in transposes:
            _raise_if_failed(kernel(r, columns, transpose))

    if x.ndim == 1:
        solve_columns(x[:, None])
    elif x.shape[1] <= _TILE:
        solve_columns(x)
    else:
        run_all(partial(solve_columns, x[:, c]) for c in _tiles(0, x.shape[1]))
    return x


def invert_triangular(r: Array) -> Array:
    """Return R⁻¹."""
    inverse = np.eye(len(r))

    def solve_columns(c: slice) -> None:
        above = slice(0, c.stop)
        _raise_if_failed(kernels().solve_triangular(r[above, above], inverse[above, c], False))

    if len(r) <= _TILE:
        solve_columns(slice(0, len(r)))
    else:
        run_all(partial(solve_columns, c) for c in reversed(_tiles(0, len(r))))
    return inverse


def product(a: Array, b: Array) -> Array:
    """Return a·b."""
    out = np.empty((len(a), b.shape[1]))
    calls = [partial(np.matmul, a[rows], b, out[rows]) for rows in _tiles(0, len(a))]
    run_all(calls, light=len(calls) < 2)
    return out


def outer_gram(a: Array) -> Array:
    """Return a·aᵀ, exactly symmetric."""
    a, out = np.ascontiguousarray(a), np.zeros((len(a), len(a)))
    if a.size:
        gram_into(out, a, 1.0)
    return out


def triangular_gram(r: Array) -> Array:
    """Return R·Rᵀ for an upper triangle, in a third of the operations of `outer_gram`."""
    out = np.empty(r.shape)

    def stripe(rows: slice) -> None:
        own, before = r[rows, rows.start :], slice(0, rows.start)
        out[rows, rows] = own @ own.T
        np.matmul(own, r[before, rows.start :].T, out[rows, before])
        out[before, rows] = out[rows, before].T

    run_all((partial(stripe, rows) for rows in _tiles(0, len(r))), light=len(r) <= _TILE)
    return out


def gram_into(out: Array, a: Array, scale: float, points: Array | None = None) -> int:
    """Write the symmetric result of the `gram_tiles` kernel, and return the worst status."""

    def stripe(rows: slice) -> int:
        tiles, before = kernels().gram_tiles, slice(0, rows.start)
        own, others = (None, None) if points is None else (points[rows], points[before])
        square = out[rows, rows]
        status = tiles(a[rows], a[rows], scale, square, square, True, own, own)
        return status or tiles(
            a[rows], a[before], scale, out[rows, before], out[before, rows], False, own, others
        )

    stripes = [slice(first, first + _STRIPE) for first in range(0, len(a), _STRIPE)]
    calls = (partial(stripe, rows) for rows in reversed(stripes))
    return max(run_all(calls, light=len(stripes) == 1), default=0)


def triangle(a: Array) -> Array:
    """Return the square triangular factor of a's QR decomposition, padded with zero rows."""
    return trapezoid(a, a.shape[1])


def trapezoid(a: Array, rows: int) -> Array:
    """Return the first rows of R in a's QR decomposition, padded with zero rows."""
    order = a.shape[1]
    r = np.zeros((rows, order))
    if a.size:
        packed = lapack.dgeqrf(a, lwork=64 * order)[0][:rows]
        is_upper = np.arange(len(packed))[:, None] <= np.arange(order)
        np.copyto(r[: len(packed)], packed, where=is_upper)
    return r
