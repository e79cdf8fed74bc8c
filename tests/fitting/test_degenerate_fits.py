"""Dependent columns, targets with no noise or no signal, too few rows, and extreme weights."""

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

import eqk

pytestmark = pytest.mark.usefixtures("backend")

both_sizes = pytest.mark.parametrize("shape", [(50, 3), (12_000, 30)], ids=["small", "large"])

DEPENDENT = {
    "duplicate": lambda X: X[:, 0],
    "multiple": lambda X: 0.1 * X[:, 1],
    "combination": lambda X: X[:, 0] / 3 - 0.7 * X[:, 1] + 5,
    "constant": lambda X: np.full(len(X), 0.1),
    "zero": lambda X: np.zeros(len(X)),
}


@both_sizes
@pytest.mark.parametrize("kind", DEPENDENT)
def test_a_dependent_column_is_named_and_left_out(shape, kind):
    X, y = regression_rows(*shape, noise=5)
    wider = np.insert(X, 2, DEPENDENT[kind](X), axis=1)
    with pytest.warns(eqk.EqkWarning) as caught:
        post = eqk.fit(wider, y, alpha=0)
    assert post.feature_names[2] in str(caught[0].message)
    without = eqk.fit(X, y, alpha=0)
    assert post.coef[2] == 0
    assert_close(post.coef, np.insert(without.coef, 2, 0))
    stds = np.insert(without.coef_std, 2, np.nan)
    stds[{"duplicate": [0], "multiple": [1], "combination": [0, 1]}.get(kind, [])] = np.nan
    assert_close(post.coef_std, stds)
    assert_close(post.predict(wider), without.predict(X))
    assert_close(post.smoother(wider, wider).diagonal(), without.smoother(X, X).diagonal())
    assert_close(post.dof, shape[1] + 1.0)
    assert_close(post.beta, without.beta)


@pytest.mark.parametrize("kind", ["duplicate", "combination", "constant", "zero"])
def test_a_proper_prior_keeps_dependent_columns(kind):
    X, y = regression_rows(50, 3)
    X = np.column_stack([X, DEPENDENT[kind](X)])
    post = eqk.fit(X, y)
    dense = DenseModel([linear_term(post.alpha)], X, y, beta=post.beta)
    assert_matches_dense(post, dense, X + 1)


@both_sizes
@pytest.mark.parametrize("alpha", [None, 0])
@pytest.mark.parametrize(("level", "slope"), [(0, 0), (7.3, 0), (7.3, 1)])
def test_a_target_without_noise(shape, alpha, level, slope):
    X, signal = regression_rows(*shape, noise=0)
    y = level + slope * signal
    with pytest.warns(eqk.EqkWarning, match="noise"):
        post = eqk.fit(X[5:], y[5:], alpha=alpha)
    result = post.predictive(X[:5])
    assert np.isfinite([post.alpha, post.beta, post.log_evidence, post.dof]).all()
    assert_close(result.mean, y[:5])
    assert (result.std < 1e-10 * max(1, np.abs(y).max())).all()


@both_sizes
def test_a_target_without_signal(shape):
    X = regression_rows(*shape)[0]
    noise = np.random.default_rng(1).standard_normal(len(X))
    y = 3 + DenseModel([linear_term(0.0)], X, noise, beta=1.0).residual
    post = eqk.fit(X, y)
    assert np.isfinite(post.alpha)
    assert_close(post.predict(X), np.full(len(X), 3.0))
    assert_close(post.dof, 1.0, 1e-6)
    assert_close(1 / post.beta, y.var(ddof=1), 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_is_fitted_at_least_as_well_as_by_any_alpha(seed):
    X, y = regression_rows(50, 3)[0], np.random.default_rng(seed + 1).standard_normal(50)
    post = eqk.fit(X, y)
    assert_matches_dense(post, DenseModel([linear_term(post.alpha)], X, y, beta=post.beta), X)
    for alpha in np.logspace(-2, 14, 9):
        rival = DenseModel([linear_term(alpha)], X, y, beta=post.beta)
        assert post.log_evidence > rival.log_evidence - 1e-8


def test_fewer_rows_than_columns_with_beta_given():
    X, y = regression_rows(14, 25)
    post = eqk.fit(X[:10], y[:10], beta=2.0)
    dense = DenseModel([linear_term(post.alpha)], X[:10], y[:10], beta=2.0)
    assert_matches_dense(post, dense, X[10:])
    assert abs(dense.alpha_gradient(0)) < 1e-6


def test_fewer_rows_than_columns_interpolate_when_the_evidence_wants_no_noise():
    X = regression_rows(14, 25)[0]
    leading = np.linalg.svd(X[:10])[2][0]  # noise would spread over all directions
    with pytest.warns(eqk.EqkWarning, match="noise"):
        post = eqk.fit(X[:10], X[:10] @ leading, intercept=False)
    assert np.isfinite([post.alpha, post.beta, post.log_evidence]).all()
    assert_close(post.predict(X), X @ leading, 1e-6)
    unseen = X[10:] - X[10:] @ np.linalg.pinv(X[:10]) @ X[:10]
    expected = np.linalg.norm(unseen, axis=1) / np.sqrt(post.alpha)
    assert_close(post.predictive(X[10:]).latent_std, expected, 1e-6)


@pytest.mark.parametrize(
    ("n", "m", "options"),
    [
        (1, 3, {}),
        (0, 3, {}),
        (0, 3, {"intercept": False}),
        (10, 9, {"alpha": 0}),
        (10, 10, {"alpha": 0, "intercept": False}),
        (10, 3, {"weights": np.zeros(10)}),
        (10, 3, {"weights": np.eye(10)[4]}),
    ],
)
def test_too_few_rows_to_estimate_the_noise(n, m, options):
    with pytest.raises(ValueError, match="noise"):
        eqk.fit(*regression_rows(n, m), **options)


@both_sizes
def test_rows_of_weight_zero_do_not_count(shape):
    X, y = regression_rows(*shape, noise=5)
    kept = np.arange(len(y)) % 2 == 1
    assert_same_fit(eqk.fit(X, np.where(kept, y, 1e30), weights=kept), eqk.fit(X[kept], y[kept]))


@both_sizes
@pytest.mark.parametrize("factor", [30, 1e-20, 1e20])
def test_a_common_factor_in_the_weights_goes_into_beta(shape, factor):
    X, y = regression_rows(*shape, noise=5)
    weights = np.linspace(0.5, 2, len(y))
    post, scaled = eqk.fit(X, y, weights=weights), eqk.fit(X, y, weights=factor * weights)
    assert_close(scaled.predict(X), post.predict(X))
    assert_close(scaled.predictive(X).latent_std, post.predictive(X).latent_std)
    assert_close(scaled.beta * factor, post.beta)
