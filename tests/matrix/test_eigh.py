"""Eigenpairs of a symmetric lazy matrix, and their link to principal components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eqk

pytestmark = pytest.mark.usefixtures("backend")


def rows(n, m):
    return np.random.default_rng(0).normal(size=(n, m)) * np.linspace(3, 1, m)


@pytest.mark.parametrize("k", [None, 1, 5])
@pytest.mark.parametrize(("n", "m"), [(10, 2), (1, 4), (6, 300), (8, 8), (40_000, 7)])
def test_the_leading_pairs_are_those_of_the_svd(n, m, k):
    X = rows(n, m)
    values, vectors = eqk.LinearKernel(2.0)(X).eigh(k)
    left, singular, _ = np.linalg.svd(X, full_matrices=False)
    rank = min(n, m, k or n)
    assert vectors.shape == (n, rank)
    assert_allclose(values, 2 * singular[:rank] ** 2, rtol=1e-11)
    assert_allclose(vectors.T @ vectors, np.eye(rank), atol=1e-12)
    assert_allclose(np.abs(vectors.T @ left[:, :rank]), np.eye(rank), atol=1e-9)


def test_few_rows_of_very_many_columns_take_the_small_problem():
    X = rows(4, 200_000)
    values, vectors = eqk.LinearKernel()(X).eigh()
    assert_allclose(vectors * values @ vectors.T, X @ X.T, atol=1e-6)


@pytest.mark.parametrize(("n", "m"), [(50, 6), (6, 50)])
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_zero_eigenvalues_are_left_out(n, m, rank):
    X = rows(n, rank) @ rows(m, rank).T
    values, vectors = eqk.LinearKernel()(X).eigh()
    assert (values.shape, vectors.shape) == ((rank,), (n, rank))
    assert_allclose(vectors * values @ vectors.T, X @ X.T, atol=1e-9)


@pytest.mark.parametrize(("n", "m"), [(200, 5), (5, 200)])
def test_vectors_stay_orthonormal_when_the_eigenvalues_span_ten_decades(n, m):
    singular = np.logspace(0, -5, 5)
    X = np.linalg.qr(rows(n, 5))[0] * singular @ np.linalg.qr(rows(m, 5))[0].T
    values, vectors = eqk.LinearKernel()(X).eigh()
    assert_allclose(values, singular**2, atol=1e-14)
    assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-10)


@pytest.mark.parametrize(("n", "m"), [(30_000, 5), (5, 30)])
def test_signs_are_repeatable(n, m):
    X = rows(n, m)
    K = eqk.LinearKernel()(X)
    vectors = K.eigh()[1]
    with eqk.config(threads=3):
        assert_array_equal(K.eigh()[1], vectors)
    with eqk.config(backend="numpy"):
        assert_allclose(K.eigh()[1], vectors, atol=1e-10)
    assert_allclose(K.eigh(2)[1], vectors[:, :2], atol=1e-10)


def test_the_kernel_of_least_squares_is_a_projection():
    X = rows(60, 4)
    values, vectors = eqk.fit(X, rows(60, 1), alpha=0, beta=1).kernel(X).eigh()
    design = np.column_stack([np.ones(60), X])
    assert_allclose(values, np.ones(5), rtol=1e-11)
    assert_allclose(vectors @ vectors.T, design @ np.linalg.pinv(design), atol=1e-12)


@pytest.mark.parametrize("centred", [True, False])
def test_only_centred_rows_give_the_principal_components(centred):
    decomposition = pytest.importorskip("sklearn.decomposition")
    X = rows(300, 6) + 10
    pca = decomposition.PCA(3, svd_solver="full").fit(X)
    if centred:
        X = X - X.mean(axis=0)
    values, vectors = eqk.LinearKernel(2.5)(X).eigh(3)
    directions = X.T @ vectors * np.sqrt(2.5 / values)
    assert np.allclose(np.abs(pca.components_ @ directions), np.eye(3), atol=1e-10) == centred
    assert np.allclose(values / (2.5 * 299), pca.explained_variance_, rtol=1e-10) == centred


def test_an_off_diagonal_block_is_not_symmetric():
    with pytest.raises(ValueError, match="symmetric"):
        eqk.LinearKernel()(rows(10, 3))[:5, 5:].eigh()


@pytest.mark.parametrize("k", [0, -1, 1.5])
def test_k_is_a_positive_integer(k):
    with pytest.raises((ValueError, TypeError), match=r"\bk\b"):
        eqk.LinearKernel()(rows(10, 3)).eigh(k)
