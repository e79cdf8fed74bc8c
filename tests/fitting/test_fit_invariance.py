"""The answer depends on the values alone: not on their storage, order, threads or back end."""

from functools import cache

import numpy as np
import pytest
from dense_model import (
    DenseModel,
    assert_close,
    assert_matches_dense,
    assert_same_fit,
    linear_term,
    regression_rows,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import eqk
from eqk.basis import Categorical, Gaussian, Linear, Spline

# The back end is the only fixture, and no example changes it.
quick = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])


def rows_for_the_fast_route(m):
    """A multiple of 256."""
    return 256 * (12_000_000 // (256 * (m + 2) ** 2) + 1)


def unaligned(array):
    buffer = np.empty(array.nbytes + 1, np.uint8)[1:]
    view = buffer.view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


LAYOUTS = {
    "plain": np.array,
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "fortran": np.asfortranarray,
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "masked, with nothing hidden": np.ma.array,
}
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "longdouble"]


@st.composite
def problems(draw):
    """Rows and options for either route."""
    if draw(st.booleans()):
        m = draw(st.integers(16, 40))
        n = rows_for_the_fast_route(m) + draw(st.integers(-70, 70))
    else:
        m = draw(st.integers(1, 12))
        n = draw(st.integers(m + 20, 300))
    X, y = regression_rows(n, m, noise=m / 2, seed=draw(st.integers(0, 1000)))
    options = {
        "weights": draw(st.sampled_from([None, np.arange(n) % 7 / 2])),
        "alpha": draw(st.sampled_from([None, 0, 2.0])),
        "beta": draw(st.sampled_from([None, 0.5])),
        "intercept": draw(st.booleans()),
    }
    return X, y, options


@given(problems())
def test_back_end(problem):
    X, y, options = problem
    results = []
    for backend in ("compiled", "numpy"):
        with eqk.config(backend=backend):
            post = eqk.fit(X, y, **options)
            results.append((post, post.predictive(X).std))
    assert_same_fit(results[0][0], results[1][0])
    assert_close(results[0][1], results[1][1])


@quick
@given(problem=problems())
def test_row_order(backend, problem):
    X, y, options = problem
    order, weights = np.argsort(y), options["weights"]
    reordered = options | {"weights": None if weights is None else weights[order]}
    assert_same_fit(eqk.fit(X[order], y[order], **reordered), eqk.fit(X, y, **options))


@quick
@given(problem=problems(), cuts=st.lists(st.floats(0, 1), max_size=6))
def test_block_size(backend, problem, cuts):
    X, y, options = problem
    options = options | {"weights": None}
    edges = sorted(int(cut * len(y)) for cut in cuts)
    batches = list(zip(np.split(X, edges), np.split(y, edges), strict=True))
    assert_same_fit(eqk.fit(lambda: iter(batches), **options), eqk.fit(X, y, **options))


def assert_storage_is_ignored(X, y, weights):
    before = [np.array(array) for array in (X, y, weights)]
    plain = [np.ascontiguousarray(array, dtype=np.float64) for array in before]
    post = eqk.fit(X, y, weights=weights, alpha=1)
    expected = eqk.fit(plain[0], plain[1], weights=plain[2], alpha=1)
    assert_same_fit(post, expected)
    assert_close(post.predictive(X).std, expected.predictive(plain[0]).std)
    assert_close(post.smoother(X[:3], X, weights=weights) @ y, expected.predict(plain[0][:3]))
    for array, copy in zip((X, y, weights), before, strict=True):
        assert np.array_equal(array, copy)


def rows_of_dtype(n, m, dtype):
    """X, y and weights that reach the ends of a narrow integer's range."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        table = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (n, m + 1), dtype)
    else:
        table = rng.standard_normal((n, m + 1))
        table = (table > 0 if dtype.kind == "b" else table).astype(dtype)
    return table[:, :m].copy(), table[:, m].copy(), rng.integers(0, 4, n).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(backend, dtype):
    assert_storage_is_ignored(*rows_of_dtype(131, 5, dtype))


@pytest.mark.parametrize("shape", [(131, 5), (8_001, 37)], ids=["stable", "fast"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(backend, layout, shape):
    assert_storage_is_ignored(*map(LAYOUTS[layout], rows_of_dtype(*shape, "f8")))


@quick
@given(
    dtype=st.sampled_from(DTYPES[:-1]),
    layouts=st.lists(st.sampled_from(list(LAYOUTS)), min_size=3, max_size=3),
    shape=st.sampled_from([(70, 3), (257, 9), (8_001, 37)]),
)
def test_dtypes_and_layouts_combine(backend, dtype, layouts, shape):
    arrays = zip(layouts, rows_of_dtype(*shape, dtype), strict=True)
    assert_storage_is_ignored(*(LAYOUTS[layout](array) for layout, array in arrays))


def test_lists_a_column_vector_and_a_memmap(backend, tmp_path):
    X, y = regression_rows(30, 3)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for rows, target in [(X.tolist(), y.tolist()), (X, y[:, None]), (mapped, y)]:
        assert_same_fit(eqk.fit(rows, target), eqk.fit(X, y))


@pytest.mark.parametrize(
    ("basis", "m", "noise"),
    [
        (None, 20, 5),
        (None, 6, 1e-9),
        (Spline(0, size=8) + Categorical(1) + Linear([2]) + Gaussian([3], centers=4), 4, 1),
    ],
    ids=["fast", "stable", "additive"],
)
def test_any_thread_count_gives_the_same_bits(backend, basis, m, noise):
    X, y = regression_rows(150_001, m, noise=noise)
    X[:, 1] = X[:, 1].round() if basis else X[:, 1]

    def run(threads):
        with eqk.config(threads=threads):
            post = eqk.fit(X, y, basis=basis)
            return post, post.predictive(X).std, post.smoother(X[:9], X) @ y

    serial = run(1)
    for threads in (2, 7):
        post, *outputs = run(threads)
        assert_same_fit(post, serial[0], 0)
        assert all(map(np.array_equal, outputs, serial[1:]))


@cache
def pool():
    """Rows to cut problems of any shape from, so that each need not draw its own."""
    return np.random.default_rng(0).standard_normal(3_000_000)


def check_shape(n, m, weighted):
    X, y = pool()[: n * m].reshape(n, m), pool()[-n:]
    y, weights = y + X.sum(axis=1), np.arange(n) % 5 + 0.5 if weighted else None
    post = eqk.fit(X, y, weights=weights, alpha=0.5, beta=2)
    design = np.column_stack([np.ones(n), X])
    weighted_design = 2 * design.T * (weights if weighted else 1)
    covariance = np.linalg.inv(weighted_design @ design + np.diag([0] + [0.5] * m))
    mean, tail = covariance @ (weighted_design @ y), design[-300:]
    result = post.predictive(X[-300:])
    assert_close(post.coef, mean[1:])
    assert_close(post.coef_covariance, covariance[1:, 1:])
    assert_close(result.mean, tail @ mean)
    assert_close(result.latent_std**2, ((tail @ covariance) * tail).sum(axis=1))
    return post.summary()


@pytest.mark.parametrize("m", range(1, 41))
def test_every_width(backend, m):
    assert "route: stable" in check_shape(67 + m, m, weighted=m % 2)
    assert "route: fast" in check_shape(rows_for_the_fast_route(m) + m, m, weighted=m % 3)


@pytest.mark.parametrize("step", [-1, 0, 1])
@pytest.mark.parametrize("edge", [3, 8, 64, 128, 192, 256, 512, 1024, 4096, 8192, 8256, 65_536])
def test_row_counts_around_block_edges(backend, edge, step):
    check_shape(edge + step, 37 if edge > 4096 else 5, weighted=step)


@pytest.mark.parametrize(("n", "m"), [(1_500, 127), (1_281, 129), (1_025, 390), (40, 130)])
def test_wide_models(backend, n, m):
    X, y = regression_rows(n, m, noise=m)
    post = eqk.fit(X, y, alpha=0.1, beta=1e-3)
    dense = DenseModel([linear_term(0.1)], X, y, beta=1e-3)
    assert_matches_dense(post, dense, X[:70] + 1)
    assert_close(post.smoother(X[:5], X), dense.smoother(X[:5]))
