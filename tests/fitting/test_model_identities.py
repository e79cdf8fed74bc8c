"""The identities that define the model, against dense formulas, on both routes."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, assert_matches_dense, linear_term, regression_rows
from scipy import stats

import eqk
from eqk.basis import Constant, Linear

pytestmark = pytest.mark.usefixtures("backend")

SHAPES = {"stable": (45, 4), "fast": (9_000, 37)}
BETA = 2.5


@cache
def problem(route, alpha, intercept, weighted):
    n, m = SHAPES[route]
    X, y = regression_rows(n, m, noise=0.6)
    X += np.linspace(-1, 1, m)
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.2, 3, n) * (rng.random(n) > 0.1) if weighted else None
    options = {"beta": BETA, "weights": weights, "intercept": intercept}
    dense = DenseModel([linear_term(alpha)], X, y, **options)
    return X, y, 2 * rng.standard_normal((7, m)), options, dense


@pytest.fixture(
    params=[
        pytest.param((route, *model), id=f"{route}-{name}")
        for route in SHAPES
        for name, model in {
            "ridge": (3.0, True, False),
            "weighted": (3.0, True, True),
            "textbook": (3.0, False, False),
            "least-squares": (0.0, True, True),
            "through-origin": (0.0, False, True),
        }.items()
    ]
)
def case(request, backend):
    route, alpha, *_ = request.param
    X, y, queries, options, dense = problem(*request.param)
    post = eqk.fit(X, y, alpha=alpha, **options)
    assert f"route: {route}" in post.summary()
    return SimpleNamespace(post=post, dense=dense, X=X, y=y, queries=queries, **options)


def test_posterior(case):
    post, dense = case.post, case.dense
    assert_matches_dense(post, dense, case.queries)
    assert_close(post.coef_std, np.sqrt(np.diag(dense.coef_covariance)))
    assert_close(post.intercept, dense.m[0] if case.intercept else 0.0)
    assert_close(post.intercept_std, np.sqrt(dense.S[0, 0]) if case.intercept else 0.0)


def test_predictive_variance_adds_the_noise_of_the_query_weight(case):
    post, queries = case.post, case.queries
    latent, weights = case.dense.latent_std(queries) ** 2, np.linspace(0.5, 4, len(queries))
    typical = 1 if case.weights is None else np.exp(np.log(case.weights[case.weights > 0]).mean())
    assert_close(post.predictive(queries).std ** 2, latent + 1 / (BETA * typical))
    assert_close(post.predictive(queries, weights=weights).std ** 2, latent + 1 / (BETA * weights))


def test_kernel_is_beta_times_the_latent_covariance(case):
    post, queries = case.post, case.queries
    for others, second in [(case.X[:30], case.X[:30]), (queries, None)]:
        expected = case.dense.covariance(queries, others)
        assert_close(post.covariance(queries, second), expected)
        assert_close(post.kernel(queries, second), BETA * expected)


def test_smoother_weighs_the_targets_into_the_mean(case):
    smoother = case.post.smoother(case.queries, case.X, weights=case.weights)
    expected = case.dense.smoother(case.queries)
    assert_close(smoother, expected)
    assert_close(smoother @ case.y, case.dense.predict(case.queries))
    assert_close(smoother.row_sums(), np.ones(7) if case.intercept else expected.sum(axis=1))


def test_smoother_diagonal_is_the_leverage_and_sums_to_dof(case):
    leverage = case.post.smoother(case.X, case.X, weights=case.weights).diagonal()
    assert_close(leverage, case.dense.leverage)
    assert_close(leverage.sum(), case.post.dof)


@pytest.mark.parametrize("intercept", [False, True])
def test_evidence_is_the_density_of_the_targets(intercept):
    X, y = regression_rows(25, 4)
    weights = np.linspace(0.3, 2, 25)
    covariance = X @ X.T / 0.7 + np.diag(1 / (BETA * weights))
    expected = stats.multivariate_normal(cov=covariance).logpdf(y)
    if intercept:  # the Gaussian integral over a constant of density 1
        pull = np.linalg.solve(covariance, np.ones(25))
        expected += (pull @ y) ** 2 / (2 * pull.sum()) + np.log(2 * np.pi / pull.sum()) / 2
    post = eqk.fit(X, y, weights=weights, alpha=0.7, beta=BETA, intercept=intercept)
    assert_close(post.log_evidence, expected)


def test_a_constant_under_the_prior_only_tends_to_sum_to_one():
    shortfalls = []
    for n in (10, 100, 1000):
        X, y = regression_rows(n, 2)
        post = eqk.fit(X, y, basis=Constant() + Linear(), alpha=2, beta=1, intercept=False)
        ones = np.column_stack([np.ones(n), X])
        dense = DenseModel([linear_term(2.0)], ones, y, beta=1.0, intercept=False)
        sums = post.smoother(X[:5], X).row_sums()
        assert_close(sums, dense.smoother(ones[:5]).sum(axis=1))
        shortfalls.append(np.abs(1 - sums).max())
    assert shortfalls[0] > shortfalls[1] > shortfalls[2] > 1e-4


def test_leaving_a_row_out_follows_from_its_leverage():
    X, y = regression_rows(12, 3)
    weights = np.linspace(0.5, 2, 12)
    post = eqk.fit(X, y, weights=weights, alpha=0.5, beta=BETA)
    free = 1 - post.smoother(X, X, weights=weights).diagonal()
    residual = (y - post.predict(X)) / free
    for n in range(12):
        rest = eqk.fit(X, y, weights=weights * (np.arange(12) != n), alpha=0.5, beta=BETA)
        held_out = rest.predictive(X[[n]], weights=weights[[n]])
        assert_close(y[n] - held_out.mean[0], residual[n])
        assert_close(held_out.std[0] ** 2, 1 / (BETA * weights[n] * free[n]))


def test_no_rows_give_the_prior():
    post = eqk.fit(np.empty((0, 3)), np.empty(0), alpha=4.0, beta=BETA, intercept=False)
    assert post.n_rows == 0
    assert_close(post.coef, np.zeros(3))
    assert_close(post.coef_covariance, np.eye(3) / 4)
    assert_close(post.predictive([[2.0, 0, 0]]).std, [np.sqrt(1 + 1 / BETA)])
    assert [post.dof, post.log_evidence] == pytest.approx([0, 0], abs=1e-12)
