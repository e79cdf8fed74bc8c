"""The kernels that sum by level and list sparse entries, against dense formulas."""

import numpy as np
import pytest
from kernel_blocks import SHAPES, integers, make_case, plain_block, rational
from numpy.testing import assert_array_equal
from scipy import sparse

from eqk import _core
from eqk._numerics import twins
from eqk._numerics.backend import kernels
from eqk._numerics.block import Status

pytestmark = pytest.mark.usefixtures("backend")

LEVELS = 7


def level_sums(block, codes, slots, width, room, *, precise):
    """Return the tables, and the listed levels, columns and values."""
    tables = np.zeros((1 + precise, LEVELS * slots, width))
    levels, columns = np.zeros((2, room), dtype=np.int32)
    values = np.zeros((len(tables) * slots, room))
    low = tables[1] if precise else None
    outcome, count = kernels().level_sums(
        block, codes.astype(np.int32), slots, tables[0], low, levels, columns, values
    )
    return outcome, tables, levels[:count], columns[:count], values[:, :count]


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("untidy", [False, True])
@pytest.mark.parametrize(
    ("n", "terms", "slots"),
    [
        (0, "dense:2", 1),
        (257, "dense:6", 1),
        (4097, "levels:5 dense:3", 2),
        (259, "dense:2 spline:6 levels:3*spline:4 levels:4 dense:9", 3),
    ],
)
def test_level_sums_match_the_dense_products(n, terms, slots, untidy, precise):
    block, z, _ = make_case(n, terms, untidy=untidy)
    z, codes = z[:, :-1], np.random.default_rng(1).integers(1, LEVELS, n)
    is_sparse = np.zeros(z.shape[1], dtype=bool)
    for op in block.ops:
        is_sparse[op.offset : op.offset + op.size] = op.is_sparse
    weights = np.ones(n) if block.weights is None else np.nan_to_num(block.weights)
    members = np.eye(LEVELS)[codes]
    expected = np.einsum("ng,n,ni,nj->gij", members, weights, z[:, -slots:], z)

    outcome, tables, levels, columns, values = level_sums(
        block, codes, slots, np.count_nonzero(~is_sparse), z.size, precise=precise
    )

    assert not outcome.status
    found = np.zeros(expected.shape)
    found[..., ~is_sparse] = tables.sum(axis=0).reshape(LEVELS, slots, -1)
    for plane, products in enumerate(values):
        np.add.at(found[:, plane % slots], (levels, columns), products)
    assert_array_equal(found, expected)


def test_precise_level_sums_keep_what_doubles_drop():
    rng = np.random.default_rng(0)
    x, codes = 1 + rng.random((60, 2)), rng.integers(0, LEVELS, 60)
    _, tables, *_ = level_sums(plain_block(x), codes, 1, 3, 0, precise=True)
    exact = rational(np.column_stack([np.ones(60), x]))
    expected = np.array([exact[codes == g, -1] @ exact[codes == g] for g in range(LEVELS)])
    assert np.abs(rational(tables).sum(axis=0) / expected - 1).max() < 2.0**-100


def test_level_sums_report_a_row_without_a_level():
    outcome, *_ = level_sums(
        plain_block(np.ones((2, 1))), np.array([0, -1]), 1, 2, 0, precise=False
    )
    assert outcome.status == Status.NOT_FINITE


def test_level_sums_refuse_a_code_or_a_list_out_of_range():
    with pytest.raises(ValueError, match="must name a level"):
        level_sums(plain_block(np.ones((1, 1))), np.array([LEVELS]), 1, 2, 0, precise=False)
    block, *_ = make_case(50, "levels:5 dense:1")
    with pytest.raises(ValueError, match="room"):
        level_sums(block, np.zeros(50), 1, 2, 3, precise=False)


@pytest.mark.parametrize("untidy", [False, True])
@pytest.mark.parametrize(("n", "terms"), SHAPES)
def test_entries_are_the_rows_without_their_zeros(n, terms, untidy):
    block, z, missing = make_case(n, terms, untidy=untidy, shifted=False)
    expected = z[:, :-1].copy()
    expected[missing, 0] = np.nan
    starts, columns = np.zeros(n + 1, dtype=np.int64), np.zeros(z.size, dtype=np.int32)
    values = np.zeros(z.size)

    assert not kernels().entries(block, starts, columns, values).status

    assert starts[-1] == np.count_nonzero(expected)
    found = sparse.csr_array((values, columns, starts), expected.shape)
    assert_array_equal(found.toarray(), expected)


def test_count_codes_adds_to_the_counts():
    codes, counts = np.random.default_rng(0).integers(0, 5, 99, dtype=np.int32), np.arange(LEVELS)
    assert not kernels().count_codes(codes, counts)
    assert counts.tolist() == [g + codes.tolist().count(g) for g in range(LEVELS)]
    assert kernels().count_codes(np.sort(codes), counts)


@pytest.mark.parametrize("code", [-1, LEVELS])
def test_counting_and_filing_refuse_a_code_out_of_range(code):
    codes, counts = np.array([code], dtype=np.int32), np.zeros(LEVELS, dtype=np.int64)
    with pytest.raises(ValueError, match="must name a level"):
        kernels().count_codes(codes, counts)
    with pytest.raises(ValueError, match="must name a level"):
        kernels().file_entries(codes, codes, np.ones((1, 1)), counts, codes.copy(), np.ones((1, 1)))


@pytest.mark.parametrize("n", [0, 1, 300])
def test_file_entries_sorts_by_level_and_keeps_the_order_within(n):
    rng = np.random.default_rng(n)
    levels, columns = rng.integers(1, LEVELS, (2, n), dtype=np.int32)
    values = integers(rng, 3, n)
    cursor = np.array([np.count_nonzero(levels < g) for g in range(LEVELS)])
    out_columns, out = np.zeros_like(columns), np.zeros_like(values)

    kernels().file_entries(levels, columns, values, cursor, out_columns, out)

    order = sorted(range(n), key=levels.__getitem__)
    assert_array_equal(out_columns, columns[order])
    assert_array_equal(out, values[:, order])
    assert cursor.tolist() == [np.count_nonzero(levels <= g) for g in range(LEVELS)]


@pytest.mark.parametrize("precise", [False, True])
def test_join_entries_adds_those_of_one_cell(precise):
    rng, width = np.random.default_rng(0), 6
    before = np.array([0, 0, 1, 30, 30, 34, 90])
    columns, values = rng.integers(0, width, 90, dtype=np.int32), integers(rng, 4, 90)
    if precise:  # low parts that a double could not hold beside the high ones
        values[2:] *= 2.0**-70 * (values[:2] != 0)
    old_columns, old_values, starts = columns.copy(), rational(values), before.copy()

    kernels().join_entries(starts, columns, values, width, precise)

    new_values = rational(values)
    if precise:
        old_values, new_values = old_values[:2] + old_values[2:], new_values[:2] + new_values[2:]
    for row in range(len(starts) - 1):
        old, new = slice(*before[row : row + 2]), slice(*starts[row : row + 2])
        distinct = list(dict.fromkeys(old_columns[old]))
        assert columns[new].tolist() == distinct
        sums = [old_values[:, old][:, old_columns[old] == c].sum(axis=1).tolist() for c in distinct]
        assert new_values[:, new].T.tolist() == sums


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("module", [_core, twins], ids=["compiled", "numpy"])
def test_scores_are_summed_by_cluster(module, weighted):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, 4, 50).astype(np.int32)
    s, e = np.split(rng.normal(size=(5, 50)).T, [2], axis=1)
    weights, counts = rng.uniform(1, 2, (2, 50))
    out = np.ones((4, 9))
    module.add_scores(codes, s, e, weights if weighted else None, counts, out)
    for code, found in enumerate(out - 1):
        own = codes == code
        shares = (s**2 / (weights[:, None] if weighted else 1))[own].sum(axis=0)
        expected = [counts[own].sum(), *shares, *(s[own].T @ e[own]).ravel()]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("module", [_core, twins])
def test_add_rows_moves_each_piece_by_its_first_entry(module):
    rows, out = np.array([[2.0, 1, 3, 1], [1, 0, 0, 5], [9, 9, 9, 9]]), np.zeros((2, 4))
    module.add_rows(np.array([1, 1, -1], np.int32), rows, out, np.array([0.0, 10]))
    assert_array_equal(out, [[0, 0, 0, 0], [3, 31, 3, 36]])
    with pytest.raises(ValueError, match="step must divide a row"):
        module.add_rows(np.zeros(3, np.int32), rows, out, np.zeros(3))


@pytest.mark.parametrize("slots", [1, 2, 5])
@pytest.mark.parametrize("module", [_core, twins], ids=["compiled", "numpy"])
def test_each_level_is_factored_under_its_prior(module, slots):
    rng, n = np.random.default_rng(slots), 40
    unit, pivots = rng.normal(size=(slots, slots, n)), rng.uniform(1, 2, (slots, n))
    penalty, is_free = rng.uniform(0.1, 1, (slots, n)), rng.random((slots, n)) < 0.8
    pivots[-1, ::4] = 0
    outputs = np.full((4, slots, slots, n), np.nan)
    module.rotate_levels(unit, pivots, penalty, is_free, *outputs)
    for level, (triangle, root, gain, leftover) in enumerate(outputs.transpose(3, 0, 1, 2)):
        rows, weights = unit[..., level] * is_free[:, level], pivots[:, level]
        precision = rows.T * weights @ rows + np.diag((penalty * is_free)[:, level])
        covariance = np.linalg.pinv(precision)
        pulls = rows.T * (weights > 0)
        left = np.linalg.pinv(np.diag(weights)) - pulls.T @ covariance @ pulls
        np.testing.assert_allclose(triangle.T @ triangle, precision, atol=1e-12)
        np.testing.assert_allclose(root @ root.T, covariance, atol=1e-11)
        np.testing.assert_allclose(gain, covariance @ pulls, atol=1e-11)
        np.testing.assert_allclose(leftover.T @ leftover, left, atol=1e-11)
        assert not np.tril(triangle, -1).any()
