"""The double-double kernels, against exact rational arithmetic."""

import functools

import numpy as np
import pytest
from kernel_blocks import EPSILON, integers, rational
from numpy.testing import assert_array_equal
from scipy import sparse

from eqk._numerics.block import Block, Kind, Op, Status

ORDERS = [2, 3, 4, 5, 8, 9, 17]
PRECISION = 200 * EPSILON**2  # what a fit takes for granted, relative to the columns' lengths


def exact_gram(z):
    """Return zᵀz for fractions over powers of two, by way of integers, which are quicker."""
    unit = max(value.denominator for value in z.flat)
    whole = np.frompyfunc(lambda v: v.numerator * (unit // v.denominator), 1, 1)(z)
    return rational(whole.T @ whole) / unit**2


def split(exact):
    hi = exact.astype(float)
    return hi, (exact - rational(hi)).astype(float)


def assert_precise(hi, lo, exact):
    lengths = np.sqrt(exact.diagonal().astype(float))
    error = (rational(hi) + rational(lo) - exact).astype(float)
    assert (np.abs(error) <= PRECISION * np.outer(lengths, lengths)).all()


def rows(n, order, seed=0):
    """Return z, whose columns have all 53 bits and very different units."""
    rng = np.random.default_rng(seed)
    z = (rng.normal(size=(n, order)) + np.resize([0, 1e6, 0], order)) * np.logspace(-8, 8, order)
    z[:, 0] = 1
    return z


@functools.cache
def weighted_rows(n, order, sparse_columns):
    z, rng = rows(n, order), np.random.default_rng(1)
    z[:, 1 : 1 + sparse_columns] *= rng.random((n, sparse_columns)) < 0.12
    roots = np.append(1, rng.choice([0, 0.5, 1, 2], n - 1))
    return z, roots**2, exact_gram(rational(z * roots[:, None]))


@pytest.mark.parametrize(
    ("n", "order", "sparse_columns"),
    [(1, 3, 0), (257, 4, 0), (255, 5, 0), (127, 7, 0), (129, 9, 0), (20, 18, 0), (130, 14, 10)],
)
def test_precise_moments(kernels, n, order, sparse_columns):
    z, weights, exact = weighted_rows(n, order, sparse_columns)
    edge = 1 + sparse_columns
    ops = (Op(Kind.COPY, edge, order - 1 - edge, (z[:, edge:-1],)),)
    if sparse_columns:
        csr = sparse.csr_array(z[:, 1:edge])
        inputs = (csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data)
        ops = (Op(Kind.CSR, 1, sparse_columns, inputs), *ops)
    block, (hi, lo) = Block(n, ops, np.zeros(order), z[:, -1], weights), np.zeros((2, order, order))
    shift = np.zeros(order)
    assert kernels.moments(block, shift, hi, lo, np.zeros(order))[0].status == Status.OK
    shift = rational(shift)
    exact = exact - np.outer(shift, exact[0])
    assert_precise(hi, lo, exact - np.outer(exact[:, 0], shift))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("moved", [False, True])
def test_merge(kernels, order, moved):
    first, second = rows(5, order), rows(7, order, seed=1)
    shift = np.append(0, first[0, 1:])
    other_shift = np.append(0, second[0, 1:]) if moved else shift
    hi, lo = split(exact_gram(rational(first) - rational(shift)))
    other = split(exact_gram(rational(second) - rational(other_shift)))
    kernels.merge(hi, lo, shift, *other, other_shift)
    assert_precise(hi, lo, exact_gram(rational(np.vstack([first, second])) - rational(shift)))


@pytest.mark.parametrize("order", ORDERS)
def test_merge_of_a_matrix_without_a_low_part(kernels, order):
    z = np.column_stack([np.ones(9), integers(np.random.default_rng(0), 9, order - 1)])
    shift, (hi, lo) = np.arange(order) / 7, np.zeros((2, order, order))
    kernels.merge(hi, lo, shift, z.T @ z, None, np.zeros(order))
    assert_precise(hi, lo, exact_gram(rational(z) - rational(shift)))


@pytest.mark.parametrize("order", ORDERS)
def test_precise_product_survives_cancellation(kernels, order):
    z = np.random.default_rng(0).normal(size=(order - 1, order))
    null = np.linalg.svd(z)[2][-1] + 1e-10  # almost in the null space
    vector = -null[:-1] / null[-1]
    hi, lo = split(exact_gram(rational(z)))
    out = np.full((1, order - 1), np.nan)
    kernels.precise_product(hi, lo, vector[None], out)
    exact = (rational(hi) + rational(lo))[:-1] @ rational(np.append(-vector, 1))
    assert_array_equal(out[0], exact.astype(float))


def root_of(kernels, exact):
    (hi, lo), root, rests = split(exact), np.zeros(exact.shape), np.zeros(1)
    floor = np.maximum(1e-28 * hi.diagonal(), 1e-300)
    rank = kernels.precise_root(hi, lo, floor[:-1], root[:-1], rests)
    if rests[0] > floor[-1]:
        root[rank, -1] = np.sqrt(rests[0])
        rank += 1
    assert not root[rank:].any()
    return root[:rank]


@pytest.mark.parametrize("order", ORDERS)
def test_precise_root_keeps_a_direction_that_doubles_lose(kernels, order):
    z = np.random.default_rng(0).normal(size=(order + 3, order))
    z[:, -1] = z[:, 0] + 1e-11 * z[:, -1]
    exact = exact_gram(rational(z))
    root = root_of(kernels, exact)
    assert len(root) == order
    lengths = np.linalg.norm(z, axis=0)
    error = (exact_gram(rational(root)) - exact).astype(float)
    assert (np.abs(error) <= 4 * EPSILON * np.outer(lengths, lengths)).all()
    gap, expected = (np.linalg.norm(a[:, -1] - a[:, 0]) for a in (root, z))
    assert abs(gap - expected) <= 4 * EPSILON * lengths[0]


@pytest.mark.parametrize(("order", "rank"), [(3, 0), (4, 1), (9, 4), (17, 13)])
def test_precise_root_stops_at_the_rank(kernels, order, rank):
    z = np.vstack([rows(rank, order), np.zeros(order)])
    z[:, 1] = 0
    root, lengths = root_of(kernels, exact_gram(rational(z))), np.linalg.norm(z, axis=0)
    assert len(root) == rank
    bound = (rank + 4) * EPSILON * np.outer(lengths, lengths)
    assert (np.abs(root.T @ root - z.T @ z) <= bound).all()


@pytest.mark.parametrize("order", ORDERS)
def test_precise_ridge_rounds_the_mean_once_though_columns_nearly_agree(kernels, order):
    rng, depth = np.random.default_rng(0), order - 1
    z = rng.normal(size=(order + 3, order))
    z[:, -2] = z[:, 0] + 1e-5 * z[:, -2]
    penalty, exact = 1e-12 * np.arange(depth), exact_gram(rational(z))
    root, mean, inverse = np.ones((depth, order)), np.ones((depth, 1)), np.ones((depth, depth))
    rests, variances = np.ones(1), np.ones(depth)
    outputs = root, rests, mean, inverse, variances
    assert kernels.precise_ridge(*split(exact), penalty, *outputs) == -1
    left = exact + rational(np.diag([*penalty, 0]))
    for i in range(depth):  # Gauss and Jordan, in fractions
        row = left[i] / left[i, i]
        left -= np.outer(left[:, i], row)
        left[i] = row
    np.testing.assert_allclose([*mean[:, 0], *rests], left[:, -1].astype(float), rtol=2 * EPSILON)
    np.testing.assert_allclose(root[:, :depth] @ inverse, np.eye(depth), atol=1e-9)
    np.testing.assert_allclose(variances, np.square(inverse).sum(axis=1), rtol=1e-14)
    assert kernels.precise_ridge(*split(-exact), penalty, *outputs) == 0
