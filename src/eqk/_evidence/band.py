"""An orthogonal reduction of a symmetric matrix to a band, in tiles on our own threads.

Unlike the reduction to a tridiagonal, it is all products of matrices. Tiles have fixed sizes, so
the result does not depend on the number of threads.
"""

from functools import partial

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.lapack import reflectors, subtract_product
from eqk._numerics.threads import run_all

_WIDTH = 64  # diagonals under the main one: more speed the reduction, and slow each factorisation
_STRIPE = 256  # rows


def _stripes(start: int, order: int) -> list[slice]:
    """Return the rows from `start` on, counted from there, and cut where they always are."""
    tops = range(start - start % _STRIPE, order, _STRIPE)
    return [slice(max(top - start, 0), min(top + _STRIPE, order) - start) for top in tops]


def _reflect(a: Array, v: Array, t: Array, stripes: list[slice]) -> None:
    """Replace `a` by QᵀaQ, where Q = I − v·t·vᵀ. Each stripe ends with its diagonal block."""
    vt, w = v @ t, np.empty(v.shape)

    def multiply(rows: slice) -> None:
        np.matmul(a[rows, : rows.stop], vt[: rows.stop], w[rows])
        w[rows] += a[rows.stop :, rows].T @ vt[rows.stop :]

    run_all((partial(multiply, rows) for rows in stripes), light=len(stripes) == 1)
    w -= v @ (vt.T @ w / 2)
    left, right = np.hstack((v, w)), np.hstack((w, v))

    def subtract(rows: slice) -> None:
        subtract_product(a[rows, : rows.stop], left[rows], right[: rows.stop])

    run_all((partial(subtract, rows) for rows in reversed(stripes)), light=len(stripes) == 1)


def reduce_to_band(a: Array, right: Array) -> Array:
    """Return B = QᵀaQ, with B[j + i, j] at [j, i]. Spoil `a`, and replace `right` by Qᵀ·right."""
    order = len(a)
    for start in range(_WIDTH, order - 1, _WIDTH):
        panel = a[start:, start - _WIDTH : start]
        v, t, r = reflectors(panel)
        panel[: len(r)] = r
        right[start:] -= v @ (t.T @ (v.T @ right[start:]))
        _reflect(a[start:, start:], v, t, _stripes(start, order))
    band = np.zeros((order, min(_WIDTH + 1, order)))
    for i in range(band.shape[1]):
        band[: order - i, i] = a.diagonal(-i)
    return band


def band_norm(band: Array) -> float:
    """Return the greatest sum of a row's sizes, which no eigenvalue exceeds."""
    sizes = np.abs(band)
    sums = sizes.sum(axis=1)
    for i in range(1, band.shape[1]):
        sums[i:] += sizes[:-i, i]
    return float(sums.max())
