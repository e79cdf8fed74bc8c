"""A small array is summed without a pass, and gives what the pass gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eqk
from eqk.basis import Linear, Polynomial, Spline


def same(post, other):
    for name in ("coef", "coef_std", "intercept", "alpha", "beta", "log_evidence", "n_rows"):
        assert_array_equal(getattr(post, name), getattr(other, name))
    assert post.summary() == other.summary()


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (60, 2))
    return X, X @ [1, -2] + rng.normal(size=60)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble, ">f8"])
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"beta": 2, "intercept": False}])
def test_a_fit_is_that_of_the_pass(rows, backend, dtype, options):
    X, y = rows[0].astype(dtype), rows[1]
    same(eqk.fit(X, y, **options), eqk.fit(X, list(y), **options))


@pytest.mark.parametrize("basis", [None, Linear(1), Polynomial(0, degree=2) + Spline(1, size=6)])
@pytest.mark.parametrize("forget", [1, 0.9])
def test_an_update_is_that_of_the_pass(rows, backend, basis, forget):
    X, y = rows
    post = eqk.fit(X, y, basis=basis)
    updates = (eqk.update(post, X[:3], own, forget=forget) for own in (y[:3], list(y[:3])))
    same(*updates)


def test_bad_values_are_left_to_the_pass(rows):
    X, y = rows
    post, X[7, 1] = eqk.fit(X, y), np.nan
    for call in (eqk.fit, lambda *rows: eqk.update(post, *rows)):
        with pytest.raises(ValueError, match=r"missing value .* in row 7"):
            call(X, y)
    assert eqk.fit(X, y, missing="drop").n_rows == 59


def test_an_update_still_needs_what_the_fit_had(rows):
    X, y = rows
    with pytest.raises(ValueError, match="fitted with weights"):
        eqk.update(eqk.fit(X, y, weights=X[:, 0] ** 2), X, y)
    with pytest.raises(ValueError, match="fitted with an offset"):
        eqk.update(eqk.fit(X, y, offset=X[:, 0]), X, y)
    with pytest.raises(ValueError, match="columns"):
        eqk.update(eqk.fit(X, y), X[:, :1], y)


@pytest.mark.parametrize("form", [np.array, list])
def test_a_tiny_row_may_join_ordinary_ones(rows, form):
    X, y = rows
    post = eqk.update(eqk.fit(X, y, alpha=0), 1e-170 * X[:1], form([1e-170]))
    inputs = np.column_stack([np.ones(61), np.vstack([X, [0, 0]])])
    np.testing.assert_allclose(post.coef, np.linalg.lstsq(inputs, np.append(y, 0), None)[0][1:])
