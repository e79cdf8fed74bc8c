"""top_k is exact. Small integers times powers of two make every true entry a float64."""

import numpy as np
import pytest
from dense_model import DenseModel, linear_term
from matrix_kinds import BETA, in_batches, ranked
from numpy.testing import assert_allclose, assert_array_equal

import eqk

pytestmark = pytest.mark.usefixtures("backend")
every_ranking = pytest.mark.parametrize("by", ["abs", "max", "min"])


def integers(n, m, bound=1_000, seed=0):
    return np.random.default_rng([seed, n]).integers(-bound, bound + 1, (n, m)).astype(float)


def assert_exact(queries, rows, k, by="abs"):
    top = eqk.LinearKernel()(queries, rows).top_k(k, by=by)
    dense = queries @ rows.T
    index, value = ranked(dense, k, by)
    assert_array_equal(top.index, index)
    assert_array_equal(top.value, value)
    unit = np.abs(dense).max(axis=1, keepdims=True)
    share = ((value / unit) ** 2).sum(axis=1) / ((dense / unit) ** 2).sum(axis=1)
    assert_allclose(top.share, share, rtol=1e-9)


@pytest.mark.parametrize(
    ("queries", "columns", "features", "k"),
    [
        (1, 1, 1, 1),
        (1, 300_001, 6, 10),
        (100_000, 9, 3, 2),
        (131, 5_003, 64, 10),
        (17, 700, 301, 5),
        (3, 9_001, 7, 2_000),
        (5, 257, 4, 257),
    ],
)
def test_any_shape(queries, columns, features, k):
    assert_exact(integers(queries, features), integers(columns, features, seed=1), k)


@every_ranking
def test_ties_go_to_the_lower_index(by):
    assert_exact(integers(9, 4, bound=2) + 0.5, integers(30_000, 4, bound=1), 25, by)


@every_ranking
def test_all_entries_equal(by):
    assert_exact(np.ones((2, 3)), np.ones((30_000, 3)), 7, by)


@every_ranking
@pytest.mark.parametrize("direction", [1, -1])
def test_entries_that_only_rise_or_only_fall(by, direction):
    rows = np.arange(1.0, 40_001.0)[::direction, None] * [1, 2]
    assert_exact(np.array([[1.0, 1.0], [-3.0, 1.0]]), rows, 10, by)


@every_ranking
def test_near_ties_that_float32_cannot_tell_apart(by):
    rows = integers(1, 8) + integers(20_000, 8, bound=50) * 2.0**-30
    assert_exact(integers(7, 8, bound=9), rows, 10, by)


@every_ranking
def test_a_large_offset(by):
    assert_exact(integers(7, 5, bound=9), integers(20_000, 5) + 1.7e12, 10, by)


@every_ranking
def test_a_large_offset_that_cancels_in_the_product(by):
    queries = np.array([[1.0, -1.0, 0.0], [2.0, 1.0, -3.0]])
    assert_exact(queries, integers(20_000, 3) + 2.0**40, 10, by)


@pytest.mark.parametrize(
    ("left", "right"),
    [(0, 200), (200, 0), (0, -200), (-140, 0), (70, 70), (-80, -80), (400, -400), (-600, 600)],
)
def test_values_outside_the_range_of_float32(left, right):
    assert_exact(integers(5, 6) * 2.0**left, integers(9_000, 6) * 2.0**right, 10)


def test_columns_on_very_different_scales():
    scales = 2.0 ** np.array([-200, -100, 0, 100, 200])
    assert_exact(integers(5, 5) / scales, integers(9_000, 5) * scales, 10)


@every_ranking
def test_rows_and_queries_on_very_different_scales(by):
    rows = integers(9_000, 5) * 2.0**-100
    rows[[17, 8_000]] *= 2.0**250
    assert_exact(integers(3, 5) * 2.0 ** np.array([[-150], [0], [150]]), rows, 10, by)


def test_entries_past_float64_are_an_error():
    with pytest.raises(ValueError, match="overflow"):
        eqk.LinearKernel()(integers(2, 3) * 1e200, integers(50, 3) * 1e200).top_k(3)


def test_a_row_of_zeros():
    top = eqk.LinearKernel()(np.zeros((1, 3)), integers(50, 3)).top_k(4)
    assert_array_equal(top.index, [[0, 1, 2, 3]])
    assert_array_equal(top.value, np.zeros((1, 4)))


@pytest.mark.parametrize("kind", ["gram", "smoother"])
@pytest.mark.parametrize("streamed", [False, True])
def test_identical_rows_tie_wherever_they_lie(kind, streamed):
    """BLAS rounds a row's product differently at the edge of a tile."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_011, 13))
    copies = [0, 1, 6, 255, 256, 1_023, 4_097, 12_345, 20_009, 20_010]
    X[copies] = 5 * rng.normal(size=13)
    queries = X[0] + rng.normal(size=(11, 13))
    rows = in_batches(X, (1, 7, 4_098)) if streamed else X
    if kind == "gram":
        K = eqk.LinearKernel(0.3)(queries, rows)
    else:
        K = eqk.fit(X, rng.normal(size=len(X)), alpha=1, beta=1).smoother(queries, rows)
    top = K.top_k(8)
    assert_array_equal(top.index, np.tile(copies[:8], (11, 1)))
    assert_array_equal(top.value, np.tile(top.value[:, :1], 8))


@pytest.mark.parametrize("n_queries", [2, 60])
def test_a_weighted_smoother_on_offset_columns(n_queries):
    """Few queries fold the sum of squares from the entries, and many from a Gram matrix."""
    rng = np.random.default_rng(0)
    X, weights = integers(20_000, 6) / 256, rng.uniform(0.1, 3, 20_000)
    y = rng.normal(size=20_000)
    post = eqk.fit(X + 1e9, y, weights=weights, alpha=2, beta=BETA)
    K = post.smoother(X[:n_queries] + 1e9, X + 1e9, weights=weights)
    dense = DenseModel([linear_term(2)], X, y, beta=BETA, weights=weights).smoother(X[:n_queries])
    index, value = ranked(dense, 10)
    top = K.top_k(10)
    assert_array_equal(top.index, index)
    assert_allclose(top.value, value, rtol=1e-9)
    assert_allclose(top.share, (value**2).sum(axis=1) / (dense**2).sum(axis=1), rtol=1e-9)


def test_the_thread_count_changes_no_bit():
    rng = np.random.default_rng(0)
    K = eqk.LinearKernel(0.3)(rng.normal(size=(40, 16)), rng.normal(size=(100_000, 16)))
    with eqk.config(threads=1):
        serial = K.top_k(10)
    with eqk.config(threads=3):
        threaded = K.top_k(10)
    for field in ("index", "value", "share"):
        assert_array_equal(getattr(threaded, field), getattr(serial, field))


def test_the_result_is_immutable():
    top = eqk.LinearKernel()(integers(5, 2)).top_k(2)
    assert isinstance(top, eqk.TopK)
    with pytest.raises(AttributeError):
        top.index = None


@pytest.mark.parametrize("count", [1, 3, 8, 40])
@pytest.mark.parametrize("rows", ["all", "some", "weighted"])
def test_a_smoothers_share_is_that_of_its_entries(backend, count, rows):
    rng = np.random.default_rng(0)
    X, y, Q = 5 + rng.normal(size=(900, 12)), rng.normal(size=900), rng.normal(size=(count, 12))
    weights = rng.uniform(0.5, 2, 900) if rows == "weighted" else np.ones(900)
    given = {"weights": weights} if rows == "weighted" else {}
    smoother = eqk.fit(X, y, alpha=0, **given).smoother(Q, X, **given)
    Z = np.column_stack([np.ones(900), X])
    dense = np.column_stack([np.ones(count), Q]) @ np.linalg.solve(Z.T * weights @ Z, Z.T * weights)
    if rows == "some":
        smoother, dense = smoother[:, 100:700], dense[:, 100:700]
    top, (index, value) = smoother.top_k(4), ranked(dense, 4, "abs")
    assert_array_equal(top.index, index)
    assert_allclose(top.share, (value**2).sum(axis=1) / (dense**2).sum(axis=1), rtol=1e-9)


def test_a_copy_in_another_layout_never_wins_the_tie(backend):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 203))
    batches = [rows, np.asfortranarray(rows)]
    for query in rng.normal(size=(12, 1, 203)):
        top = eqk.LinearKernel()(query, lambda: iter(batches)).top_k(2)
        assert top.index[0, 1] == top.index[0, 0] + 300
        assert top.value[0, 1] == top.value[0, 0]
