"""`c * moments` and `update(forget=...)` raise old rows' likelihood to a power."""

import numpy as np
import pytest
from dense_model import assert_close, assert_same_fit, regression_rows

import eqk
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")


def discounted_least_squares(X, y, discounts):
    """Return the intercept and coefficients, and the noise variance."""
    design = np.column_stack([np.ones(len(X)), X - X[-1]])
    root = np.sqrt(discounts)
    solution = np.linalg.lstsq(root[:, None] * design, root * y, rcond=None)[0]
    squares = discounts @ (y - design @ solution) ** 2
    return solution[1:], squares / (discounts.sum() - design.shape[1])


@pytest.mark.parametrize("n", [50, 200_000])
def test_twice_the_moments_fit_like_their_sum(n):
    X, y = regression_rows(n, 4, noise=3)
    moments = eqk.accumulate(X, np.column_stack([y, -y[::-1]]), weights=np.linspace(1, 3, n))
    doubled, added = eqk.fit(np.float64(2) * moments), eqk.fit(moments + moments)
    for name in ("coef", "coef_std", "alpha", "beta", "log_evidence", "effective_rows"):
        assert_close(getattr(doubled, name), getattr(added, name), 1e-8)
    assert (doubled.n_rows, added.n_rows) == (n, 2 * n)


def test_forgetting_is_discounted_least_squares_with_the_right_noise():
    X, y = regression_rows(6000, 3, noise=2)
    post = eqk.fit(X[:100], y[:100], alpha=0)
    for start in range(100, 6000, 100):
        post = eqk.update(post, X[start : start + 100], y[start : start + 100], forget=0.9)
    discounts = np.repeat(0.9 ** np.arange(59, -1, -1), 100)
    coef, variance = discounted_least_squares(X, y, discounts)
    assert_close(post.coef, coef)
    assert_close(1 / post.beta, variance)
    assert abs(post.beta**-0.5 - 2) < 0.1  # weights would give 0.8
    assert post.n_rows == 6000
    assert_close(post.effective_rows, discounts.sum())
    assert "effective rows" in post.summary()

    assert_close(eqk.diagnose(post, X, y, weights=discounts).leverage.sum(), 4.0)
    assert_close(post.smoother(X[:3], X, weights=discounts) @ y, post.predict(X[:3]))
    with pytest.raises(ValueError, match="discounts"):
        eqk.diagnose(post, X, y)


def test_forget_is_a_multiple_of_the_old_moments_and_takes_new_levels():
    X, y = regression_rows(400, 2)
    X[:, 1] = np.arange(400) // 80
    basis = Linear([0]) + Categorical(1)
    old, new = (eqk.accumulate(X[s], y[s], basis=basis) for s in (slice(200), slice(200, None)))
    expected = eqk.fit(old * 0.3 + new)
    assert_same_fit(eqk.update(eqk.fit(old), X[200:], y[200:], forget=0.3), expected, 1e-8)
    assert_same_fit(eqk.update(eqk.fit(old), new, forget=0.3), expected, 1e-8)


@pytest.mark.parametrize("steps", [500, pytest.param(10**6, marks=pytest.mark.slow)])
def test_many_updates_of_a_drifting_column_stay_accurate(steps, backend):
    if backend == "numpy":
        steps = max(steps // 10, 150)
    rng = np.random.default_rng(0)
    X = np.column_stack([1e9 + np.arange(steps + 10.0), rng.normal(size=steps + 10)])
    y = 0.01 * X[:, 0] + X[:, 1] + rng.normal(size=steps + 10)
    post = eqk.fit(X[:10], y[:10], alpha=0)
    for row in range(10, steps + 10):
        post = eqk.update(post, X[row : row + 1], y[row : row + 1], forget=0.999)
    discounts = 0.999 ** np.minimum(np.arange(steps + 9, -1, -1), steps)
    coef, variance = discounted_least_squares(X, y - y[-1], discounts)
    assert_close(post.coef, coef, 1e-10)
    assert_close(1 / post.beta, variance, 1e-10)


@pytest.mark.parametrize("bad", [0, -0.5, np.nan, np.inf])
def test_a_discount_must_be_positive(bad):
    post = eqk.fit(*regression_rows(20, 2))
    with pytest.raises(ValueError, match="factor"):
        bad * post.moments
    with pytest.raises(ValueError, match="forget"):
        eqk.update(post, *regression_rows(5, 2), forget=bad)


def test_forget_is_at_most_one_and_must_leave_enough_rows():
    X, y = regression_rows(20, 2)
    post = eqk.fit(X, y, alpha=0)
    with pytest.raises(ValueError, match="at most 1"):
        eqk.update(post, X, y, forget=1.5)
    with pytest.raises(ValueError, match="noise cannot be estimated"):
        eqk.update(post, X[:1], y[:1], forget=0.01)
