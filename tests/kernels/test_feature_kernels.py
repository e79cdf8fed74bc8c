"""Each kind of input and of term, as the `features` kernel reads it."""

import math
from fractions import Fraction

import numpy as np
import pytest
from kernel_blocks import EPSILON, piecewise_cubics, plain_block, rational
from numpy.testing import assert_allclose, assert_array_equal

from eqk._numerics.block import Block, Kind, Op, Status

SIZES = [1, 7, 8, 9, 17]
DTYPES = [order + code for code in "?bhiqBHIQefd" for order in "<>"]
TINY = np.finfo(float).smallest_subnormal


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def features(kernels, kind, size, inputs, params=()):
    op = Op(kind, 1, size, inputs, np.array(params, dtype=float))
    out = np.empty((len(inputs[0]), size))
    assert kernels.features(Block(len(out), (op,), np.zeros(size + 2)), out).status == Status.OK
    return out


def packed(scalar, table):
    return [scalar, *np.pad(table, ((0, 0), (0, -table.shape[1] % 8))).ravel()]


def each(function, values):
    """Apply a function of the C library's."""
    return np.vectorize(function, otypes=[float])(values)


@pytest.mark.parametrize("code", DTYPES)
def test_every_dtype_and_layout_is_widened_exactly(kernels, rng, code):
    dtype = np.dtype(code)
    x = rng.integers(0, 2 if code == "?" else 256, (259, 9 * dtype.itemsize), np.uint8).view(dtype)
    if dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            x[~np.isfinite(x)] = 0
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1).reshape(x.shape)
    views = [x, np.asfortranarray(x), x[::-1, ::2], x[:5, :4], x[:, :1], unaligned]
    for view in [*views, np.broadcast_to(x[0], x.shape)]:
        found = features(kernels, Kind.COPY, view.shape[1], (view,))
        assert np.array_equal(found, view.astype(float)), view.strides


def test_strips_lie_side_by_side(kernels, rng):
    strips = (np.arange(131), rng.normal(size=(131, 5)).astype("f4"), rng.random(131) < 0.5)
    assert_array_equal(features(kernels, Kind.COPY, 7, strips), np.column_stack(strips))


@pytest.mark.parametrize("n", [3, 4, 135])
def test_a_table_s_columns_are_read_four_at_a_time_where_they_are_alike(kernels, rng, n):
    codes = ["f8"] * 5 + ["f4"] * 6 + ["i8", "f8", ">f8"] + ["f8"] * 4
    strips = tuple(rng.normal(0, 9, n).astype(code) for code in codes)
    strips[1][0] = strips[7][-1] = np.nan
    expected, out = np.column_stack(strips), np.empty((n, len(codes)))
    expected[[0, -1]] = np.nan
    block = Block(n, (Op(Kind.COPY, 1, len(codes), strips),), np.zeros(len(codes) + 2))
    assert kernels.features(block, out).status == Status.NOT_FINITE
    assert kernels.features(block._replace(drop=True), out).status == Status.OK
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_a_missing_value_is_seen_in_every_place(kernels, dtype, order):
    x, out = np.ones((23, 11), dtype, order), np.empty((23, 11))
    x[2 * np.arange(11) + 1, np.arange(11)] = np.nan
    assert kernels.features(plain_block(x, drop=True), out).status == Status.OK
    assert_array_equal(out.T, np.tile(np.resize([1, np.nan], 23), (11, 1)))


@pytest.mark.parametrize("size", SIZES)
def test_powers(kernels, size):
    x = np.arange(131) % 15 / 2 - 3.5
    expected = [[float(Fraction(value) ** j) for j in range(1, size + 1)] for value in x]
    assert_array_equal(features(kernels, Kind.POWERS, size, (x,)), expected)


def test_powers_that_overflow_are_reported(kernels):
    block = Block(2, (Op(Kind.POWERS, 1, 2, (np.array([1, 1e200]),)),), np.zeros(4))
    assert kernels.features(block, np.empty((2, 2))).status == Status.NOT_FINITE


# In the next tests the arguments are exact, so the error is that of exp, sin or cos alone.


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("depth", [1, 3])
def test_gaussians_down_to_underflow(kernels, rng, size, depth):
    x, centres = (rng.integers(-5000, 5000, (n, depth)) / 64 for n in (131, size))
    expected = each(math.exp, -np.square(x[:, None] - centres).sum(axis=2) / 32)
    found = features(kernels, Kind.GAUSSIAN, size, (x,), packed(0.25, centres.T))
    assert_allclose(found, expected, rtol=4 * EPSILON, atol=2 * TINY)


@pytest.mark.parametrize("size", SIZES)
def test_sigmoids_out_to_both_limits(kernels, rng, size):
    x, centres = rng.integers(-9000, 9000, 129) / 128, rng.integers(-640, 640, (1, size)) / 64
    expected = 1 / (1 + each(math.exp, (centres - x[:, None]) * 4))
    found = features(
        kernels, Kind.SIGMOID, size, (np.append(x, [-1e300, 1e300]),), packed(4, centres)
    )
    assert_allclose(found, np.vstack([expected, np.zeros(size), np.ones(size)]), rtol=4 * EPSILON)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("reach", [2**10, 2**23, 2**40])
def test_cosines_of_small_and_large_angles(kernels, rng, size, reach):
    x, table = rng.integers(-reach, reach, (131, 2)) / 64, rng.integers(-64, 64, (3, size)) / 8
    expected = 0.5 * each(math.cos, x @ table[:2] + table[2])
    found = features(kernels, Kind.COSINES, size, (x,), packed(0.5, table))
    assert_allclose(found, expected, rtol=0, atol=2 * EPSILON)


@pytest.mark.parametrize("order", [1, 4, 5])
def test_fourier_terms_keep_their_phase_far_from_zero(kernels, rng, order):
    period, harmonics = 365.25, np.arange(1, order + 1)
    x = np.append(rng.normal(size=40) * np.logspace(0, 17, 40), [0, period / 2, -period])
    turns = rational(x)[:, None] * harmonics.astype(object) / Fraction(period)
    angles = 2 * math.pi * ((turns + Fraction(1, 2)) % 1 - Fraction(1, 2)).astype(float)
    expected = np.stack([each(math.sin, angles), each(math.cos, angles)], axis=2)
    table = np.repeat(harmonics, 2)[None]
    found = features(kernels, Kind.FOURIER, 2 * order, (x,), packed(period, table))
    bound = 2 * math.pi * (order + 1) * EPSILON  # both sides round an angle of up to π·order
    assert_allclose(found, expected.reshape(len(x), -1), rtol=0, atol=bound)


@pytest.mark.parametrize("breaks", [[0, 2], [-1, 1, 3, 5, 7], [-1, -0.75, -0.5, 6.75, 7]])
def test_a_spline_finds_the_piece_at_between_and_beyond_its_breaks(kernels, rng, breaks):
    x = rng.permutation(np.append(np.arange(-40, 100) / 8, [-1000, 1000]))
    params, expected = piecewise_cubics(rng, x, breaks, 0.5)
    assert_array_equal(features(kernels, Kind.SPLINE, len(breaks) + 2, (x,), params), expected)
