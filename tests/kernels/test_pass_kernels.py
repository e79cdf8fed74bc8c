"""The kernels that fold or map a block's rows, against dense formulas."""

import functools

import numpy as np
import pytest
from kernel_blocks import EPSILON, SHAPES, framed, integers, make_case, plain_block
from numpy.testing import assert_allclose, assert_array_equal

from eqk._numerics.block import Status

PASSES = ["features", "project", "norms", "weighted_sums", "group_sums", "select", "moments"]


@functools.cache
def cases(shifted=True):
    """Every shape, tidy and untidy, each with a label for a failure's message."""
    return [
        (f"{n} rows of {terms}, {untidy=}", *make_case(n, terms, untidy=untidy, shifted=shifted))
        for n, terms in SHAPES
        for untidy in (False, True)
    ]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def weights_of(block, missing):
    return np.where(missing, 0.0, 1.0 if block.weights is None else block.weights)


def run(kernels, name, block):
    return outcome_of(kernels, name, block).status


def outcome_of(kernels, name, block):
    """Return the outcome of a pass, given valid operands."""
    n, order = block.n, len(block.shift)
    matrix, sums = np.ones((order - 1, 2)), np.zeros((2, order))
    arguments = {
        "features": [np.empty((n, order - 2))],
        "project": [matrix, np.empty((n, 2)), 0.0],
        "norms": [matrix, None, np.ones(order), np.empty(n), np.empty(n)],
        "weighted_sums": [np.ones((n, 2)), sums],
        "group_sums": [np.zeros(n, np.int32), np.ones(n), sums],
        "select": [
            matrix.T.copy(),
            True,
            np.zeros(2),
            np.zeros((2, 1)),
            np.full((2, 1), -1, "i8"),
            None,
        ],
        "moments": [np.zeros(order), np.zeros((order, order)), None, np.zeros(order)],
    }
    result = getattr(kernels, name)(block, *arguments[name])
    return result[0] if name == "moments" else result


def test_features(kernels):
    for label, block, z, missing in cases():
        out = np.empty_like(z[:, 1:-1])
        assert kernels.features(block, out).status == Status.OK
        assert_array_equal(out, np.where(missing[:, None], np.nan, z[:, 1:-1]), label)


@pytest.mark.parametrize("k", [1, 2, 4, 5, 12, 13, 24, 25, 128, 129, 385])
def test_project(kernels, rng, k):
    for label, block, z, missing in cases():
        if block.n * k > 100_000:
            continue
        matrix = integers(rng, z.shape[1] - 1, k)
        matrix = np.triu(matrix) if block.drop else matrix
        expected = np.where(missing[:, None], -7.0, z[:, :-1] @ matrix)
        for turn in (np.asarray, np.transpose):
            out, is_intact = framed(turn(np.full((block.n, k), np.nan)))
            assert kernels.project(block, matrix, turn(out), -7.0).status == Status.OK
            assert np.array_equal(turn(out), expected), label
            assert is_intact(), label


@pytest.mark.parametrize("k", [1, 4, 13, 25, 129, 385])
def test_norms(kernels, rng, k):
    for label, block, z, missing in cases():
        if block.n * k > 100_000:
            continue
        root, vector = integers(rng, z.shape[1] - 1, k), integers(rng, z.shape[1])
        root = np.triu(root) if block.drop else root
        expected = np.where(missing, np.nan, [np.square(z[:, :-1] @ root).sum(axis=1), z @ vector])
        for covariance in (None, root @ root.T):
            out = np.full((2, block.n), -1.0)
            assert kernels.norms(block, root, covariance, vector, *out).status == Status.OK
            assert np.array_equal(out, expected, equal_nan=True), label


def test_norms_of_sparse_rows_avoid_a_covariance_that_cancels(kernels, rng):
    block, z, _ = make_case(20, "levels:5")
    root = integers(rng, 6, 3)
    root[0] += 2.0**30
    root[1:] -= 2.0**30
    out, seen = np.empty((2, 20)), z[:, 1:-1].any(axis=1)
    assert kernels.norms(block, root, root @ root.T, np.zeros(7), *out).status == Status.OK
    assert_array_equal(out[0, seen], np.square(z[seen, :-1] @ root).sum(axis=1))


@pytest.mark.parametrize(("k", "order"), [(1, "C"), (4, "C"), (5, "C"), (9, "F")])
def test_weighted_sums(kernels, rng, k, order):
    for label, block, z, missing in cases():
        operand, out = integers(rng, block.n, k), integers(rng, k, z.shape[1])
        expected = out + operand.T @ z
        operand[missing] = np.nan
        assert kernels.weighted_sums(block, operand.astype("f4", order), out).status == Status.OK
        assert_array_equal(out, expected, label)


def test_group_sums(kernels, rng):
    for label, block, z, missing in cases():
        codes, operand = rng.integers(0, 5, block.n, np.int32), integers(rng, block.n)
        out = integers(rng, 6, z.shape[1])
        expected = out + (np.eye(6)[codes].T * operand) @ z
        codes[missing], operand[missing] = -1, np.nan
        assert kernels.group_sums(block, codes, operand, out).status == Status.OK
        assert_array_equal(out, expected, label)


@pytest.mark.parametrize("precise", [False, True])
def test_moments(kernels, precise):
    for label, block, z, missing in cases(shifted=False):
        order, weights = z.shape[1], weights_of(block, missing)
        shift, extent, hi, lo = *np.zeros((2, order)), *np.zeros((2, order, order))
        (status, *_), count, log_weight = kernels.moments(
            block, shift, hi, lo if precise else None, extent
        )
        assert (status, count, shift[0]) == (Status.OK, np.count_nonzero(weights), 0), label
        assert_allclose(log_weight, np.log(weights[weights > 0]).sum(), atol=1e-11, err_msg=label)
        expected = (z - shift).T * weights @ (z - shift)
        spread = np.sqrt(expected.diagonal())
        bound = 0 if precise else (block.n + 2) * EPSILON * np.outer(spread, spread)
        assert (np.abs(hi + lo - expected) <= bound).all(), label
        assert np.array_equal(hi, hi.T), label
        assert (extent <= np.abs(z).max(axis=0, initial=0)).all(), label


@pytest.mark.parametrize("precise", [False, True])
def test_moments_shift_by_the_rows_that_count(kernels, rng, precise):
    x = np.column_stack([1e9 + integers(rng, 300), np.full(300, 0.1), np.full(300, -1e-200)])
    weights = np.append(np.zeros(270), np.ones(30))
    x[:270] = -5e12
    block, extent, (hi, lo) = plain_block(x, weights=weights), np.zeros(5), np.zeros((2, 5, 5))
    shift = np.zeros(5)
    result = kernels.moments(block, shift, hi, lo if precise else None, extent)
    assert result == ((Status.OK, None, None), 30, 0)
    assert not block.shift.any()
    assert abs(shift[1] - 1e9) <= 4
    assert_array_equal(shift[2:], [0.1, -1e-200, 0])
    assert_array_equal(extent[1:4], np.abs(x[270:]).max(axis=0))


def test_moments_sum_the_logarithms_of_extreme_weights(kernels):
    weights = np.repeat([1e-99, 1e-300, 3.0, 1e99, 1e150], 9)
    block = plain_block(np.ones((45, 1)), weights=weights)
    log_weight = kernels.moments(block, np.zeros(3), np.zeros((3, 3)), None, np.zeros(3))[2]
    assert_allclose(log_weight, np.log(weights).sum(), rtol=1e-14)


@pytest.mark.parametrize("name", PASSES[:-1])
def test_a_pass_audits_the_rows_without_their_scale(kernels, name):
    block, z, missing = make_case(259, SHAPES[-3][1], untidy=True, shifted=False)
    weights, scale = weights_of(block, missing), np.where(np.arange(259) % 7, 2.0, np.nan)
    status, tally, _ = outcome_of(kernels, name, block._replace(audited=True, scale=scale))
    assert status == Status.OK
    assert_array_equal(tally.sums, [weights @ z, weights * z[:, -1] @ z])
    assert tally.counted == np.count_nonzero(weights)
    assert tally.hidden == np.count_nonzero(weights[::7])


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_reports_bad_values_and_stops_when_told(kernels, name):
    def status(row, value, *, side=None, **options):
        x, column = np.ones((261, 5)), np.ones(261)
        (column if side else x[:, 4])[row] = value
        return run(kernels, name, plain_block(x, **options, **({side: column} if side else {})))

    for row in (0, 255, 260):
        for side in (None, "y", "weights"):
            assert status(row, np.nan, side=side) == Status.NOT_FINITE
            assert status(row, np.nan, side=side, drop=True) == Status.OK
            assert status(row, np.inf, side=side, drop=True) == Status.NOT_FINITE
        assert status(row, -1, side="weights") == Status.NOT_FINITE
    assert status(0, 1, stop=bytearray([0])) == Status.OK
    assert status(0, 1, stop=bytearray([1])) == Status.STOPPED


@pytest.mark.parametrize("name", ["project", "norms", "select"])
def test_a_product_that_overflows_is_reported(kernels, name):
    x = np.ones((9, 2))
    x[8] = 1e308
    assert run(kernels, name, plain_block(x)) == Status.NOT_FINITE


def test_sums_report_a_bad_operand_in_a_row_that_is_there(kernels):
    block, codes, bad = plain_block(np.ones((3, 1))), np.zeros(3, np.int32), np.ones((3, 5))
    bad[2, 0] = np.nan
    for k in (1, 5):
        assert (
            kernels.weighted_sums(block, bad[:, :k], np.zeros((k, 3))).status == Status.NOT_FINITE
        )
    assert kernels.group_sums(block, codes, bad[:, 0], np.zeros((1, 3))).status == Status.NOT_FINITE
    assert (
        kernels.group_sums(block, codes - 1, bad[:, 1], np.zeros((1, 3))).status
        == Status.NOT_FINITE
    )


def assert_selects(kernels, block, queries, products, k, magnitude, floor, label=""):
    """`products` is (queries, rows), with NaN for a missing row."""
    for squares in (None, np.zeros(len(queries))):
        value, index = np.zeros((len(queries), k)), np.full((len(queries), k), -1, np.int64)
        outcome = kernels.select(block, queries, magnitude, floor, value, index, squares)
        assert outcome.status == Status.OK
        for q, keys in enumerate(np.abs(products) if magnitude else products):
            best = np.argsort(-keys, kind="stable")[:k]
            taken = index[q] >= 0
            assert sorted(index[q, taken]) == sorted(best[keys[best] >= floor[q]]), label
            assert np.array_equal(value[q, taken], products[q, index[q, taken]]), label
    with np.errstate(all="ignore"):
        assert np.allclose(squares, np.nansum(products**2, axis=1), rtol=1e-13, atol=0), label


@pytest.mark.parametrize("magnitude", [False, True])
@pytest.mark.parametrize(("count", "k"), [(1, 1), (9, 3), (25, 8), (49, 2)])
def test_select_breaks_ties_towards_the_earlier_row(kernels, rng, count, k, magnitude):
    for label, block, z, missing in cases() if count < 10 else cases()[11:18:3]:
        queries = integers(rng, count, z.shape[1] - 1)
        products = np.where(missing, np.nan, queries @ z[:, :-1].T)
        floor = np.resize([-np.inf, 20.0, -np.inf, 1e6], count)
        assert_selects(kernels, block, queries, products, k, magnitude, floor, label)


@pytest.mark.parametrize("unit", [1.0, 2.0**-500, 2.0**500, 2.0**-1000])
def test_select_tells_apart_what_the_screen_cannot(kernels, rng, unit):
    x = (2.0**36 + rng.integers(0, 1000, (700, 6))) * unit
    queries = np.column_stack([np.zeros(5), integers(rng, 5, 6)])
    products, floor = queries[:, 1:] @ x.T, np.full(5, -np.inf)
    for magnitude in (False, True):
        assert_selects(kernels, plain_block(x), queries, products, 4, magnitude, floor)


@pytest.mark.parametrize("width", [3, 64, 770])
def test_select_keeps_the_best_row_when_every_rounding_goes_against_it(kernels, rng, width):
    """A row of nearly equal entries rounds all one way, so these come near the screen's bound."""
    x = 2.0**20 + rng.integers(0, 4000, (600, 1)) + rng.integers(0, 3, (600, width))
    queries = np.column_stack([np.zeros(40), 2.0**16 + rng.integers(0, 50, (40, 1)) + 0 * x[:40]])
    products = queries[:, 1:] @ x.T
    assert_selects(kernels, plain_block(x), queries, products, 5, False, np.full(40, -np.inf))


def test_select_follows_rows_whose_size_leaps(kernels, rng):
    sizes = np.repeat(2.0 ** np.array([-300, 0, -20, 400, 399, 0, -1000, 401]), 150)
    x, queries = integers(rng, len(sizes), 9) * sizes[:, None], integers(rng, 20, 10)
    queries[:, 0] = 0
    for stop in (300, 600, len(x)):
        products, floor = queries[:, 1:] @ x[:stop].T, np.full(20, -np.inf)
        assert_selects(kernels, plain_block(x[:stop]), queries, products, 7, True, floor)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("width", [128, 133])
def test_wide_rows_are_multiplied_in_place_as_any_others(kernels, rng, dtype, width):
    x, vector = integers(rng, 523, width + 2), integers(rng, width + 1, 1)
    x[400, width - 1] = np.nan
    x, shift = x.astype(dtype)[:, :width], np.concatenate([[0], integers(rng, width), [0]])
    block = plain_block(x)._replace(shift=shift, drop=True, audited=True)
    z = np.column_stack([np.ones(len(x)), x - shift[1:-1]])
    out = np.empty((len(x), 1))
    status, tally, _ = kernels.project(block, vector, out, np.nan)
    assert (status, tally.counted) == (Status.OK, len(x) - 1)
    assert np.array_equal(out, z @ vector, equal_nan=True)
    assert np.array_equal(tally.sums[0, :-1], np.delete(z, 400, axis=0).sum(axis=0))
    assert_selects(kernels, block, vector.T.copy(), out.T, 5, True, np.full(1, -np.inf))
    queries = integers(rng, 20, width + 1)
    assert_selects(kernels, block, queries, queries @ z.T, 5, True, np.full(20, -np.inf))
    found = np.zeros((20, 1)), np.full((20, 1), -1, np.int64)
    screened = kernels.select(block, queries, False, np.zeros(20), *found, None).tally
    assert screened.counted == tally.counted
    assert np.array_equal(screened.sums, tally.sums)
    assert kernels.project(block._replace(drop=False), vector, out, 0.0).status == Status.NOT_FINITE
