"""Indicators for levels: shrunk, pinned, listed in advance, or never seen."""

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, assert_matches_dense, categorical_term

import eqk
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")

LEVELS = np.array([-4.0, 0.0, 2.5, 30.0, 1e12])
CODES = np.random.default_rng(0).integers(0, 5, 90)
X = LEVELS[CODES][:, None]
Y = CODES**2 + np.random.default_rng(1).standard_normal(90)


def test_levels_are_sorted():
    assert np.array_equal(Categorical(0).settle(X)(X), np.eye(5)[CODES])


def test_integer_levels_too_close_for_float64_stay_apart():
    identifiers = 2**60 + CODES
    assert np.array_equal(Categorical(0).settle(identifiers)(identifiers), np.eye(5)[CODES])


def test_negative_zero_is_zero():
    assert Categorical(0).settle([0.0, -0.0, 1.0])([-0.0, 0.0]).tolist() == [[1, 0], [1, 0]]


def test_listed_levels_keep_their_order_and_need_no_rows():
    levels = [30.0, 7.0, -4.0, 1e12, 0.0, 2.5]
    post = eqk.fit(X, Y, basis=Categorical(0, levels=levels), alpha=0.5, beta=2)
    dense = DenseModel([categorical_term(0.5, 0, levels)], X, Y, beta=2.0)
    assert_matches_dense(post, dense, np.array(levels)[:, None])


@pytest.mark.parametrize("intercept", [True, False])
def test_unpenalised_levels_give_group_means(intercept):
    post = eqk.fit(X, Y, basis=Categorical(0), alpha=0, intercept=intercept)
    counts = np.bincount(CODES)
    means = np.bincount(CODES, Y) / counts
    assert_close(post.coef, means - intercept * means[0])
    assert_close(post.dof, 5.0)
    assert_close(post.beta, 85 / ((Y - means[CODES]) ** 2).sum())
    assert_close(post.predictive(LEVELS).latent_std, (post.beta * counts) ** -0.5)


def test_balanced_groups_give_the_anova_variance_components():
    rng = np.random.default_rng(0)
    table = 2 * rng.standard_normal((12, 1)) + rng.standard_normal((12, 6))
    within = table.var(axis=1, ddof=1).mean()
    post = eqk.fit(np.repeat(np.arange(12), 6), table.ravel(), basis=Categorical(0))
    assert_close(1 / post.beta, within, 1e-8)
    assert_close(1 / post.alpha, table.mean(axis=1).var(ddof=1) - within / 6, 1e-8)


@pytest.fixture
def unseen(backend):
    """A fit, queries with two new levels, and the model that had listed those from the start."""
    post = eqk.fit(X, Y, basis=Categorical(0))
    dense = DenseModel([categorical_term(post.alpha, 0, [*LEVELS, 8, 9])], X, Y, beta=post.beta)
    return post, np.array([[8.0], [2.5], [9.0], [8.0]]), dense


def test_an_unseen_level_has_its_prior(unseen):
    post, queries, dense = unseen
    assert_close(post.predict(queries), dense.predict(queries))
    assert_close(post.predictive(queries).latent_std, dense.latent_std(queries))
    assert_close(post.smoother(queries, X), dense.smoother(queries))
    curve, (mean, std) = post.predictive(post.term(0, queries)), dense.term_curve(0, queries)
    assert_close(curve.mean, mean)
    assert_close(curve.std, std)


def test_rows_of_an_unseen_level_share_its_variance(unseen):
    post, queries, dense = unseen
    expected = dense.covariance(queries, queries)
    assert_close(post.covariance(queries), expected)
    assert_close(post.covariance(queries).diagonal(), np.diag(expected))
    assert_close(post.kernel(queries, queries[2:]), post.beta * expected[:, 2:])
    assert_close(post.covariance(queries) @ np.arange(4.0), expected @ np.arange(4.0))


def test_samples_draw_an_unseen_level_once(unseen):
    post, queries, dense = unseen
    draws = post.sample(queries, 20_000, seed=0)
    assert_close(draws[:, 0], draws[:, 3])
    assert_close(np.cov(draws.T), dense.covariance(queries, queries), 5 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize("method", ["predict", "predictive"])
def test_an_unseen_level_is_an_error_under_a_flat_prior(method):
    post = eqk.fit(X, Y, basis=Categorical(0), alpha=0)
    with pytest.raises(ValueError, match="77"):
        getattr(post, method)([0.0, 77.0])


def test_a_training_level_that_was_not_listed_is_an_error():
    with pytest.raises(ValueError, match=r"2\.5"):
        eqk.fit(X, Y, basis=Categorical(0, levels=np.delete(LEVELS, 2)))


def test_a_contrast_from_another_model_needs_the_fixed_effects_that_it_uses():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.arange(60) % 3, rng.random(60)], rng.standard_normal(60)
    basis, kept = Categorical(0) + Linear(1), X[:, 0] > 0
    whole, part = (eqk.fit(X[n], y[n], basis=basis, alpha=0) for n in (slice(None), kept))
    borrowed, own = (part.predictive(post.contrast(X[1::3], X[2::3])) for post in (whole, part))
    assert_close([borrowed.mean, borrowed.std], [own.mean, own.std])
    for call in (part.predict, part.predictive, part.sample, part.covariance):
        with pytest.raises(ValueError, match="0 in column 0, a level that the fit did not see"):
            call(whole.contrast(X[::3]))


def test_a_level_of_another_type_than_those_listed_is_a_value_error():
    with pytest.raises(ValueError, match="another type"):
        eqk.fit(np.arange(4) % 2, np.arange(4.0), basis=Categorical(0, levels=["a", "b"]))
