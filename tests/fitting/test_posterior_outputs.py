"""What a posterior hands back: intervals, samples, outputs on disk, names and the summary."""

import gc
import weakref

import numpy as np
import pytest
from dense_model import assert_close, regression_rows
from scipy import stats

import eqk

X, Y = regression_rows(40, 3)


@pytest.fixture
def post(backend):
    return eqk.fit(X, Y)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999999])
@pytest.mark.parametrize("latent", [False, True])
def test_interval_is_the_central_one_of_students_t(post, level, latent):
    result = post.predictive(X)
    std = result.latent_std if latent else result.std
    expected = stats.t.interval(level, 40 - post.dof, result.mean, std)
    assert_close(result.interval(level, latent=latent), expected)


@pytest.mark.parametrize("level", [-0.1, 1.0, 95, np.nan])
def test_interval_level_is_a_probability(post, level):
    with pytest.raises(ValueError, match="level"):
        post.predictive(X).interval(level)


def test_samples_have_the_latent_mean_and_covariance(post):
    n, queries = 20_000, X[:4]
    draws = post.sample(queries, n, seed=0)
    assert draws.shape == (n, 4)
    factor = np.linalg.cholesky(np.asarray(post.covariance(queries)))
    white = np.linalg.solve(factor, (draws - post.predict(queries)).T)
    assert np.abs(white.mean(axis=1)).max() < 5 / np.sqrt(n)
    assert np.abs(np.cov(white) - np.eye(4)).max() < 5 * np.sqrt(2 / n)


def test_a_seed_fixes_the_sampled_functions(post):
    assert_close(post.sample(X[:5], 3, seed=7), post.sample(X, 3, seed=7)[:, :5])
    assert (post.sample(X, seed=7) != post.sample(X, seed=8)).all()


def test_predict_writes_into_a_memmap(post, tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "mean.npy", "w+", np.float64, (40,))
    assert np.shares_memory(post.predict(X, out=out), out)
    out.flush()
    assert_close(np.load(tmp_path / "mean.npy"), post.predict(X), 0)


def test_predictive_writes_into_a_folder(post, tmp_path):
    on_disk, in_memory = post.predictive(X, out=tmp_path / "scores"), post.predictive(X)
    assert isinstance(on_disk.mean, np.memmap)
    for name in ("mean", "std", "latent_std"):
        assert_close(getattr(on_disk, name), getattr(in_memory, name), 0)


def test_a_vector_is_one_point_to_a_model_of_several_columns(post):
    assert_close(np.ravel(post.predict(X[3])), post.predict(X)[3:4])


@pytest.mark.usefixtures("backend")
def test_a_vector_is_one_column_otherwise():
    assert_close(eqk.fit(X[:, 2], Y).predict(X[:, 2]), eqk.fit(X[:, 2:], Y).predict(X[:, 2:]))


def test_no_queries_give_empty_results(post):
    assert post.predict(X[:0]).shape == post.predictive(X[:0]).std.shape == (0,)
    assert post.sample(X[:0], 2).shape == (2, 0)


def test_posterior_is_immutable(post):
    with pytest.raises(AttributeError):
        post.beta = 1.0
    for array in (post.coef, post.coef_std, post.coef_covariance):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.usefixtures("backend")
def test_posterior_holds_no_training_rows():
    rows = X.copy(), Y.copy(), np.ones(40)
    references = [weakref.ref(array) for array in rows]
    post = eqk.fit(rows[0], rows[1], weights=rows[2])
    del rows
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert post.n_rows == 40


def test_summary_tells_the_route_the_condition_and_the_features(post):
    assert isinstance(post.alpha, float)
    assert len(set(post.feature_names)) == 3
    for word in ("route: stable", "condition", *post.feature_names):
        assert word in post.summary()


def test_out_may_not_share_memory_with_the_rows():
    table = np.random.default_rng(0).normal(size=(6, 7))
    X, spare = table[:, :6], table[:, 6]
    before, post = table.copy(), eqk.fit(X, spare, alpha=1, beta=1)
    for call in (
        lambda: post.predict(X, out=X[::-1, 0]),
        lambda: post.kernel(X.copy(), X).to_numpy(out=X),
        lambda: eqk.squared_distances(X, out=X.T),
    ):
        with pytest.raises(ValueError, match="out shares memory with X"):
            call()
    assert np.array_equal(table, before)
    assert np.allclose(post.predict(X, out=spare), post.predict(X), rtol=1e-14)


def test_a_result_too_large_for_a_narrow_out_is_an_error():
    x = np.arange(4.0)[:, None]
    post, square = eqk.fit(x, 1e6 * x, alpha=0, beta=1), np.empty((4, 4), np.float16)
    for call in (
        lambda: post.predict(x, out=square[0]),
        lambda: eqk.LinearKernel(1e6)(x).to_numpy(out=square),
        lambda: eqk.squared_distances(1e3 * x, out=square),
    ):
        with pytest.raises(ValueError, match="overflows out, which holds float16"):
            call()
