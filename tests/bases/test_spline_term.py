"""The cubic P-spline: its features, its constraint, and its behaviour beyond the data."""

import numpy as np
import pytest
from dense_model import (
    DenseModel,
    assert_close,
    assert_matches_dense,
    even_knots,
    spline_features,
    spline_term,
)

import eqk
from eqk.basis import Spline

pytestmark = pytest.mark.usefixtures("backend")

X = np.linspace(0, 1, 120)
Y = np.sin(5 * X) + 0.1 * np.random.default_rng(0).standard_normal(120)

KNOTS = {
    "smallest": even_knots(4),
    "even": even_knots(23),
    "far from zero": even_knots(9, 1.7e9, 1.7e9 + 96),
    "uneven": np.cumsum(np.random.default_rng(0).exponential(size=15)),
    "nearly even": even_knots(12) + 1e-7 * np.sin(np.arange(16)),
}


@pytest.mark.parametrize("name", KNOTS)
def test_features_are_b_splines_on_between_and_beyond_the_knots(name):
    knots = KNOTS[name]
    beside = [np.nextafter(knots, side) for side in (-np.inf, np.inf)]
    x = np.concatenate([knots, *beside, np.linspace(knots[0] - 1, knots[-1] + 1, 333)])
    found = Spline(size=len(knots) - 4, knots=knots).settle(x)(x)
    assert_close(found, spline_features(x, knots), 1e-13)


def test_default_knots_span_the_training_rows():
    found = Spline(size=11).settle(X)(X)
    assert found.shape == (120, 11)
    assert_close(found.sum(axis=1), np.ones(120), 1e-14)
    assert found.min() > -1e-15
    assert found.max(axis=0).min() > 0.1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 3.0, 1e6])
def test_posterior_with_and_without_the_constraint(intercept, alpha):
    knots, options = even_knots(10), {"beta": 50.0, "weights": 0.2 + X, "intercept": intercept}
    post = eqk.fit(X, Y, basis=Spline(size=10, knots=knots), alpha=alpha, **options)
    dense = DenseModel([spline_term(alpha, 0, knots)], X[:, None], Y, **options)
    assert_matches_dense(post, dense, np.linspace(-1, 2, 31)[:, None])
    assert_close(post.smoother(X, X, weights=0.2 + X).row_sums(), np.ones(120))


def test_the_curve_has_a_weighted_sum_of_zero():
    weights = np.exp(3 * X)
    post = eqk.fit(X, Y, basis=Spline(), weights=weights)
    assert abs(np.average(post.predict(post.term(0, X)), weights=weights)) < 1e-12
    assert_close(post.intercept, np.average(Y, weights=weights))


@pytest.mark.parametrize(("edge", "outward"), [(1, 1), (0, -1)])
def test_extrapolation_is_continuous_and_linear_with_growing_variance(edge, outward):
    post = eqk.fit(X, Y, basis=Spline())
    distances = np.array([0, 1e-9, 0.001, 1, 4])
    result = post.predictive(edge + outward * distances)
    inner_slope = (result.mean[0] - post.predict([edge - outward * 1e-7])[0]) / 1e-7
    slope = (result.mean[-1] - result.mean[0]) / 4
    assert_close(result.mean, result.mean[0] + slope * distances)
    assert_close(slope, inner_slope, 1e-5)
    assert (np.diff(result.latent_std) > 0).all()


def test_the_penalty_bridges_a_gap_in_the_data():
    kept, knots = (X < 0.25) | (X > 0.75), even_knots(30)
    post = eqk.fit(X[kept], Y[kept], basis=Spline(size=30, knots=knots))
    dense = DenseModel([spline_term(post.alpha, 0, knots)], X[kept, None], Y[kept], beta=post.beta)
    assert_matches_dense(post, dense, X[:, None])


def test_the_equivalent_kernel_is_local_and_has_negative_lobes():
    row = np.asarray(eqk.fit(X, Y, basis=Spline()).smoother(X[[60]], X))[0]
    assert abs(row.argmax() - 60) <= 1
    assert row.min() < 0
    assert np.abs(row[np.abs(X - 0.5) > 0.4]).max() < 0.1 * row.max()


def test_a_constant_column_is_named():
    with pytest.raises(ValueError, match=r"column 1\b"):
        eqk.fit(np.column_stack([X, np.full(120, 2.5)]), Y, basis=Spline(0) + Spline(1))
