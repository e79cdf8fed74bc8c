"""R², against the residuals of the rows themselves."""

import numpy as np
import pytest

import eqk

pytestmark = pytest.mark.usefixtures("backend")


def unexplained(post, X, y, weights):
    centred = y - np.average(y, axis=0, weights=weights)
    return (weights @ (y - post.predict(X)) ** 2) / (weights @ centred**2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 50, None])
def test_r2_of_weighted_targets(alpha, intercept, tmp_path):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(3, 1, (200, 3)), rng.uniform(0, 2, 200)
    Y = 20 + X @ rng.normal(size=(3, 2)) + rng.normal(size=(200, 2))
    post = eqk.fit(X, Y, weights=weights, alpha=alpha, intercept=intercept)
    np.testing.assert_allclose(1 - post.r2, unexplained(post, X, Y, weights), rtol=1e-11)
    assert post.target(1).r2 == pytest.approx(post.r2[1], rel=1e-13)
    eqk.save(post, tmp_path / "model")
    np.testing.assert_array_equal(eqk.load(tmp_path / "model").r2, post.r2)


def test_r2_near_one_with_coefficients_that_cancel():
    rng = np.random.default_rng(1)
    a, b, noise = rng.normal(size=(3, 500))
    X, y = np.column_stack([a, a + 1e-7 * b]), b + 1e-6 * noise
    post = eqk.fit(X, y, alpha=0)
    # Doubles near 1 are 1e-16 apart, and 1 − R² is 1e-12.
    assert 1 - post.r2 == pytest.approx(unexplained(post, X, y, np.ones(500)), rel=1e-3, abs=0)


@pytest.mark.parametrize("intercept", [True, False])
def test_r2_of_a_constant_target_is_nan(intercept):
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(50, 2)), rng.uniform(size=50)
    post = eqk.fit(X, np.full(50, 0.1), weights=weights, alpha=1, beta=1, intercept=intercept)
    assert np.isnan(post.r2)
