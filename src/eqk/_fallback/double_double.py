"""Double-double arithmetic, in which a number is a pair (hi, lo) that holds about 32 digits."""

from typing import Any

import numpy as np

from eqk._block import Array
from eqk._fallback.checks import check_shape

Pair = tuple[Any, Any]

# Slices of 20 bits multiply exactly, and the products of up to 2¹² rows add exactly.
_SLICE_BITS = 20
_SLICES = 3


def add(a: Pair, b: Pair) -> Pair:
    """Return a + b."""
    total = a[0] + b[0]
    taken = total - a[0]
    rest = ((a[0] - (total - taken)) + (b[0] - taken)) + (a[1] + b[1])
    hi = total + rest
    return hi, rest - (hi - total)


def _halves(a: Any) -> Pair:
    scaled = a * 134217729.0
    top = scaled - (scaled - a)
    return top, a - top


def multiply(a: Pair, b: Pair) -> Pair:
    """Return a·b, by Dekker's method."""
    product = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return product, error + (a[0] * b[1] + a[1] * b[0])


def precise_gram(z: Array) -> Pair:
    """Return zᵀz for at most 4,096 rows, from slices whose products BLAS cannot round."""
    unit = np.ldexp(1.0, np.frexp(np.abs(z).max(axis=0))[1])
    slices, rests = [], [z]
    for _ in range(_SLICES):
        unit = np.maximum(unit * 2.0**-_SLICE_BITS, np.finfo(float).tiny)
        slices.append(np.rint(rests[-1] / unit) * unit)
        rests.append(rests[-1] - slices[-1])
    # What is left over is below 2⁻⁶⁰ of the whole, so plain doubles serve for it.
    small = rests[-1].T @ z + sum(a.T @ rests[_SLICES - i] for i, a in enumerate(slices))
    total = (small, 0.0)
    for i, a in enumerate(slices):
        for b in slices[: _SLICES - i]:
            total = add(total, (a.T @ b, 0.0))
    return total


@np.errstate(all="ignore")
def merge(
    hi: Array, lo: Array, shift: Array, other_hi: Array, other_lo: Array | None, other_shift: Array
) -> None:
    """Add to a Gram matrix another whose columns were shifted differently."""
    check_shape((len(hi), len(hi)), hi=hi, lo=lo, other_hi=other_hi, other_lo=other_lo)
    check_shape((len(hi),), shift=shift, other_shift=other_shift)
    other = (other_hi, np.zeros_like(other_hi) if other_lo is None else other_lo)
    total = add((hi, lo), other)
    if (shift != other_shift).any():
        d = add((other_shift, 0.0), (-shift, 0.0))
        half = (other[0][0, 0] / 2, other[1][0, 0] / 2)
        u = add((other[0][0], other[1][0]), multiply(half, d))
        outer = multiply((d[0][:, None], d[1][:, None]), u)
        total = add(add(total, outer), (outer[0].T, outer[1].T))
    hi[:], lo[:] = total


@np.errstate(all="ignore")
def precise_product(hi: Array, lo: Array, vector: Array, out: Array) -> None:
    """Write a symmetric matrix times a vector, rounded once."""
    check_shape((len(hi), len(hi)), hi=hi, lo=lo)
    check_shape((len(hi),), vector=vector, out=out)
    total = (np.zeros(len(out)), 0.0)
    for entry, row in zip(vector, zip(hi, lo, strict=True), strict=True):
        total = add(total, multiply((entry, 0.0), row))
    out[:] = total[0]


@np.errstate(all="ignore")
def precise_root(hi: Array, lo: Array, floor: Array, root: Array) -> int:
    """Fill the first rows of a zeroed `root` so that rootᵀ·root is the matrix; return how many.

    This is Cholesky's method, pivoted, until no column has more than its `floor` left.
    """
    check_shape((len(hi), len(hi)), hi=hi, lo=lo, root=root)
    check_shape((len(hi),), floor=floor)
    left, columns = (hi, lo), np.arange(len(hi))
    for rank in range(len(hi)):
        best = int(np.argmax(np.diagonal(left[0]) / floor[columns]))
        pivot = (left[0][best, best], left[1][best, best])
        if not pivot[0] > floor[columns[best]]:
            return rank
        root[rank, columns] = left[0][best] / np.sqrt(pivot[0])
        guess = -1 / pivot[0]
        inverse = (guess, guess * add(multiply((guess, 0.0), pivot), (1.0, 0.0))[0])
        rest = np.delete(np.arange(len(columns)), best)
        row, corner = (left[0][best, rest], left[1][best, rest]), np.ix_(rest, rest)
        factor = multiply(row, inverse)
        update = multiply((factor[0][:, None], factor[1][:, None]), row)
        left, columns = add((left[0][corner], left[1][corner]), update), columns[rest]
    return len(hi)
