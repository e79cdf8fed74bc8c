"""Blocks made by hand, each beside its dense rows z.

Their entries are small multiples of powers of two, so sums of products are exact in any order and
a kernel must match the dense formula to the bit.
"""

import functools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._numerics.block import MISSING_CODE, UNSEEN_CODE, Block, Kind, Op

EPSILON = np.finfo(float).eps

# (rows, terms). z has two more columns than the terms. Vectors hold 4 or 8 numbers, a panel 4, 12
# or 24. Blocks are packed above 112 columns, in groups of 288 or more, or else BLAS takes over
# above 384. Runs have 128 or 256 rows, or 4,096 in NumPy.
SHAPES = [
    *((n, f"dense:{m}") for n, m in [(0, 3), (1, 1), (3, 2), (4, 3), (5, 7), (255, 6), (257, 5)]),
    *((n, f"dense:{m}") for n, m in [(127, 10), (128, 11), (129, 22), (9, 23), (7, 30)]),
    *((n, f"dense:{m}") for n, m in [(130, 382), (257, 383), (6, 384), (4097, 2)]),
    *((n, f"dense:{m}") for n, m in [(9, 110), (129, 111), (1, 114), (13, 115), (7, 118)]),
    (10, "dense:120 levels:3"),
    (131, "spline:9"),
    (257, "levels:5"),
    (130, "csr:40"),
    (130, "full_csr:9"),
    (259, "dense:3*dense:5 dense:2*dense:1*dense:4"),
    (257, "levels:3*spline:5"),
    (261, "spline:5*spline:4 levels:2 spline:4*levels:3 dense:2 spline:5 csr:20"),
    (131, "dense:5*levels:2 levels:2*dense:6 levels:2*levels:3 levels:2*dense:2*spline:4"),
    (70, "levels:0*spline:4 dense:2 dense:3*levels:0"),
    (259, "dense:3 spline:4 levels:7 csr:30 spline:6 dense:9"),
    (10, "levels:3 dense:385"),
    (8193, "spline:5 levels:2"),
    (8200, "spline:6"),
]


class Case(NamedTuple):
    block: Block
    z: np.ndarray  # shifted and scaled; 0 in a missing row
    missing: np.ndarray


def integers(rng, *shape):
    return rng.integers(-4, 5, shape).astype(float)


def rational(array):
    """Return an array's exact values."""
    return np.frompyfunc(Fraction, 1, 1)(array)


def piecewise_cubics(rng, x, breaks, density):
    """Return the parameters of `Kind.SPLINE` for random cubics, and their values at x."""
    edges, size = [-np.inf, *breaks, np.inf], len(breaks) + 2
    params, dense = [breaks[0], density], np.zeros((len(x), size))
    for piece in range(len(breaks) + 1):
        low, high = edges[piece : piece + 2]
        origin, column = max(low, breaks[0]), min(max(piece - 1, 0), size - 4)
        coefficients, inside = integers(rng, 4, 4), (low <= x) & (x < high)
        params += [low, high, origin, column, *coefficients.ravel()]
        powers = np.vander((x[inside] - origin) * density, 4)
        dense[inside, column : column + 4] = powers @ coefficients
    return np.array(params, dtype=float), dense


def _term(rng, name, offset, size, missing):
    n = len(missing)
    if name == "dense":
        x = integers(rng, n, size)
        return Op(Kind.COPY, offset, size, (np.where(missing[:, None], np.nan, x),)), x
    if name == "spline":
        x = rng.integers(-2, 2 * size - 3, n) / 2
        params, dense = piecewise_cubics(rng, x, np.arange(size - 2.0), 1.0)
        return Op(Kind.SPLINE, offset, size, (np.where(missing, np.nan, x),), params), dense
    if name == "levels":
        codes = rng.choice([UNSEEN_CODE, *range(size)], n)
        inputs = (np.where(missing, MISSING_CODE, codes).astype(np.int32),)
        return Op(Kind.INDICATOR, offset, size, inputs), np.eye(size + 2)[codes, :size]
    x = integers(rng, n, size) * (rng.random((n, size)) < (0.8 if name == "full_csr" else 0.08))
    csr = sparse.csr_array(np.where(missing[:, None] & (np.arange(size) == 1), np.nan, x))
    inputs = (csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data)
    return Op(Kind.CSR, offset, size, inputs), x


def _product(made, offset):
    factors, dense = zip(*made, strict=True)
    rows = [functools.reduce(np.kron, row) for row in zip(*dense, strict=True)]
    size = math.prod(factor.size for factor in factors)
    return Op(Kind.PRODUCT, offset, size, (), factors=factors), np.reshape(rows, (len(rows), size))


def make_case(n, terms, *, untidy=False, shifted=True):
    """An `untidy` block has weights, missing values in every input and, if shifted, a scale."""
    rng = np.random.default_rng(n)
    missing = np.zeros(n, dtype=bool)

    def holes():
        chosen = (rng.random(n) < 0.04) & untidy
        missing[chosen] = True
        return chosen

    ops, parts, shift = [], [np.ones((n, 1))], [0.0]
    for term in terms.split():
        names, sizes = zip(*(factor.split(":") for factor in term.split("*")), strict=True)
        made = [
            _term(rng, name, len(shift), int(size), holes())
            for name, size in zip(names, sizes, strict=True)
        ]
        op, dense = made[0] if len(made) == 1 else _product(made, len(shift))
        ops.append(op)
        parts.append(dense)
        shift += list(integers(rng, op.size) * (set(names) <= {"dense", "full_csr"}))
    y = integers(rng, n)
    shift = np.array([*shift, 3.0]) if shifted else np.zeros(len(shift) + 1)
    z = np.column_stack([*parts, y]) - shift
    block = Block(n, tuple(ops), shift, np.where(holes(), np.nan, y), drop=untidy)
    if untidy:
        block = block._replace(weights=np.where(holes(), np.nan, rng.choice([0, 0.25, 1, 4], n)))
    if untidy and shifted:
        scale = rng.choice([0, 0.5, 1, 2], n)
        block, z = block._replace(scale=np.where(holes(), np.nan, scale)), z * scale[:, None]
    z[missing] = 0
    return Case(block, z, missing)


def plain_block(x, **options):
    """Return the block whose features are the columns of x."""
    return Block(len(x), (Op(Kind.COPY, 1, x.shape[1], (x,)),), np.zeros(x.shape[1] + 2), **options)


def framed(values):
    """Return a copy of a matrix as a view, and a check that nothing around it was written."""
    frame = np.full(np.add(values.shape, (2, 3)), 77.0)
    view = frame[1:-1, 1:-2]
    view[:] = values

    def is_intact():
        return (frame[[0, -1]] == 77).all() and (frame[:, [0, -2, -1]] == 77).all()

    return view, is_intact
