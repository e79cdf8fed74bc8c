"""Wide sparse rows give the answers of dense formulas, and are never made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import eqk
from eqk._matrix import split_rows

WIDTH = 2100
KERNEL = eqk.LinearKernel(2)


def rows(n, seed=0, used=60, density=0.1):
    """Small integers, so that products are exact and ties are many. No row is all zero."""
    rng, X = np.random.default_rng(seed), np.zeros((n, WIDTH))
    X[:, :used] = rng.integers(-3, 4, (n, used)) * (rng.random((n, used)) < density)
    X[np.arange(n), rng.integers(used, size=n)] = 1
    return X


def scrambled(X):
    """Return CSR rows that are out of order, and have each entry in two parts."""
    coo = sparse.coo_array(X)
    order = np.argsort(np.tile(coo.row, 2), kind="stable")
    values, columns = np.append(coo.data + 1, -np.ones(coo.nnz)), np.tile(coo.col, 2)
    return sparse.csr_array((values[order], columns[order], 2 * coo.tocsr().indptr), X.shape)


def streamed(X):
    return lambda: (sparse.csr_array(X[i : i + 37]) for i in range(0, len(X), 37))


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-11)


def distances(A, B):
    return np.array([np.square(B - row).sum(axis=1) for row in A])


FORMS = [sparse.csc_matrix, sparse.coo_array, sparse.lil_array, sparse.dok_array, sparse.bsr_array]
PAIRS = [(form, form) for form in (*FORMS, scrambled, streamed)]
PAIRS += [(np.asarray, sparse.csr_array), (sparse.csr_array, np.asarray)]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(split_rows, "_SCRATCH_ENTRIES", 1)
    monkeypatch.setattr(split_rows, "_LEAST_TILE_ROWS", 30)
    monkeypatch.setattr("eqk._linear.distances._TASK_ENTRIES", 400)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_every_evaluation(left, right, backend, small_tiles):
    Q, X = rows(9, seed=1), rows(100)
    Q[0] = np.random.default_rng(0).integers(1, 4, WIDTH)
    units = [A / np.linalg.norm(A, axis=1, keepdims=True) for A in (Q, X)]
    for call, (A, B) in ((KERNEL, (Q, X)), (KERNEL.normalized, units)):
        K, whole = call(left(Q), right(X)), 2 * A @ B.T
        close(K.to_numpy(), whole)
        close(K.T.to_numpy(), whole.T)
        close(K @ X[:, :3], whole @ X[:, :3])
        close(K.diagonal(), whole.diagonal())
        close(K.top_k(4, by="max").value, -np.sort(-whole)[:, :4])
        tiled = np.full(whole.shape, np.nan)
        for down, across, tile in K.tiles():
            tiled[down, across] = tile
        close(tiled, whole)
        close(np.vstack([block.copy() for _, block in K.rows(out=np.ones((5, 100)))]), whole)
    close(eqk.squared_distances(left(Q), right(X)), distances(Q, X))
    close(eqk.squared_distances(right(X), left(Q)), distances(X, Q))


@pytest.mark.parametrize("by", ["abs", "max", "min"])
@pytest.mark.parametrize("k", [1, 7, 300])
@pytest.mark.parametrize("form", [sparse.csr_array, streamed])
def test_ties_and_zeros_go_to_the_lower_index(by, k, form, small_tiles):
    Q, X = rows(20, seed=1, density=0.03), np.abs(rows(300, density=0.03))
    Q[3], Q[4] = 0, -1
    whole, top = 2 * Q @ X.T, KERNEL(sparse.csr_array(Q), form(X)).top_k(k, by=by)
    keys = {"abs": np.abs(whole), "max": whole, "min": -whole}[by]
    index = np.argsort(-keys, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(top.index, index)
    np.testing.assert_array_equal(top.value, np.take_along_axis(whole, index, 1))
    close(top.share * np.square(whole).sum(axis=1), np.square(top.value).sum(axis=1))


def test_full_queries_against_sparse_rows():
    Q, X = np.random.default_rng(0).normal(size=(5, WIDTH)), rows(80)
    close(KERNEL(Q, sparse.csr_array(X)).to_numpy(), 2 * Q @ X.T)
    close(eqk.squared_distances(Q, sparse.csr_array(X)), distances(Q, X))


def test_the_given_matrix_is_left_as_it_is():
    X = scrambled(rows(30))
    values, columns = X.data.copy(), X.indices.copy()
    KERNEL.normalized(X).top_k(2), KERNEL(X).eigh(2), eqk.squared_distances(X)
    np.testing.assert_array_equal(X.data, values)
    np.testing.assert_array_equal(X.indices, columns)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_rows_of_extreme_length_are_normalized(size):
    X = rows(10)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    close(KERNEL.normalized(sparse.csr_array(size * X)).to_numpy(), 2 * unit @ unit.T)


def test_faults_are_named(backend):
    X = rows(10)
    X[7] = 0
    with pytest.raises(ValueError, match="all zero in row 7"):
        KERNEL.normalized(sparse.csr_array(X)).top_k(1)
    for call in (lambda A: KERNEL(A).top_k(1), lambda A: KERNEL(A).eigh(), eqk.squared_distances):
        with pytest.raises(ValueError, match="overflow"):
            call(sparse.csr_array(1e200 * X))
        with pytest.raises(ValueError, match="row 7, column 5"):
            call(sparse.csr_array(X) + sparse.coo_array(([np.nan], ([7], [5])), X.shape))


def test_close_rows_keep_their_digits(small_tiles):
    X = rows(40) * np.pi
    X = np.vstack([X, X, X * (1 + 1e-9), np.zeros((2, WIDTH))])
    found = eqk.squared_distances(sparse.csr_array(X))
    np.testing.assert_allclose(found, distances(X, X), rtol=1e-12)
    np.testing.assert_array_equal(found, found.T)


SPECTRA = {
    "wide": lambda: rows(50, used=400),
    "tall": lambda: rows(200, used=30),
    "equal rows": lambda: np.tile(rows(20, used=400), (2, 1)),
    "graded": lambda: rows(6, used=400) * np.logspace(0, -10, 6)[:, None],
    "large": lambda: rows(520, used=900, density=0.01),
    "large, with repeated values": lambda: np.pad(
        np.kron(np.eye(13), rows(40)[:, :60]), ((0, 0), (0, WIDTH))
    ),
    "large, of low rank": lambda: np.tile(rows(3, used=900, density=0.5), (180, 1)),
    "zero": lambda: np.zeros((4, WIDTH)),
}


@pytest.mark.parametrize("k", [None, 15])
@pytest.mark.parametrize("name", SPECTRA)
def test_eigh(name, k):
    X = SPECTRA[name]()
    values, vectors = KERNEL(sparse.csr_array(X)).eigh(k)
    singular = np.linalg.svd(X[:, :900], compute_uv=False)
    expected = 2 * singular[singular > 1e-13 * singular[0]][:k] ** 2
    np.testing.assert_allclose(values, expected, rtol=1e-9)
    close(vectors.T @ vectors, np.eye(len(values)))
    largest = values.max(initial=1)
    close(2 * X @ (X.T @ vectors) / largest, vectors * values / largest)


def test_nothing_costs_rows_times_columns():
    rng, n, width = np.random.default_rng(0), 1000, 200_000
    cells = np.repeat(np.arange(n), 40), rng.integers(width, size=40 * n)
    X = sparse.csr_array((rng.random(40 * n), cells), (n, width))
    whole = 2 * (X @ X.T).toarray()
    tracemalloc.start()
    try:
        close(KERNEL(X).eigh(3)[0], np.linalg.eigvalsh(whole)[:-4:-1])
        close(KERNEL(X[:2].toarray(), X).top_k(3).value, -np.sort(-whole[:2])[:, :3])
        close(KERNEL.normalized(X).top_k(1).value, 2)
        close(eqk.squared_distances(X)[0], (whole[0, 0] + whole.diagonal()) / 2 - whole[0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * width / 16
