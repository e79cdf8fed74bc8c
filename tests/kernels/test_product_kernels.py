"""Cyclic splines, and products of every kind of op. `kernel_blocks.SHAPES` has products too."""

from fractions import Fraction

import numpy as np
import pytest
from kernel_blocks import EPSILON, make_case
from kernel_calls import every_kind_of_op
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from eqk._numerics.block import UNSEEN_CODE, Block, Kind, Op, Status


def block_of(op, n):
    return Block(n, (op._replace(offset=1),), np.zeros(op.size + 2), drop=True)


def features(kernels, op, n):
    out = np.empty((n, op.size))
    assert kernels.features(block_of(op, n), out).status == Status.OK
    return out


def moments(kernels, block, *, precise=False):
    order = len(block.shift)
    shift, extent, hi, lo = *np.zeros((2, order)), *np.zeros((2, order, order))
    outcome, _, _ = kernels.moments(block, shift, hi, lo if precise else None, extent)
    return outcome.status, shift, hi + lo


def cyclic(x, size, period):
    return Op(Kind.CYCLIC, 1, size, (x,), np.array([period]))


def product(*factors):
    return Op(Kind.PRODUCT, 1, int(np.prod([op.size for op in factors])), (), factors=factors)


def column(*values):
    return Op(Kind.COPY, 1, 1, (np.array(values, dtype=float),))


def levels(size, *codes):
    return Op(Kind.INDICATOR, 1, size, (np.array(codes, dtype=np.int32),))


@pytest.mark.parametrize(("size", "period"), [(4, 1.0), (5, 0.1), (20, 24.0), (7, 1e308)])
def test_a_cyclic_spline_wraps_scipys_b_splines(kernels, size, period):
    inside = np.random.default_rng(size).uniform(-1, 1, 300) * period
    knots = np.arange(-size, size + 1) / size * period
    x = np.concatenate([inside, knots, [-1e-300, -0.0, 1e300, -1e300, 2.0**60 + 512, -1e9 - 0.25]])
    u = [float(Fraction(value) % Fraction(period) / Fraction(period) * size) for value in x]
    unwrapped = BSpline.design_matrix(u, np.arange(-3.0, size + 4), 3).toarray()
    expected = unwrapped @ np.eye(size)[np.arange(size + 3) % size]
    found = features(kernels, cyclic(x, size, period), len(x))
    assert_allclose(found, expected, rtol=0, atol=2 * size * EPSILON)  # the rounding of u


def test_any_two_kinds_multiply(kernels):
    n = 261
    ops = [op for op in every_kind_of_op(n).ops if op.kind not in (Kind.CSR, Kind.PRODUCT)]
    alone = [features(kernels, op, n) for op in ops]
    for a, left in zip(ops, alone, strict=True):
        for b, right in zip(ops, alone, strict=True):
            expected = np.einsum("ni,nj->nij", left, right).reshape(n, -1)
            assert_array_equal(features(kernels, product(a, b), n), expected)


@pytest.mark.parametrize("precise", [False, True])
def test_moments_of_cyclic_splines_and_their_products(kernels, precise):
    n = 600
    hours = cyclic(np.random.default_rng(0).uniform(-50, 50, n), 6, 24.0)
    spline, group = make_case(n, "spline:5 levels:3").block.ops
    for op in [hours, product(hours, group), product(group, hours), product(hours, spline)]:
        z = np.column_stack([np.ones(n), features(kernels, op, n), np.zeros(n)])
        status, shift, gram = moments(kernels, block_of(op, n), precise=precise)
        assert status == Status.OK
        assert not shift.any()
        assert (np.abs(gram - z.T @ z) <= n * EPSILON * (np.abs(z.T) @ np.abs(z))).all()


def test_only_a_dense_product_is_shifted(kernels):
    x = column(1000, 1001, 1002)
    assert moments(kernels, block_of(product(x, x), 3))[1][1] > 1e6
    assert not moments(kernels, block_of(product(x, levels(1, 0, 0, 0)), 3))[1].any()


def test_a_product_that_overflows_is_reported(kernels):
    big, one = column(1, 1e200), levels(1, 0, 0)
    wide = Op(Kind.COPY, 1, 4, (np.full((2, 4), 1e200),))
    powers = Op(Kind.POWERS, 1, 2, big.inputs)
    for factors in [
        (big, big),
        (big, one, big),
        (one, big, wide),
        (powers, levels(2, 0, UNSEEN_CODE)),
    ]:
        block = block_of(product(*factors), 2)
        out = np.empty((2, len(block.shift) - 2))
        assert kernels.features(block, out).status == Status.NOT_FINITE
        assert moments(kernels, block)[0] == Status.NOT_FINITE


def test_level_codes_are_listed_by_term_and_then_by_factor():
    a, b, c = (levels(3, code) for code in range(3))
    block = Block(1, (product(b, column(1), c), a, product(c, a)), np.zeros(23))
    assert np.concatenate(block.level_codes()).tolist() == [1, 2, 0, 2, 0]


ONE, GROUP = column(1), levels(2, 0)
CSR = make_case(1, "csr:3").block.ops[0]
HUGE = Op(Kind.POWERS, 1, 2**16, ONE.inputs)


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        (product(GROUP), "two or more"),
        (product(ONE, GROUP)._replace(inputs=ONE.inputs), "factors alone"),
        (product(ONE, GROUP)._replace(size=1), "product of its factors' sizes"),
        (product(HUGE, HUGE, HUGE, HUGE)._replace(size=0), "product of its factors' sizes"),
        (product(ONE, product(ONE, ONE)), "CSR or a product"),
        (product(ONE, CSR), "CSR or a product"),
        (product(ONE, levels(2, 2)), "level code"),
        (product(ONE, levels(0, 0)), "level code"),
        (ONE._replace(factors=(ONE, ONE)), "only a product"),
        (cyclic(np.ones(1), 3, 1.0), "four columns"),
        *((cyclic(np.ones(1), 4, period), "period") for period in (0.0, -1.0, np.inf, np.nan)),
    ],
)
def test_a_malformed_op_is_refused(kernels, op, rule):
    with pytest.raises(ValueError, match=rule):
        features(kernels, op, 1)
