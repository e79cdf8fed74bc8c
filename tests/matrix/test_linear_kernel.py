"""Values and gradients of the linear kernel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from matrix_kinds import VARIANCE, X, Y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import eqk

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def kern():
    return eqk.LinearKernel(VARIANCE)


def finite_differences(function, point, step=1e-3):
    """Central differences, which are exact to rounding for a quadratic function."""
    point = np.asarray(point, float)
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, point.shape)


def test_two_points_give_a_number(kern):
    values = [call([3, 4], [4, 3]) for call in (kern, kern.grad_variance, kern.normalized)]
    assert all(isinstance(value, float) for value in values)
    assert values == pytest.approx([VARIANCE * 24, 24, VARIANCE * 24 / 25], rel=1e-15)


def test_a_point_against_rows_is_one_row(kern):
    assert_allclose(kern(X[0], Y).to_numpy(), VARIANCE * X[:1] @ Y.T, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, ">f4"])
def test_narrow_types_do_not_wrap_around(dtype):
    row = np.array([200, 100], dtype)
    assert eqk.LinearKernel()(row, row) == 50_000
    assert_array_equal(eqk.LinearKernel()(row[None]).to_numpy(), [[50_000]])
    assert_array_equal(eqk.LinearKernel(2).grad_x1(row, row), [400, 200])


@pytest.mark.parametrize("variance", [0, -1.0, np.nan, np.inf, "1", None, 1j])
def test_the_variance_is_positive_and_finite(variance):
    with pytest.raises((ValueError, TypeError), match="variance"):
        eqk.LinearKernel(variance)


def test_the_kernel_is_immutable(kern):
    assert kern.variance == VARIANCE
    with pytest.raises(AttributeError):
        kern.variance = 1.0


@pytest.mark.parametrize(
    "method", ["__call__", "grad_variance", "normalized", "grad_x1", "grad_x2"]
)
@pytest.mark.parametrize("rows", [0, slice(5)], ids=["points", "rows"])
def test_widths_that_differ_are_refused(kern, method, rows):
    with pytest.raises(ValueError, match=r"4.*3|3.*4"):
        np.asarray(getattr(kern, method)(X[rows], Y[rows, :3]))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    "use",
    [np.asarray, lambda K: K.row_sums(), lambda K: K.top_k(1), lambda K: K[:, 5:].to_numpy()],
    ids=["entries", "product", "top_k", "slice"],
)
def test_a_value_that_is_not_finite_is_located(kern, bad, use):
    spoilt = Y.copy()
    spoilt[11, 2] = bad
    with pytest.raises(ValueError, match=r"Y .*row 11, column 2"):
        use(kern(X, spoilt))


@pytest.mark.parametrize("use", [np.asarray, lambda K: K.diagonal(), lambda K: K.row_sums()])
def test_entries_past_float64_are_an_error(kern, use):
    with pytest.raises(ValueError, match="overflow"):
        use(kern(X * 1e200))


def test_positive_semi_definite():
    shapes = array_shapes(min_dims=2, max_dims=2, max_side=12)

    @given(arrays(float, shapes, elements=st.floats(-1e3, 1e3, width=32)), st.floats(1e-6, 1e6))
    def check(rows, variance):
        post = eqk.fit(rows, np.arange(len(rows)), alpha=1, beta=1)
        for K in (eqk.LinearKernel(variance)(rows), post.kernel(rows), post.covariance(rows)):
            dense = K.to_numpy()
            assert_array_equal(dense, dense.T)
            assert np.linalg.eigvalsh(dense)[0] >= -1e-14 * np.trace(dense)
            assert (K.diagonal() >= 0).all()
            assert (K.eigh()[0] > 0).all()

    check()


def test_gradients_at_two_points(kern):
    x1, x2 = X[0], Y[0]
    assert_allclose(kern.grad_x1(x1, x2), finite_differences(lambda x: kern(x, x2), x1), 1e-9)
    assert_allclose(kern.grad_x2(x1, x2), finite_differences(lambda x: kern(x1, x), x2), 1e-9)
    by_variance = finite_differences(lambda v: eqk.LinearKernel(v)(x1, x2), VARIANCE)
    assert_allclose(kern.grad_variance(x1, x2), by_variance, 1e-9)


def test_gradients_of_paired_rows(kern):
    assert_allclose(kern.grad_x1(X[:23], Y), VARIANCE * Y, rtol=1e-15)
    assert_allclose(kern.grad_x2(X[:23], Y), VARIANCE * X[:23], rtol=1e-15)
    with pytest.raises(ValueError, match=r"37.*23"):
        kern.grad_x1(X, Y)


@pytest.mark.parametrize("other", [Y[:4], None], ids=["cross", "own"])
def test_vjp_against_finite_differences(kern, other):
    rows = X[:6]
    G = np.random.default_rng(1).normal(size=(6, 6 if other is None else 4))

    def total(left=rows, right=other, variance=VARIANCE):
        return np.sum(G * eqk.LinearKernel(variance)(left, right).to_numpy())

    dX, dY, dv = kern.vjp(rows, other, G)
    assert_allclose(dX, finite_differences(total, rows), atol=1e-8)
    assert_allclose(dv, finite_differences(lambda v: total(variance=v), VARIANCE), atol=1e-8)
    if other is None:
        assert dY is None
    else:
        assert_allclose(dY, finite_differences(lambda y: total(right=y), other), atol=1e-8)


def test_vjp_checks_the_shape_of_the_cotangent(kern):
    with pytest.raises(ValueError, match=r"\bG\b"):
        kern.vjp(X, Y, np.ones((23, 37)))


@pytest.mark.parametrize("scale", [1.0, 1e-200, 1e200])
def test_normalized_is_a_distance_between_directions(kern, scale):
    unit_x, unit_y = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in (X, Y))
    expected = VARIANCE * (1 - cdist(unit_x, unit_y, "sqeuclidean") / 2)
    assert_allclose(kern.normalized(X * scale, Y).to_numpy(), expected, atol=1e-13)


def test_a_zero_row_has_no_direction(kern):
    rows = np.ones((20_000, 4))
    rows[12_345] = 0
    with pytest.raises(ValueError, match="row 12,345"):
        kern.normalized(Y, rows).row_sums()
    with pytest.raises(ValueError, match=r"zero|length 0"):
        kern.normalized([0, 0], [1, 2])
