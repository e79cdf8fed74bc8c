"""A lazy matrix reads nothing until asked, spans many blocks, and is never stored whole."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eqk

pytestmark = pytest.mark.usefixtures("backend")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


class CountedBatches:
    def __init__(self, rows):
        self.rows, self.reads = rows, 0

    def __call__(self):
        for batch in np.array_split(self.rows, 4):
            self.reads += 1
            yield batch


def test_building_slicing_and_printing_read_no_data():
    X, y = normal(40, 3), normal(40, seed=1)
    post, kern, rows = eqk.fit(X, y, alpha=1, beta=1), eqk.LinearKernel(), CountedBatches(X)
    for K in (kern(rows), kern.normalized(rows, X), post.kernel(rows), post.smoother(rows, rows)):
        for part in (K, K.T, K[2:9, ::2], K[[3, 1], :].T):
            assert "LazyMatrix" in repr(part)
    assert rows.reads == 0


def test_the_shape_of_a_stream_is_counted_once():
    rows = CountedBatches(normal(40, 3))
    K = eqk.LinearKernel()(rows)
    assert K.shape == K.T.shape == (40, 40)
    assert K[5:, ::2].shape == (35, 20)
    assert rows.reads == 4


@pytest.mark.parametrize("store", [np.asarray, lambda K: K.to_numpy()], ids=["asarray", "to_numpy"])
@pytest.mark.parametrize(("n", "size"), [(200_000, "320(.0)? GB"), (2_000_000, "32(.0)? TB")])
def test_a_matrix_past_memory_is_refused_with_its_size(store, n, size):
    with pytest.raises(MemoryError, match=size) as error:
        store(eqk.LinearKernel()(np.broadcast_to(1.0, (n, 2))))
    assert all(way in str(error.value) for way in ("rows", "tiles", "out="))


def test_reductions_of_a_huge_matrix_go_through_its_factors():
    X, v = normal(300_000, 4), normal(300_000, seed=1)
    K = eqk.LinearKernel(2.0)(X)
    assert "300,000" in repr(K) or "300000" in repr(K)
    assert_allclose(K @ v, 2 * X @ (X.T @ v), atol=1e-8)
    assert_allclose(v @ K, 2 * X @ (X.T @ v), atol=1e-8)
    assert_allclose(K.row_sums(), 2 * X @ X.sum(axis=0), atol=1e-8)
    assert_allclose(K.diagonal(), 2 * (X**2).sum(axis=1), rtol=1e-13)
    sums = np.stack([X[v <= 0].sum(axis=0), X[v > 0].sum(axis=0)])
    assert_allclose(K.sum_by(v > 0)[1], 2 * X @ sums.T, atol=1e-8)
    assert K[299_999, 7] == pytest.approx(2 * X[-1] @ X[7], rel=1e-13)
    rows, columns, tile = next(iter(K.tiles()))
    assert_allclose(tile, 2 * X[rows] @ X[columns].T, atol=1e-12)


@pytest.mark.parametrize(
    "reduce",
    [lambda K: K[:20, :].top_k(10), lambda K: K.eigh(1), lambda K: K.row_sums()],
    ids=["top_k", "eigh", "row_sums"],
)
def test_no_factor_is_stored_whole(reduce):
    X = np.broadcast_to(normal(400_000, 1), (400_000, 24))
    K = eqk.fit(normal(50, 24), normal(50, seed=1), alpha=1, beta=1).kernel(X)
    tracemalloc.start()
    try:
        with eqk.config(threads=1):
            reduce(K)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.size * 8 / 2


@pytest.mark.parametrize("shape", [(2_100, 2_100), (3, 70_001), (70_001, 3)], ids=str)
def test_tiles_and_rows_across_block_edges(shape):
    X, Y = normal(shape[0], 5), normal(shape[1], 5, seed=1)
    K, dense = eqk.LinearKernel()(X, Y), X @ Y.T
    assert np.abs(K.to_numpy() - dense).max() < 1e-12
    assert np.abs(np.vstack([block for _, block in K.rows()]) - dense).max() < 1e-12
    for rows, columns, tile in list(K.tiles()):
        dense[rows, columns] -= tile
    assert np.abs(dense).max() < 1e-12


def test_a_symmetric_matrix_of_many_tiles_is_exactly_symmetric_on_any_number_of_threads():
    X = normal(2_311, 19)
    K = eqk.fit(X, normal(2_311, seed=1), alpha=2, beta=1, intercept=False).kernel(X)
    with eqk.config(threads=1):
        serial = K.to_numpy()
    with eqk.config(threads=3):
        assert np.array_equal(K.to_numpy(), serial)
    assert np.array_equal(serial, serial.T)
    assert np.abs(serial - X @ np.linalg.solve(2 * np.eye(19) + X.T @ X, X.T)).max() < 1e-14


@pytest.mark.parametrize("streamed", [False, True])
def test_scattered_indices_reach_across_blocks(streamed):
    X = normal(90_000, 3)
    rng = np.random.default_rng(1)
    rows, columns = rng.integers(90_000, size=7), rng.integers(90_000, size=30_000)
    K = eqk.LinearKernel()(CountedBatches(X) if streamed else X)[rows, columns]
    dense = X[rows] @ X[columns].T
    assert_allclose(K.to_numpy(), dense, atol=1e-12)
    assert_allclose(K @ X[columns], dense @ X[columns], atol=1e-8)
    assert_array_equal(K.top_k(1, by="max").index[:, 0], dense.round(10).argmax(axis=1))


def test_shuffled_rows_of_a_stream_of_tables_keep_their_levels_and_weights():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.normal(size=90), "shop": np.repeat(list("abcde"), 18)})
    table["y"], table["w"] = table.x + rng.normal(size=90), rng.uniform(1, 2, 90)
    post, index = eqk.fit(table, "y", weights="w"), rng.integers(90, size=200)

    def batches():
        return (table[start : start + 20] for start in range(0, 90, 20))

    whole = post.smoother(table, table, weights="w").to_numpy()
    shuffled = post.smoother(batches, batches, weights="w")[index[:9], index]
    assert_allclose(shuffled.to_numpy(), whole[np.ix_(index[:9], index)], atol=1e-14)


def test_shuffled_rows_of_a_sparse_stream():
    X, index = np.triu(normal(12, 12)), [11, 0, 7, 0, 5]
    K = eqk.LinearKernel()(lambda: (sparse.csr_array(X[i : i + 4]) for i in (0, 4, 8)))
    assert_allclose(K[index, index[::-1]].to_numpy(), X[index] @ X[index[::-1]].T, atol=1e-14)


@pytest.mark.slow
def test_a_gram_matrix_of_30_000_rows():
    """Threaded dsyrk is reported to crash from an order of about 22,000. This takes 7.2 GB."""
    X = np.random.default_rng(0).integers(-100, 100, size=(30_000, 64)).astype(float)
    gram = eqk.LinearKernel(4.0)(X).to_numpy()
    for start in range(0, 30_000, 1_000):
        rows = slice(start, start + 1_000)
        assert np.array_equal(gram[rows], 4 * X[rows] @ X.T)
