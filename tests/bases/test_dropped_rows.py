"""With `missing="drop"` an incomplete row keeps its number and has no weight."""

import numpy as np
import pytest
from dense_model import assert_close, assert_same_fit, regression_rows

import eqk
from eqk.basis import Categorical, Gaussian, Linear, Spline

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("shape", "basis"),
    [
        ((60, 4), None),
        ((12_000, 30), None),
        ((200, 4), Spline(0, size=7) + Categorical(1) + Gaussian([2], centers=4) + Linear([3])),
    ],
    ids=["stable", "fast", "additive"],
)
def test_the_fit_and_the_smoother_are_those_of_the_complete_rows(shape, basis):
    X, y = regression_rows(*shape, noise=3)
    X[:, 1], weights = X[:, 1].round(), np.linspace(1, 2, len(y))
    X[[0, 5, 6, -1]] = 99  # would stretch the knots and add a level if these rows counted
    X[0, 0] = X[5, 1] = X[-1, 3] = y[6] = np.nan
    kept = ~np.isnan(X.sum(axis=1) + y)
    post = eqk.fit(X, y, basis=basis, weights=weights, missing="drop")
    complete = eqk.fit(X[kept], y[kept], basis=basis, weights=weights[kept])
    assert_same_fit(post, complete)

    queries, expected = X[1:5], np.zeros((4, len(y)))
    expected[:, kept] = complete.smoother(queries, X[kept], weights=weights[kept])
    smoother = post.smoother(queries, X, y, weights=weights)
    assert_close(smoother, expected)
    assert_close(smoother.row_sums(), np.ones(4))
    assert_close(smoother @ y, complete.predict(queries))


@pytest.fixture
def rows():
    X, y = regression_rows(30, 3)
    X[4, 1] = np.nan
    return X, y


def test_the_posterior_remembers_to_give_nan(rows):
    X, y = rows
    post = eqk.fit(X, y, missing="drop")
    result, complete = post.predictive(X), post.predictive(np.delete(X, 4, axis=0))
    assert_close(post.predict(X), np.insert(complete.mean, 4, np.nan))
    assert_close(result.std, np.insert(complete.std, 4, np.nan))
    assert np.isnan(post.sample(X, 2, seed=0)).sum(axis=0).tolist() == [0] * 4 + [2] + [0] * 25


def test_a_query_may_override_the_choice(rows):
    X, y = rows
    with pytest.raises(ValueError, match="row 4, column 1"):
        eqk.fit(X, y, missing="drop").predict(X, missing="raise")
    found = eqk.fit(X[5:], y[5:]).predictive(X, missing="drop").mean
    assert np.flatnonzero(np.isnan(found)).tolist() == [4]


def test_masked_entries_and_missing_weights_are_dropped(rows):
    X, y = rows
    weights = np.where(np.arange(30) == 9, np.nan, 1)
    post = eqk.fit(
        np.ma.array(np.nan_to_num(X), mask=np.isnan(X)), y, weights=weights, missing="drop"
    )
    assert_same_fit(post, eqk.fit(np.delete(X, [4, 9], axis=0), np.delete(y, [4, 9])))


def test_a_gap_in_an_unused_column_drops_nothing(rows):
    for missing in ("raise", "drop"):
        assert eqk.fit(*rows, basis=Linear([0, 2]), missing=missing).n_rows == 30


def test_infinity_is_not_missing(rows):
    X, y = rows
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="row 7, column 2"):
        eqk.fit(X, y, missing="drop")


def test_the_smoother_needs_y_after_a_target_was_dropped(rows):
    X, y = rows
    y[8] = np.nan
    with pytest.raises(ValueError, match=r"\by\b"):
        eqk.fit(X, y, missing="drop").smoother(X[:2], X).row_sums()


def test_dropping_every_row_is_an_error(rows):
    with pytest.raises(ValueError, match="noise"):
        eqk.fit(rows[0], np.full(30, np.nan), missing="drop")


def test_a_kernel_of_rows_that_are_read_once_has_nan_for_a_missing_one():
    X = np.array([[1.0, 2], [np.nan, 1], [0, 3], [4, 1], [2, 2]])
    post = eqk.fit(X, np.arange(5.0), alpha=1, beta=1, missing="drop")
    found = post.kernel(iter([X])).to_numpy()
    assert np.isnan(found).sum() == 9
    np.testing.assert_allclose(found, post.kernel(X).to_numpy())
