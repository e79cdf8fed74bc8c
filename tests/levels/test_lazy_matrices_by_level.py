"""Lazy matrices whose factors are sparse, against the dense form."""

import warnings

import numpy as np
import pytest
from level_models import MODELS, flat, form_of, in_form, panel, pd
from scipy import sparse

import eqk
from eqk._matrix import product, split_rows
from eqk.basis import Linear

NAMES = ["flat", "flat alone, no intercept", "two ways", "random", "random slopes", "flat slopes"]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(product, "PANEL_ENTRIES", 1)
    monkeypatch.setattr(split_rows, "_SCRATCH_ENTRIES", 1)
    monkeypatch.setattr(split_rows, "_LEAST_TILE_ROWS", 70)


def both(table, **options):
    posts = []
    for form in ("levels", "dense"):
        with in_form(form), warnings.catch_warnings():
            warnings.simplefilter("ignore", eqk.RankWarning)
            posts.append(eqk.fit(table, **options))
        assert form_of(posts[-1]) == form
    return posts


def close(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def assert_same(ours, dense):
    """Compare every evaluation. Rounding decides near ties, so the indices go by their entries."""
    whole = dense.to_numpy()
    close(ours.to_numpy(), whole)
    close(np.vstack([rows for _, rows in ours.rows(100)]), whole)
    for rows, block in ours.rows(out=np.full((100, whole.shape[1]), np.inf)):
        close(block, whole[rows])
    tiled = np.full(whole.shape, np.inf)
    for rows, columns, tile in ours.tiles():
        tiled[rows, columns] = tile
    close(tiled, whole)
    close(ours[::-2, :7].to_numpy(), whole[::-2, :7])
    close(ours.diagonal(), dense.diagonal())
    V = np.random.default_rng(1).normal(size=(whole.shape[1], 2))
    close(ours @ V, dense @ V)
    groups = np.arange(len(V))[::-1] % 7
    found, expected = (matrix.sum_by(groups, values=V[:, 0]) for matrix in (ours, dense))
    np.testing.assert_array_equal(found[0], expected[0])
    close(found[1], expected[1])
    for by in ("abs", "max", "min"):
        found, expected = (matrix.top_k(min(4, len(V)), by=by) for matrix in (ours, dense))
        close(found.value, expected.value)
        real = ~(np.abs(whole).max(axis=1) < 1e-12)  # a row of rounding errors has any share
        close(found.share[real], expected.share[real])
        close(np.take_along_axis(whole, found.index, 1), found.value)


@pytest.mark.parametrize("name", NAMES)
def test_the_smoother_and_the_kernel(name, backend, small_tiles):
    table = panel(200)
    ours, dense = both(table, **MODELS[name])
    weights = MODELS[name].get("weights")
    found, expected = (post.smoother(table[5:9], table, weights=weights) for post in (ours, dense))
    assert_same(found, expected)
    assert_same(found.T, expected.T)
    assert_same(ours.kernel(table), dense.kernel(table))
    for rows in (table[:9], table):
        (values, vectors), expected = ours.kernel(rows).eigh(), dense.kernel(rows).to_numpy()
        close(vectors * values @ vectors.T, expected)


def test_unseen_levels_missing_rows_terms_and_contrasts(backend):
    table = panel(200)
    table.loc[[4, 90], "x"] = np.nan
    queries = table[:12].assign(unit=[40, 41, 40, 3, 3, 5, 6, 41, 8, 9, 50, 3])
    posts = both(table, **MODELS["random slopes"], weights="w", missing="drop")
    for make in (
        lambda post: post.kernel(queries),
        lambda post: post.covariance(queries, table),
        lambda post: post.smoother(queries, table, weights="w"),
        lambda post: post.smoother(queries, table, weights="w").T,
        lambda post: post.kernel(post.term(1, queries), queries),
        lambda post: post.kernel(post.term(0, queries), queries),
        lambda post: post.smoother(post.contrast(coef="x"), table, weights="w"),
        lambda post: post.kernel(queries, post.contrast(coef="x")),
    ):
        assert_same(*map(make, posts))


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")
@pytest.mark.parametrize("by", ["weight", "contribution", "deletion"])
@pytest.mark.parametrize("name", ["two ways", "random slopes"])
def test_explain(name, by, backend):
    table = panel()
    posts = both(table, **MODELS[name])
    options = {"k": 3, "by": by, "weights": MODELS[name].get("weights")}
    ours, dense = (eqk.explain(post, table[3:40], table, **options) for post in posts)
    np.testing.assert_array_equal(ours.index, dense.index)
    close(ours.value, dense.value)
    close(ours.share, dense.share)


def test_ties_go_to_the_lower_index(small_tiles):
    table = panel(1000)
    ours, _ = both(table, **MODELS["flat alone"])
    found = ours.smoother(table[10:20], table).top_k(12)
    for index, unit in zip(found.index, table.unit[10:20], strict=True):
        np.testing.assert_array_equal(index, np.flatnonzero(table.unit == unit)[:12])


def test_other_rows_than_the_fits_are_refused():
    table = panel()
    ours, _ = both(table, **MODELS["flat"])
    matrix = ours.smoother(table[:3], table.assign(x=table.x + table.t))
    for call in (matrix.to_numpy, lambda: matrix.top_k(2), lambda: matrix.sum_by("year")):
        with pytest.raises(ValueError, match="other rows"):
            call()


def test_dask_and_streams():
    dd = pytest.importorskip("dask.dataframe")
    table = panel().drop(columns="name")
    ours, dense = both(table, **MODELS["random slopes"])
    expected = dense.smoother(table[:20], table)
    for rows in (dd.from_pandas(table, npartitions=2), lambda: iter([table[:70], table[70:]])):
        found = ours.smoother(table[:20], rows)
        close(found.to_numpy(), expected.to_numpy())
        np.testing.assert_array_equal(found.top_k(3).index, expected.top_k(3).index)
        close(found.sum_by("year")[1], expected.sum_by("year")[1])
        close(found.T.sum_by("year")[1], expected.T.sum_by("year")[1])
        close(ours.kernel(rows).diagonal(), dense.kernel(table).diagonal())
    ours, dense = both(table, **MODELS["flat"])
    once = ours.kernel(iter([table[:70], table[70:]]))
    close(once.to_numpy(), dense.kernel(table).to_numpy())


@pytest.mark.parametrize("call", ["__call__", "normalized"])
def test_wide_sparse_rows_under_the_linear_kernel(call, backend):
    rng = np.random.default_rng(0)
    X = np.zeros((40, 3000))
    X[:, ::100] = rng.normal(size=(40, 30)) * (rng.random((40, 30)) < 0.4)
    ours, dense = (getattr(eqk.LinearKernel(2), call)(rows) for rows in (sparse.csr_array(X), X))
    assert_same(ours, dense)
    close(ours.eigh(5)[0], dense.eigh(5)[0])


def test_nothing_costs_rows_times_levels():
    rng, levels = np.random.default_rng(0), 200_000
    unit = np.tile(np.arange(levels), 2)
    table = pd.DataFrame({"unit": unit, "x": rng.normal(size=2 * levels)})
    table["y"] = table.x + rng.normal(size=len(table))
    post = eqk.fit(table, "y", basis=Linear("x", alpha=0) + flat("unit"))
    within = (table.x - table.groupby("unit").x.transform("mean")).to_numpy()

    def hat(rows, columns):
        same = unit[rows, None] == unit[columns]
        return np.outer(within[rows], within[columns]) / (within @ within) + same / 2

    kernel, few = post.kernel(table), slice(0, 3)
    close(kernel[:, 1:].diagonal(), within[:-1] * within[1:] / (within @ within))
    close(kernel.diagonal(), within**2 / (within @ within) + 0.5)
    close(kernel @ table.y, post.predict(table))
    close(kernel[:, few].top_k(1, by="max").value[:, 0], hat(slice(None), few).max(axis=1))
    close(kernel[:1000, :1000].to_numpy(), hat(slice(1000), slice(1000)))
    close(kernel[:50, :50].eigh(1)[0], np.linalg.eigvalsh(hat(slice(50), slice(50)))[-1:])
    close(kernel.sum_by(unit % 2)[1], np.eye(2)[unit % 2])
    close(kernel[few].sum_by("unit")[1], np.eye(3, levels))
    found = eqk.explain(post, table[few], table, k=2)
    np.testing.assert_array_equal(np.sort(found.index), np.arange(3)[:, None] + [0, levels])
    with pytest.raises(MemoryError, match="infer"):
        kernel.sum_by("unit")
    with pytest.raises(MemoryError, match="fewer rows"):
        kernel.eigh(2)
