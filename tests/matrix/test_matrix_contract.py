"""Every LazyMatrix method against the dense array, for each kind of matrix and each view."""

import numpy as np
import pytest
from dense_model import assert_close
from matrix_kinds import KINDS, SYMMETRIC, VIEWS, build, mask, ranked, view
from numpy.testing import assert_array_equal
from scipy.sparse.linalg import aslinearoperator

import eqk


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape)


@pytest.fixture(params=KINDS)
def whole(request, backend):
    return build(request.param, backend)


@pytest.fixture(params=VIEWS)
def pair(request, whole):
    return view(*whole, VIEWS[request.param])


def test_shape_and_entries(pair):
    lazy, dense = pair
    assert isinstance(lazy, eqk.LazyMatrix)
    assert (lazy.shape, lazy.T.shape, lazy.dtype) == (dense.shape, dense.T.shape, np.float64)
    assert_close(lazy.to_numpy(), dense)
    assert_close(np.asarray(lazy), dense)
    out = np.full(dense.shape, np.nan)
    assert lazy.to_numpy(out=out) is out
    assert_close(out, dense)
    assert_close(lazy.diagonal(), dense.diagonal())


def test_products(pair):
    lazy, dense = pair
    n, m = dense.shape
    for right, left in [(noise(m), noise(n)), (noise(m, 3), noise(2, n))]:
        assert_close(lazy @ right, dense @ right)
        assert_close(left @ lazy, left @ dense)
    assert_close(lazy.matvec(noise(m)), dense @ noise(m))
    assert_close(lazy.rmatvec(noise(n)), dense.T @ noise(n))
    assert_close(lazy.row_sums(), dense.sum(axis=1))


def test_rows_and_tiles_cover_the_matrix_once_and_can_be_kept(pair):
    lazy, dense = pair
    strips = [[(rows, slice(None), block) for rows, block in lazy.rows(n)] for n in (None, 16)]
    for pieces in [*strips, list(lazy.tiles())]:
        total = np.zeros(dense.shape)
        for rows, columns, block in pieces:
            assert block.shape == total[rows, columns].shape
            total[rows, columns] += block
        assert_close(total, dense)


def test_rows_are_written_into_the_first_rows_of_a_buffer(pair):
    lazy, dense = pair
    out, done = np.full((16, dense.shape[1]), np.nan), 0
    for rows, block in lazy.rows(out=out):
        assert (rows.start, rows.stop) == (done, min(done + 16, len(dense)))
        assert block.base is out
        assert_close(block, dense[rows])
        assert_array_equal(out[: len(block)], block)
        done = rows.stop
        out[:] = np.nan  # the caller may use it as scratch
    assert done == len(dense)


BUFFERS = {
    "by columns": lambda n, m: np.empty((n, m), order="F"),
    "strided": lambda n, m: np.empty((2 * n, 3 * m))[::-2, ::3],
    "float32": lambda n, m: np.empty((n, m), np.float32),
}


@pytest.mark.parametrize("form", BUFFERS)
def test_any_float_buffer_gets_the_rows_that_new_arrays_do(whole, form):
    lazy, dense = whole
    out = BUFFERS[form](16, dense.shape[1])
    for (_, block), (_, new) in zip(lazy.rows(16, out=out), lazy.rows(16), strict=True):
        assert_array_equal(block, new.astype(out.dtype))


def test_a_buffer_that_holds_an_input_is_refused_at_the_call():
    left, right, weights = noise(3, 6, 6)
    weights[:] = 1
    post = eqk.fit(right, noise(6), weights=weights[0], alpha=1, beta=1)
    K = post.smoother(left, right, weights=weights[0])
    for out in (left[4:], right[:2], weights):
        with pytest.raises(ValueError, match="out shares memory"):
            K.rows(out=out)


def test_a_buffer_is_held_against_columns_that_can_be_read_only_once():
    left, right = noise(2, 6, 3)

    def rows(columns):
        return list(eqk.LinearKernel()(left, iter([right])).rows(out=np.empty((6, columns))))

    assert_close(rows(6)[0][1], left @ right.T)
    for columns in (5, 7):
        with pytest.raises(ValueError, match="out has"):
            rows(columns)


def test_top_k(pair):
    lazy, dense = pair
    k = min(3, dense.shape[1])
    if k == 0:
        with pytest.raises(ValueError, match="k"):
            lazy.top_k(1)
        return
    for by in ("abs", "max", "min"):
        top = lazy.top_k(k, by=by)
        index, value = ranked(dense, k, by)
        assert_array_equal(top.index, index)
        assert_close(top.value, value)
        assert_close(top.share, (value**2).sum(axis=1) / (dense**2).sum(axis=1))


def test_sum_by(pair):
    lazy, dense = pair
    groups = np.resize(["pear", "fig", "pear", "apple"], dense.shape[1])
    members = groups[:, None] == np.unique(groups)
    for values in (None, noise(len(groups))):
        labels, sums = lazy.sum_by(groups, values=values)
        assert list(labels) == sorted(set(groups))
        assert_close(sums, (dense if values is None else dense * values) @ members)


def test_two_integers_give_a_number(whole):
    lazy, dense = whole
    for i, j in [(0, 0), (3, 17), (-1, np.int32(-2))]:
        assert isinstance(lazy[i, j], float)
        assert_close(lazy[i, j], dense[i, j])


def test_rows_come_in_order_in_batches_of_the_size_asked_for(whole):
    lazy, dense = whole
    n = len(dense)
    expected = [(start, min(start + 5, n)) for start in range(0, n, 5)]
    assert [(rows.start, rows.stop) for rows, _ in lazy.rows(5)] == expected


def test_scipy_takes_it_as_a_linear_operator(whole):
    lazy, dense = whole
    operator = aslinearoperator(lazy)
    n, m = dense.shape
    assert_close(operator @ noise(m), dense @ noise(m))
    assert_close(operator @ noise(m, 2), dense @ noise(m, 2))
    assert_close(operator.H @ noise(n), dense.T @ noise(n))


def test_it_is_written_into_a_memmap(whole, tmp_path):
    lazy, dense = whole
    out = np.lib.format.open_memmap(tmp_path / "k.npy", mode="w+", shape=dense.shape)
    lazy.to_numpy(out=out)
    out.flush()
    assert_close(np.load(tmp_path / "k.npy"), dense)


@pytest.mark.parametrize("key", [slice(None), slice(30, 2, -2), mask, [9, 2, 30, 4, 17, 11]])
@pytest.mark.parametrize("kind", SYMMETRIC)
def test_a_symmetric_matrix_and_its_principal_blocks(kind, key, backend):
    lazy, dense = view(*build(kind, backend), [(key, key), "T"])
    entries = lazy.to_numpy()
    assert_array_equal(entries, entries.T)
    values, vectors = lazy.eigh()
    assert_close(values, np.linalg.eigvalsh(dense)[::-1][: np.linalg.matrix_rank(dense, 1e-10)])
    assert_close(vectors.T @ vectors, np.eye(len(values)))
    assert_close(vectors * values @ vectors.T, dense)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - set(SYMMETRIC)))
def test_eigh_refuses_a_matrix_that_is_not_symmetric(kind, backend):
    with pytest.raises(ValueError, match="symmetric"):
        build(kind, backend)[0].eigh()


@pytest.mark.parametrize(
    "key",
    [(37, 0), (0, -38), ([0, 37], 0), (0, np.ones(5, bool)), (0, 0, 0), (0.5, 0), ([[0, 1]], 0)],
    ids=str,
)
@pytest.mark.parametrize("kind", ["gram", "streamed_gram", "hat"])
def test_a_bad_index_is_refused(kind, key, backend):
    with pytest.raises(IndexError):
        np.asarray(build(kind, backend)[0][key])


@pytest.mark.parametrize("key", [True, False])
def test_a_truth_value_is_no_index_even_for_one_row(key):
    K = eqk.LinearKernel()(np.ones((1, 2)), np.ones((3, 2)))
    with pytest.raises(IndexError, match=f"not {key}"):
        K[key, :]


BAD_CALLS = {
    "short operand": (lambda K: K @ np.ones(22), "22"),
    "long operand": (lambda K: K @ np.ones((24, 2)), "24"),
    "short left operand": (lambda K: np.ones(36) @ K, "36"),
    "operand of three axes": (lambda K: K @ np.ones((23, 2, 2)), "V"),
    "complex operand": (lambda K: K @ np.ones(23, complex), "complex"),
    "out of another shape": (lambda K: K.to_numpy(out=np.empty((23, 37))), "out"),
    "out of integers": (lambda K: K.to_numpy(out=np.empty((37, 23), int)), "out"),
    "read-only out": (lambda K: K.to_numpy(out=np.broadcast_to(0.0, (37, 23))), "out"),
    "batch of none": (lambda K: list(K.rows(0)), "batch"),
    "buffer of other columns": (lambda K: K.rows(out=np.empty((5, 37))), r"out.*\(rows, 23\)"),
    "buffer of another batch": (lambda K: K.rows(4, out=np.empty((5, 23))), r"out.*\(4, 23\)"),
    "buffer of one axis": (lambda K: K.rows(out=np.empty(23)), "out"),
    "buffer of no rows": (lambda K: K.rows(out=np.empty((0, 23))), "out"),
    "buffer of integers": (lambda K: K.rows(out=np.empty((5, 23), int)), "out"),
    "buffer that is a list": (lambda K: K.rows(out=[[0.0] * 23]), "out"),
    "read-only buffer": (lambda K: K.rows(out=np.broadcast_to(0.0, (5, 23))), "out"),
    "k above the columns": (lambda K: K.top_k(24), "23"),
    "k of none": (lambda K: K.top_k(0), "k"),
    "fractional k": (lambda K: K.top_k(2.5), "k"),
    "unknown ranking": (lambda K: K.top_k(2, by="size"), "by"),
    "too few groups": (lambda K: K.sum_by(np.zeros(22)), "groups"),
    "too many groups": (lambda K: K.sum_by(np.zeros(24)), "groups"),
    "too few values": (lambda K: K.sum_by(np.zeros(23), values=np.ones(22)), "values"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_a_bad_argument_is_named(name, backend):
    call, message = BAD_CALLS[name]
    with pytest.raises((ValueError, TypeError), match=rf"\b{message}"):
        call(build("cross_gram", backend)[0])
