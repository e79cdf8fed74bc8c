"""SciPy sparse rows give the answer of their dense copy."""

import numpy as np
import pytest
from dense_model import (
    DenseModel,
    assert_close,
    assert_matches_dense,
    assert_same_fit,
    linear_term,
)
from scipy import sparse

import eqk
from eqk.basis import Linear, Spline

pytestmark = pytest.mark.usefixtures("backend")


def sparse_rows(n, m, density=0.15):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 9, (n, m)).round() * (rng.random((n, m)) < density)
    X[::11] = 0
    return X, X @ rng.standard_normal(m) + rng.standard_normal(n)


@pytest.mark.parametrize("shape", [(90, 12), (4_000, 70)], ids=["small", "large"])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_call_matches_the_dense_model(shape, intercept):
    X, y = sparse_rows(*shape)
    rows, weights = sparse.csr_array(X), np.arange(len(y)) % 4 / 2
    post = eqk.fit(rows, y, weights=weights, intercept=intercept)
    options = {"beta": post.beta, "weights": weights, "intercept": intercept}
    dense = DenseModel([linear_term(post.alpha)], X, y, **options)
    assert_matches_dense(post, dense, X[:20])
    assert_close(post.predictive(rows).latent_std, dense.latent_std(X))
    assert_close(post.kernel(rows[:9], X[:30]), post.beta * dense.covariance(X[:9], X[:30]))
    assert_close(post.smoother(rows[:9], rows, weights=weights), dense.smoother(X[:9]))
    assert_close(post.smoother(rows, rows, weights=weights) @ y, dense.predict(X))


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "?"])
@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "lil_matrix"])
def test_formats_and_dtypes(kind, dtype):
    X, y = sparse_rows(90, 12)
    X = X.astype(dtype)
    rows = getattr(sparse, kind)(X)
    post = eqk.fit(rows, y)
    assert_same_fit(post, eqk.fit(X, y))
    assert_close(post.predict(rows), post.predict(X))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_and_repeated_entries_are_summed_and_left_as_they_are(index_type):
    rng = np.random.default_rng(0)
    values, columns, y = rng.random(200), rng.integers(0, 6, 200), rng.random(40)
    rows = sparse.csr_array((values.copy(), columns.copy(), np.arange(0, 201, 5)), shape=(40, 6))
    rows.indices, rows.indptr = rows.indices.astype(index_type), rows.indptr.astype(index_type)
    post, expected = eqk.fit(rows, y, alpha=1), eqk.fit(rows.toarray(), y, alpha=1)
    assert_same_fit(post, expected)
    assert_close(post.predictive(rows).std, expected.predictive(rows.toarray()).std)
    assert np.array_equal(rows.data, values)
    assert np.array_equal(rows.indices, columns)


@pytest.mark.parametrize("basis", [Linear([7, 2]), Spline(0, size=6) + Linear([3, 4])], ids=repr)
def test_terms_pick_columns_of_sparse_rows(basis):
    X, y = sparse_rows(90, 12, density=0.5)
    found, expected = (eqk.fit(rows, y, basis=basis, alpha=1) for rows in (sparse.csr_array(X), X))
    assert_same_fit(found, expected)


@pytest.mark.parametrize("shape", [(90, 12), (4_000, 70)], ids=["small", "large"])
def test_a_full_column_with_an_offset_loses_no_digits(shape):
    """Sparse rows cannot be shifted, so their moments and their variances both cancel."""
    X, y = sparse_rows(*shape)
    X[:, 3] = np.arange(len(y)) % 5
    offset = sparse.csr_array(X + 1e6 * np.eye(shape[1])[3])
    post, expected = eqk.fit(offset, y, alpha=0), eqk.fit(X, y, alpha=0)
    assert_close(post.coef, expected.coef, 1e-8)
    assert_close(post.predictive(offset).latent_std, expected.predictive(X).latent_std, 1e-8)


def test_a_missing_entry_is_named_or_dropped():
    X, y = sparse_rows(90, 12)
    X[33, 8] = np.nan
    with pytest.raises(ValueError, match=r"^X .*row 33, column 8\b"):
        eqk.fit(sparse.csr_array(X), y)
    post = eqk.fit(sparse.csr_array(X), y, missing="drop")
    assert_same_fit(post, eqk.fit(np.delete(X, 33, axis=0), np.delete(y, 33)))


def test_a_sparse_vector_is_read_as_a_dense_one_is():
    X, y = sparse_rows(90, 12)
    post, point = eqk.fit(X, y), sparse.coo_array(X[1])
    assert_close(post.predict(point), post.predict(X[1]))
    assert_close(eqk.LinearKernel()(point, X[1]), X[1] @ X[1])
    assert_same_fit(eqk.fit(sparse.coo_array(X[:, 0]), y), eqk.fit(X[:, 0], y))


def test_several_terms_stay_sparse(monkeypatch):
    X, y = sparse_rows(300, 41, density=0.08)
    X[:, 0], X[5, 30] = np.linspace(0, 1, 300), np.nan
    basis = Linear(range(21, 41), alpha=3) + Spline(0, size=6) + Linear(range(1, 21), alpha=0.5)
    expected = eqk.fit(X, y, basis=basis, alpha=1, missing="drop")
    made_dense, toarray = [], sparse.csr_array.toarray

    def watched(matrix, *args, **options):
        made_dense.append(matrix.shape[1])
        return toarray(matrix, *args, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", watched)
    rows = sparse.csr_array(X)
    found = eqk.fit(rows, y, basis=basis, alpha=1, missing="drop")
    assert_same_fit(found, expected)
    assert_close(found.predictive(rows[6:]).std, expected.predictive(X[6:]).std)
    assert_close(found.smoother(rows[:5], rows), expected.smoother(X[:5], X))
    assert set(made_dense) == {1}  # the spline's column
