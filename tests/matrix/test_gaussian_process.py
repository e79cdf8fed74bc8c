"""The Gaussian process of the linear kernel, against N×N formulas and scikit-learn."""

import json

import numpy as np
import pytest
from matrix_kinds import TARGET, VARIANCE, X, Y
from numpy.testing import assert_allclose, assert_array_equal

import eqk

pytestmark = pytest.mark.usefixtures("backend")
NOISE = 0.4
more_or_fewer_rows_than_columns = pytest.mark.parametrize("n", [37, 4, 2, 1])


def dense_likelihood(rows, y, variance, noise):
    """Return log N(y; 0, v·XXᵀ + σ²I) and its gradient by (v, σ²)."""
    gram = rows @ rows.T
    inverse = np.linalg.inv(variance * gram + noise * np.eye(len(y)))
    value = (np.linalg.slogdet(inverse / (2 * np.pi))[1] - y @ inverse @ y) / 2
    slope = (np.outer(inverse @ y, inverse @ y) - inverse) / 2
    return value, np.array([np.sum(slope * gram), np.trace(slope)])


def test_scikit_learn_on_the_diabetes_data(peer_data):
    peer = json.loads((peer_data / "gp_linear_diabetes.json").read_text())
    data = np.loadtxt(peer_data / peer["data"], delimiter=",", skiprows=1)
    train, test = np.split(data, [peer["n_train"]])
    kern, noise = eqk.LinearKernel(peer["constant"]), peer["noise_level"]

    post = kern.condition(train[:, :-1], train[:, -1], noise_variance=noise)
    assert_allclose(post.predict(test[:, :-1]), peer["mean"], rtol=1e-9)
    covariance = post.covariance(test[:, :-1]).to_numpy() + noise * np.eye(len(test))
    assert_allclose(covariance, peer["cov"], rtol=1e-9)

    value, gradient = kern.log_marginal_likelihood(
        train[:, :-1], train[:, -1], noise_variance=noise
    )
    assert_allclose(value, peer["log_marginal_likelihood"], rtol=1e-9)
    assert_allclose(np.multiply(gradient, [kern.variance, noise]), peer["gradient"], rtol=1e-9)


@more_or_fewer_rows_than_columns
def test_conditioning(n):
    rows, y = X[:n], TARGET[:n]
    post = eqk.LinearKernel(VARIANCE).condition(rows, y, noise_variance=NOISE)
    assert isinstance(post, eqk.Posterior)
    assert (post.alpha, post.beta) == pytest.approx((1 / VARIANCE, 1 / NOISE))
    cross = VARIANCE * Y @ rows.T
    gain = cross @ np.linalg.inv(VARIANCE * rows @ rows.T + NOISE * np.eye(n))
    assert_allclose(post.predict(Y), gain @ y, atol=1e-9)
    assert_allclose(post.covariance(Y).to_numpy(), VARIANCE * Y @ Y.T - gain @ cross.T, atol=1e-9)


@more_or_fewer_rows_than_columns
def test_marginal_likelihood_and_its_gradient(n):
    kern = eqk.LinearKernel(VARIANCE)
    value, gradient = kern.log_marginal_likelihood(X[:n], TARGET[:n], noise_variance=NOISE)
    expected = dense_likelihood(X[:n], TARGET[:n], VARIANCE, NOISE)
    assert_allclose(value, expected[0], rtol=1e-10)
    assert_allclose(gradient, expected[1], rtol=1e-9)


def test_learning_finds_the_maximum():
    kern, noise = eqk.LinearKernel.learn(X, TARGET)
    best, gradient = dense_likelihood(X, TARGET, kern.variance, noise)
    assert_allclose(gradient * [kern.variance, noise], 0, atol=1e-6)
    grid = np.logspace(-3, 3, 9)
    assert all(dense_likelihood(X, TARGET, v, s)[0] <= best for v in grid for s in grid)


def test_rows_too_many_for_a_gram_matrix():
    rng = np.random.default_rng(0)
    rows, coef = rng.normal(size=(300_000, 5)), rng.normal(size=5)
    y = rows @ coef + rng.normal(scale=0.5, size=300_000)
    kern, noise = eqk.LinearKernel.learn(rows, y)
    assert (kern.variance, noise) == pytest.approx((np.mean(coef**2), 0.25), rel=0.02)
    gradient = kern.log_marginal_likelihood(rows, y, noise_variance=noise)[1]
    assert_allclose(np.multiply(gradient, [kern.variance, noise]), 0, atol=1e-3)
    assert kern.sample_prior(rows, 2, seed=0).shape == (2, 300_000)


def test_prior_samples_are_linear_functions_with_the_prior_covariance():
    n = 40_000
    samples = eqk.LinearKernel(VARIANCE).sample_prior(X, n, seed=0)
    coef = np.linalg.pinv(X) @ samples.T
    assert np.abs(X @ coef - samples.T).max() < 1e-10
    error = np.sqrt(VARIANCE / n)
    assert_allclose(coef.mean(axis=1), 0, atol=5 * error)
    assert_allclose(np.cov(coef), VARIANCE * np.eye(4), atol=5 * np.sqrt(2 * VARIANCE) * error)


def test_a_seed_fixes_the_function_that_is_drawn():
    kern = eqk.LinearKernel()
    sample = kern.sample_prior(X, seed=3)
    assert sample.shape == (1, 37)
    assert_array_equal(kern.sample_prior(X, seed=3), sample)
    assert_allclose(kern.sample_prior(X[:5], seed=3), sample[:, :5], atol=1e-13)
    assert not np.allclose(kern.sample_prior(X, seed=4), sample)


@pytest.mark.parametrize("method", ["condition", "log_marginal_likelihood"])
@pytest.mark.parametrize("noise", [0, -1, np.nan, np.inf])
def test_the_noise_variance_is_positive_and_finite(method, noise):
    with pytest.raises(ValueError, match="noise_variance"):
        getattr(eqk.LinearKernel(), method)(X, TARGET, noise_variance=noise)
