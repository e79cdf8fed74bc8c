"""Units, offsets and ill-conditioned columns cost no digits that matter."""

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, assert_same_fit, linear_term, regression_rows
from exact_model import ExactModel, mp
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Linear, Polynomial

pytestmark = pytest.mark.usefixtures("backend")

LARGE = (12_000, 30)  # enough work for the fast route to be considered
both_sizes = pytest.mark.parametrize("shape", [(50, 3), LARGE], ids=["small", "large"])


@both_sizes
@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e6, 1e12])
def test_units_of_the_target(shape, unit):
    X, y = regression_rows(*shape, noise=0.1 if shape != LARGE else 5)
    post, scaled = eqk.fit(X, y), eqk.fit(X, unit * y)
    assert_close(scaled.predict(X[:9]), unit * post.predict(X[:9]))
    assert_close(scaled.predictive(X[:9]).std, unit * post.predictive(X[:9]).std)
    assert_close(scaled.dof, post.dof)
    assert_close(scaled.smoother(X[:9], X), post.smoother(X[:9], X))


@both_sizes
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_of_all_columns(shape, unit):
    X, y = regression_rows(*shape, noise=0.1 if shape != LARGE else 5)
    expected, found = eqk.fit(X, y).predictive(X), eqk.fit(unit * X, y).predictive(unit * X)
    assert_close(found.mean, expected.mean)
    assert_close(found.std, expected.std)


@both_sizes
def test_a_column_offset_like_a_timestamp(shape):
    X, y = regression_rows(*shape)
    offset = 1e9 * np.eye(shape[1])[1]
    post, shifted = eqk.fit(X, y), eqk.fit(X + offset, y)
    assert_allclose(shifted.coef, post.coef, rtol=1e-6)
    assert_allclose(shifted.predictive(X + offset).std, post.predictive(X).std, rtol=1e-6)


def test_a_first_row_far_from_the_rest_and_of_no_weight():
    X, y = regression_rows(*LARGE, noise=5)
    X[:300] += 1e9
    weights = (np.arange(len(y)) >= 300) * 1.0
    assert_same_fit(eqk.fit(X, y, weights=weights), eqk.fit(X[300:], y[300:]))


@both_sizes
@pytest.mark.parametrize("factor", [1e7, 1e9])
def test_one_huge_column_under_a_flat_prior(shape, factor):
    X, y = regression_rows(*shape)
    stretched = X * np.r_[factor, np.ones(shape[1] - 1)]
    assert_close(
        eqk.fit(stretched, y, alpha=0).predict(stretched), eqk.fit(X, y, alpha=0).predict(X)
    )


@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("factor", [1e7, 1e9])
def test_one_huge_column_with_alpha_learnt(factor, column):
    X, y = regression_rows(50, 3)
    X[:, column] *= factor
    post = eqk.fit(X, y, basis=Linear())
    exact, ratio = ExactModel(X, y), post.alpha / post.beta
    assert_close(post.log_evidence, exact.log_evidence(ratio, post.beta))
    rivals = [*np.logspace(-8, 24, 17), 0.999 * ratio, 1.001 * ratio]
    assert post.log_evidence > max(exact.log_evidence(rival) for rival in rivals)


def test_standardizing_makes_the_units_irrelevant():
    X, y = regression_rows(50, 3)
    units, basis = np.array([1e9, 1, 1e-4]), Linear(standardize=True)
    post, stretched = eqk.fit(X, y, basis=basis), eqk.fit(X * units, y, basis=basis)
    assert_close(stretched.coef * units, post.coef)
    assert_close(stretched.predictive(X * units).std, post.predictive(X).std)


def test_float32_columns_far_from_zero():
    X, y = regression_rows(1_000_000, 3)
    single = (X + 1e4).astype(np.float32)
    post = eqk.fit(single, y)
    assert_same_fit(post, eqk.fit(single.astype(np.float64), y))
    assert_allclose(post.coef, [1, 2, 3], atol=1e-3)


def test_variance_is_least_at_the_mean_of_x():
    x = np.linspace(500, 510, 30)
    post = eqk.fit(x, np.sin(x) + x, beta=4.0)
    variance = post.predictive(x.mean() + np.array([0, -1e-3, 1e-3, -5, 5, -505])).std ** 2
    assert variance.argmin() == 0
    assert_close(variance[0], (1 + 1 / 30) / 4)


@both_sizes
@pytest.mark.parametrize("alpha", [None, 0])
def test_tiny_noise_is_measured(shape, alpha):
    n, m = shape
    X, noise = regression_rows(n, m)[0], 1e-8 * np.random.default_rng(1).standard_normal(n)
    post = eqk.fit(X, X.sum(axis=1) / np.sqrt(m) + noise, alpha=alpha)
    rss = DenseModel([linear_term(0.0)], X, noise, beta=1.0).rss
    assert_close(post.beta**-0.5, np.sqrt(rss / (n - m - 1)), 1e-4)
    assert "route: stable" in post.summary()


def test_powers_up_to_thirteen():
    x = np.linspace(0, 1, 60)
    y = np.sin(2 * np.pi * x) + 0.1 * np.random.default_rng(0).standard_normal(60)
    powers = [[mp.mpf(value) ** p for p in range(1, 14)] for value in x]
    fitted, leverage = ExactModel(powers, y).fitted_and_leverage(mp.mpf("1e-18"))
    post = eqk.fit(x, y, basis=Polynomial(degree=13), alpha=1e-16, beta=100)
    held_out = (y - post.predict(x)) / (1 - post.smoother(x, x).diagonal())
    assert_allclose(post.predict(x), fitted.astype(float), rtol=1e-4)
    assert_allclose(held_out, ((y - fitted) / (1 - leverage)).astype(float), rtol=1e-4)


@pytest.mark.parametrize("gap", [1e-1, 1e-3, 1e-5, 1e-7])
def test_nearly_collinear_columns_keep_the_accuracy_of_qr(gap):
    """The normal equations lose eps / gap², and Cholesky succeeds on all of these."""
    X, y = regression_rows(*LARGE, noise=5)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    post, dense = eqk.fit(X, y, alpha=0, beta=1), DenseModel([linear_term(0.0)], X, y, beta=1.0)
    tolerance = max(1e-10, 1e-14 / gap)
    assert_close(post.coef, dense.coef, tolerance)
    assert_close(post.predictive(X[:50]).latent_std, dense.latent_std(X[:50]), tolerance)


def test_offsets_and_units_alone_do_not_cost_the_stable_route():
    X, y = regression_rows(*LARGE, noise=5)
    post = eqk.fit(X * np.logspace(-6, 6, 30) + np.logspace(0, 12, 30), y + 1e6, alpha=0)
    assert "route: fast" in post.summary()


@both_sizes
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e200, 1), (1, 1e200), (1e200, 1e200)])
def test_values_whose_squares_overflow(shape, x_unit, y_unit):
    X, y = regression_rows(*shape)
    with pytest.raises(ValueError, match="overflow"):
        eqk.fit(x_unit * X, y_unit * y)
