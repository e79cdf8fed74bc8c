"""Several terms, sparse and dense together, each with an alpha that is given or learnt."""

import numpy as np
import pytest
from dense_model import (
    DenseModel,
    Term,
    assert_close,
    assert_matches_dense,
    categorical_term,
    even_knots,
    gaussian_term,
    linear_term,
    spline_term,
)

import eqk
from eqk.basis import Categorical, Gaussian, Linear, Spline

pytestmark = pytest.mark.usefixtures("backend")

KNOTS, CENTERS = even_knots(12), np.linspace(0, 1, 4)[:, None]
both_sizes = pytest.mark.parametrize("n", [200, 9_000])


def additive_rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 6))
    X[:, 1] = rng.integers(0, 7, n)
    signal = np.sin(6 * X[:, 0]) + np.cos(X[:, 1]) + X[:, 2] - 2 * X[:, 3]
    signal += np.exp(-20 * (X[:, 4] - 0.3) ** 2) + np.abs(3 * X[:, 5] - 1)
    return X, signal + 0.3 * rng.standard_normal(n), rng.uniform(0.5, 2, n)


def five_terms(alphas, floor=True):
    return (
        Spline(0, size=12, knots=KNOTS, alpha=alphas[0])
        + Categorical(1, alpha=alphas[1], floor=floor)
        + Linear([2, 3], alpha=alphas[2])
        + Gaussian([4], centers=CENTERS, width=0.2, alpha=alphas[3])
        + Spline(5, size=12, knots=KNOTS, alpha=alphas[4])
    )


def five_dense_terms(alphas):
    return [
        spline_term(alphas[0], 0, KNOTS),
        categorical_term(alphas[1], 1, range(7)),
        linear_term(alphas[2], [2, 3]),
        gaussian_term(alphas[3], [4], CENTERS, 0.2),
        spline_term(alphas[4], 5, KNOTS),
    ]


@pytest.mark.parametrize(("n", "route"), [(200, "stable"), (9_000, "fast")])
def test_every_call_matches_the_dense_model(n, route):
    X, y, weights = additive_rows(n)
    queries, alphas = additive_rows(9, seed=1)[0] * [1.3, 1, 1, 1, 1, -1], [4, 0.5, 0, 2, 30]
    post = eqk.fit(X, y, basis=five_terms(alphas), beta=9, weights=weights)
    dense = DenseModel(five_dense_terms(alphas), X, y, beta=9.0, weights=weights)
    assert f"route: {route}" in post.summary()
    assert_matches_dense(post, dense, queries)
    assert_close(post.covariance(queries, X[:40]), dense.covariance(queries, X[:40]))
    smoother, expected = post.smoother(queries, X, weights=weights), dense.smoother(queries)
    assert_close(smoother, expected)
    assert_close(smoother @ X, expected @ X)
    assert_close(queries.T @ smoother, queries.T @ expected)
    assert_close(smoother.row_sums(), np.ones(9))
    assert_close(post.smoother(X, X, weights=weights).diagonal(), dense.leverage)
    for index in range(5):
        query, (mean, std) = post.term(index, queries), dense.term_curve(index, queries)
        assert_close(post.predict(query), mean)
        assert_close(post.predictive(query).std, std)
        assert_close(post.smoother(query, X, weights=weights) @ y, mean)


@both_sizes
@pytest.mark.parametrize("beta", [None, 7.0])
@pytest.mark.parametrize(
    "given",
    [
        [None] * 5,
        [4.0, None, 0.0, None, None],
        [4.0, 0.5, 1.0, 2.0, None],
        [4.0, 0.5, 0.0, 2.0, 3.0],
    ],
    ids=["all learnt", "three learnt", "one learnt", "none learnt"],
)
def test_given_precisions_stay_and_learnt_ones_are_stationary(n, given, beta):
    X, y, weights = additive_rows(n)
    post = eqk.fit(X, y, basis=five_terms(given), beta=beta, weights=weights)
    dense = DenseModel(five_dense_terms(post.alpha), X, y, beta=post.beta, weights=weights)
    assert_matches_dense(post, dense, X[:9])
    for index, alpha in enumerate(given):
        assert (
            abs(dense.alpha_gradient(index)) < 1e-6 if alpha is None else post.alpha[index] == alpha
        )
    assert abs(dense.beta_gradient()) < 1e-6 if beta is None else post.beta == beta


def test_the_alpha_of_fit_serves_terms_that_have_none():
    X, y, _ = additive_rows(200)
    post = eqk.fit(X, y, basis=five_terms([None, 0.5, 0, None, 3]), alpha=8)
    assert post.alpha.tolist() == [8, 0.5, 0, 8, 3]


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_search_does_not_depend_on_the_units_of_the_target(unit):
    X, y, _ = additive_rows(200)
    post, scaled = (eqk.fit(X, t, basis=five_terms([None] * 5)) for t in (y, unit * y))
    assert_close(scaled.alpha * unit**2 / post.alpha, np.ones(5), 1e-6)
    assert_close(scaled.predict(X), unit * post.predict(X), 1e-8)


def test_each_term_has_units_of_its_own():
    X, y, _ = additive_rows(200)
    basis, stretched = Spline(0) + Linear([2]) + Linear([3]), X * [1, 1, 1e9, 1e-9, 1, 1]
    expected = eqk.fit(X, y, basis=basis).predict(X)
    assert_close(eqk.fit(stretched, y, basis=basis).predict(stretched), expected, 1e-8)


@both_sizes
def test_terms_without_support_shrink_away(n):
    """The noise is made orthogonal to every feature, so only the first term has any signal."""
    X, y, _ = additive_rows(n)
    noise = DenseModel(five_dense_terms([1e-12] * 5), X, y, beta=1.0).residual
    y = five_dense_terms([0] * 5)[0].features(X) @ np.sin(np.arange(12)) + noise
    post = eqk.fit(X, y, basis=five_terms([None] * 5, floor=False))
    reduced = eqk.fit(X, y, basis=Spline(0, size=12, knots=KNOTS) + Linear([5], alpha=0))
    assert np.isfinite([*post.alpha, post.log_evidence]).all()
    assert_close(post.predict(X), reduced.predict(X), 1e-6)
    assert_close(post.predictive(X).latent_std, reduced.predictive(X).latent_std, 1e-6)
    assert_close(post.dof, reduced.dof, 1e-6)


def test_several_terms_fit_a_target_without_noise():
    X = additive_rows(200)[0]
    y = 3 * X[:, 0] + np.cos(X[:, 1]) + X[:, 2]
    with pytest.warns(eqk.EvidenceWarning, match="noise"):
        post = eqk.fit(X, y, basis=five_terms([None] * 5))
    assert np.isfinite([*post.alpha, post.beta, post.log_evidence]).all()
    assert_close(post.predict(X), y, 1e-8)


def test_a_line_that_a_spline_already_holds_is_left_out():
    X, y, _ = additive_rows(200)
    with pytest.warns(eqk.EqkWarning):
        post = eqk.fit(X, y, basis=Spline(0) + Linear([0], alpha=0))
    alone = eqk.fit(X, y, basis=Spline(0))
    assert_close(post.predict(X), alone.predict(X), 1e-8)
    assert_close(post.dof, alone.dof, 1e-8)


def test_standardize_puts_the_prior_on_columns_of_unit_variance():
    X, y, weights = additive_rows(200)
    X *= np.logspace(-3, 2, 6)
    post = eqk.fit(X, y, basis=Linear(standardize=True), alpha=40, beta=2, weights=weights)
    spreads = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0)))
    term = Term(lambda rows: rows, 40.0, np.diag(spreads))
    assert_matches_dense(post, DenseModel([term], X, y, beta=2.0, weights=weights), X[:9])


@pytest.mark.parametrize("term", [5, "height"])
def test_an_unknown_term_is_refused(term):
    X, y, _ = additive_rows(200)
    with pytest.raises((IndexError, ValueError), match=str(term)):
        eqk.fit(X, y, basis=five_terms([1] * 5)).term(term, X)
