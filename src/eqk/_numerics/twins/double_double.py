"""Double-double arithmetic, in which a number is a pair (hi, lo) that holds about 32 digits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_gram, check_shape

Pair = tuple[Any, Any]

# Slices of 20 bits multiply exactly, and the products of up to 2¹² rows add exactly.
_SLICE_BITS = 20
_SLICES = 3
_SPLITTER = 2.0**27 + 1  # Veltkamp's, which cuts a double into halves that multiply exactly


def add(a: Pair, b: Pair) -> Pair:
    """Return a + b."""
    total = a[0] + b[0]
    taken = total - a[0]
    rest = ((a[0] - (total - taken)) + (b[0] - taken)) + (a[1] + b[1])
    hi = total + rest
    return hi, rest - (hi - total)


def _halves(a: Any) -> Pair:
    scaled = a * _SPLITTER
    top = scaled - (scaled - a)
    return top, a - top


def multiply(a: Pair, b: Pair) -> Pair:
    """Return a·b, by Dekker's method."""
    product = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return product, error + (a[0] * b[1] + a[1] * b[0])


def _negative_reciprocal(a: Pair) -> Pair:
    guess = -1 / a[0]
    return guess, guess * add(multiply((guess, 0.0), a), (1.0, 0.0))[0]


def _sliced(z: Array) -> tuple[list[Array], list[Array]]:
    """Return the slices of z's columns, and what is left of z before each and after the last."""
    unit = np.ldexp(1.0, np.frexp(np.abs(z).max(axis=0))[1])
    slices, rests = [], [z]
    for _ in range(_SLICES):
        unit = np.maximum(unit * 2.0**-_SLICE_BITS, np.finfo(float).tiny)
        slices.append(np.rint(rests[-1] / unit) * unit)
        rests.append(rests[-1] - slices[-1])
    return slices, rests


def _sum_products(left: Array, right: Array, product: Callable[[Array, Array], Array]) -> Pair:
    """Return a product over at most 4,096 rows, from slices that it cannot round."""
    left_slices, left_rests = _sliced(left)
    slices, rests = (left_slices, left_rests) if right is left else _sliced(right)
    # What is left over is below 2⁻⁶⁰ of the whole, so plain doubles serve for it.
    small = sum(product(a, rests[_SLICES - i]) for i, a in enumerate(left_slices))
    total = (product(left_rests[-1], right) + small, 0.0)
    for i, a in enumerate(left_slices):
        for b in slices[: _SLICES - i]:
            total = add(total, (product(a, b), 0.0))
    return total


def precise_gram(z: Array) -> Pair:
    """Return zᵀz."""
    return _sum_products(z, z, lambda a, b: a.T @ b)


def precise_targets(targets: Array, inputs: Array) -> Pair:
    """Return a row for each target: its products with the inputs, then its own square."""
    cross = _sum_products(targets, inputs, lambda a, b: a.T @ b)
    squares = _sum_products(targets, targets, lambda a, b: np.einsum("ij,ij->j", a, b))
    return np.column_stack([cross[0], squares[0]]), np.column_stack([cross[1], squares[1]])


def _part(pair: Pair, index: Any) -> Pair:
    return pair[0][index], pair[1][index]


@np.errstate(all="ignore")
def merge(
    hi: Array,
    lo: Array,
    shift: Array,
    other_hi: Array,
    other_lo: Array | None,
    other_shift: Array,
    factor: float = 1.0,
) -> None:
    """Add to a Gram matrix, laid out as by `moments`, a multiple of one with any shift."""
    depth = check_gram(hi, lo=lo, other_hi=other_hi, other_lo=other_lo)
    check_shape((len(hi),), shift=shift, other_shift=other_shift)
    other = (other_hi, np.zeros_like(other_hi) if other_lo is None else other_lo)
    if factor != 1:
        other = multiply((factor, 0.0), other)
    total = add((hi, lo), other)
    if (shift != other_shift).any():
        d = add((other_shift, 0.0), (-shift, 0.0))
        half = (other[0][0, 0] / 2, other[1][0, 0] / 2)
        u = add(_part(other, np.s_[:, 0]), multiply(half, d))
        # The two columns of z whose product each entry is.
        indices: Array = np.indices(hi.shape)
        first, second = indices
        second[depth:, depth] = first[depth:, depth]
        total = add(total, multiply(_part(d, first), _part(u, second)))
        total = add(total, multiply(_part(u, first), _part(d, second)))
    hi[:], lo[:] = total


@np.errstate(all="ignore")
def precise_product(hi: Array, lo: Array, vectors: Array, out: Array) -> None:
    """Write each target's products with the inputs, less theirs times its vector, rounded once."""
    depth = check_gram(hi, lo=lo)
    check_shape((len(hi) - depth, depth), vectors=vectors, out=out)
    total = _part((hi, lo), np.s_[depth:, :depth])
    for i in range(depth):
        total = add(total, multiply((-vectors[:, [i]], 0.0), _part((hi, lo), np.s_[i, :depth])))
    out[:] = total[0]


@np.errstate(all="ignore")
def precise_root(hi: Array, lo: Array, floor: Array, root: Array, rests: Array) -> int:
    """Fill the first rows of a zeroed `root`, a column for each of z's; return how many.

    This is Cholesky's method, pivoted on the inputs until none has more than its `floor` left.
    `rests` gets what is then left of each target's sum of squares.
    """
    depth = check_gram(hi, lo=lo)
    check_shape((depth, len(hi)), root=root)
    check_shape((depth,), floor=floor)
    check_shape((len(hi) - depth,), rests=rests)
    left, columns = _part((hi.T, lo.T), np.s_[:depth]), np.arange(len(hi))
    squares, rank = _part((hi, lo), np.s_[depth:, depth]), 0
    while inputs := depth - rank:
        best = int(np.argmax(np.diagonal(left[0]) / floor[columns[:inputs]]))
        pivot = _part(left, (best, best))
        if not pivot[0] > floor[columns[best]]:
            break
        root[rank, columns] = left[0][best] / np.sqrt(pivot[0])
        rest = np.delete(np.arange(len(columns)), best)
        row = _part(left, (best, rest))
        factor, targets = multiply(row, _negative_reciprocal(pivot)), np.s_[inputs - 1 :]
        update = multiply(_part(factor, np.s_[: inputs - 1, None]), row)
        left = add(_part(left, np.ix_(rest[: inputs - 1], rest)), update)
        squares = add(squares, multiply(_part(factor, targets), _part(row, targets)))
        columns, rank = columns[rest], rank + 1
    rests[:] = squares[0]
    return rank


@np.errstate(all="ignore")
def precise_ridge(
    hi: Array,
    lo: Array,
    penalty: Array,
    root: Array,
    rests: Array,
    mean: Array,
    inverse: Array,
    variances: Array,
) -> int:
    """Solve with a diagonal `penalty` on the inputs. Return the column that fails, or −1.

    This is Cholesky's method without pivoting. `root` gets the triangle beside the targets'
    projections, `rests` the least penalised sums of squares, and `mean` what attains them. The
    triangle's `inverse` is found in plain doubles, and `variances` are its rows' sums of squares.
    """
    depth = check_gram(hi, lo=lo)
    check_shape((depth,), penalty=penalty, variances=variances)
    check_shape((depth, len(hi)), root=root)
    check_shape((len(hi) - depth,), rests=rests)
    check_shape((depth, len(hi) - depth), mean=mean)
    check_shape((depth, depth), inverse=inverse)
    u = np.array([hi.T[:depth], lo.T[:depth]])
    squares, reciprocals = _part((hi, lo), np.s_[depth:, depth]), []

    def part(*index: Any) -> Any:
        return _part((u[0], u[1]), index)

    for i in range(depth):
        pivot, later = add(part(i, i), (penalty[i], 0.0)), np.s_[i + 1 :]
        if not 0 < pivot[0] < np.inf:
            return i
        reciprocals.append(_negative_reciprocal(pivot))
        root[i, :i], root[i, i] = 0, np.sqrt(pivot[0])
        root[i, later] = u[0, i, later] / root[i, i]
        factor, count = multiply(part(i, later), reciprocals[i]), depth - i - 1
        update = multiply(_part(factor, np.s_[:count, None]), part(i, later))
        u[:, later, later] = add(part(later, later), update)
        squares = add(squares, multiply(_part(factor, np.s_[count:]), part(i, np.s_[depth:])))
    for i in reversed(range(depth)):
        negative = multiply(part(i, np.s_[depth:]), reciprocals[i])
        mean[i], update = -negative[0], multiply(part(np.s_[:i], i, None), negative)
        u[:, :i, depth:] = add(part(np.s_[:i], np.s_[depth:]), update)
    rests[:], inverse[:] = squares[0], lapack.dtrtri(root[:, :depth])[0]
    variances[:] = np.einsum("ij,ij->i", inverse, inverse)
    return -1
