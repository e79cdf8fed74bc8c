"""Fits without noise, and priors so weak that rounding matters, in every form."""

import contextlib
from unittest import mock

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._forms import choose
from eqk._posterior.posterior import model_of
from eqk.basis import Categorical, Linear

LEVELS = Linear([0], alpha=0) + Categorical(1)


def form_of(post):
    return model_of(post).solution.covariance.form


@contextlib.contextmanager
def in_form(form):
    eliminated, wide = (1 if form == own else 10**9 for own in ("levels", "dual"))
    with mock.patch.multiple(choose, LEAST_ELIMINATED=eliminated, LEAST_WIDE=wide):
        yield


def wide(n, m, repeated=0, noise=0.0, seed=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 200, m))
    y = X @ rng.normal(size=m) / m**0.5 + noise * rng.normal(size=n + 200)
    X[:repeated], y[:repeated] = X[repeated : 2 * repeated], y[repeated : 2 * repeated]
    return X[:n], y[:n], X[n:], y[n:]


def grouped(noise, n=120):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=n), np.arange(n) % 4])
    return X, 2 * X[:, 0] + 3 * X[:, 1] + noise * rng.normal(size=n)


def least_norm(X, y, Xq):
    centre = X.mean(axis=0)
    return y.mean() + (Xq - centre) @ np.linalg.lstsq(X - centre, y - y.mean(), rcond=1e-10)[0]


def assert_sound_smoother(post, X, y, Xq, weights=None):
    rows = np.asarray(post.smoother(Xq, X, weights=weights))
    assert_allclose(rows.sum(axis=1), 1, atol=1e-6, rtol=0)
    assert_allclose(rows @ y, post.predict(Xq), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("shape", "summed", "form"),
    [
        ((60, 300, 3, 0.5), False, "dense"),
        ((60, 450, 3, 0.5), False, "dual"),
        ((100, 450), True, "dense"),
        ((100, 450), False, "dual"),
        ((120, 100, 60, 0.5), False, "dense"),
    ],
    ids=str,
)
def test_an_interpolant_keeps_six_digits(shape, summed, form):
    X, y, Xq, _ = wide(*shape)
    with pytest.warns(eqk.EvidenceWarning, match="without noise"):
        post = eqk.fit(eqk.accumulate(X, y)) if summed else eqk.fit(X, y)
    assert form_of(post) == form
    assert_sound_smoother(post, X, y, Xq)
    assert_allclose(post.predict(Xq), least_norm(X, y, Xq), atol=1e-5)
    left_out = [least_norm(np.delete(X, n, 0), np.delete(y, n), X[n]) for n in (0, 30, 59)]
    found = eqk.diagnose(post, X, y).loo_residual[[0, 30, 59]]
    assert_allclose(found, y[[0, 30, 59]] - left_out, atol=1e-5)


@pytest.mark.parametrize("given", [{}, {"alpha": 3}], ids=str)
@pytest.mark.parametrize("form", ["dense", "levels", "dual"])
def test_every_form_stops_beta_alike(form, given, backend):
    X, y, Xq, _ = wide(12, 40, 2)
    X[:, 0], Xq[:, 0] = [0, 1] * 6, 1
    weights, basis = np.linspace(0.5, 2, 12), Categorical(0, alpha=0) + Linear(list(range(1, 40)))
    with pytest.warns(eqk.EvidenceWarning, match="rows to spare"):
        with in_form(form):
            post = eqk.fit(X, y, weights=weights, basis=basis, **given)
        dense = eqk.fit(X, y, weights=weights, basis=basis, **given)
    assert form_of(post) == form
    assert_sound_smoother(post, X, y, Xq, weights)
    assert_allclose(post.beta, dense.beta, rtol=0.2)
    # Ten distinct rows, less two flat coefficients, tell the variance of the others.
    assert_allclose(post.alpha[1], given.get("alpha", 8 / np.sum(post.coef[2:] ** 2)), rtol=1e-4)


@pytest.mark.parametrize("summed", [True, False])
def test_an_interpolant_has_intervals_only_away_from_its_rows(summed, tmp_path):
    X, y, Xq, yq = wide(100, 450, noise=0.1)
    with pytest.warns(eqk.EvidenceWarning, match="NaN at and near"):
        eqk.save(eqk.fit(eqk.accumulate(X, y)) if summed else eqk.fit(X, y), tmp_path / "m.eqk")
    post = eqk.load(tmp_path / "m.eqk")
    low, high = post.predictive(Xq).interval(0.95)
    assert 0.88 < np.mean((low < yq) & (yq < high)) < 0.99
    near = post.predictive(X + 0.01 * Xq[:100])
    assert np.isnan([near.std, near.latent_std]).all()
    assert_allclose(near.mean, y, atol=0.05)
    with pytest.warns(eqk.RankWarning, match="more rows than the fit has degrees of freedom"):
        assert np.isnan(eqk.infer(post, of=Xq[:1]).std)
    for call in (
        lambda: eqk.infer(post, X, y, of=Xq[:1], errors="HC2"),
        lambda: eqk.infer(post, X, y, of=Xq[:1], groups=np.arange(100) // 2),
        lambda: eqk.robust_covariance(post, X, y, kind="sandwich"),
    ):
        with pytest.raises(ValueError, match="more rows than the fit has degrees of freedom"):
            call()


@pytest.mark.parametrize("noise", [0, 1e-11])
@pytest.mark.parametrize("form", ["dense", "levels"])
def test_noiseless_levels_have_intervals_of_no_width(form, noise, backend):
    X, y = grouped(noise)
    with in_form(form), pytest.warns(eqk.EvidenceWarning, match="rows to spare") as shown:
        post = eqk.fit(X, y, basis=LEVELS)
    assert len(shown) == 1
    assert form_of(post) == form
    assert_allclose(post.predict(X), y, atol=1e-9)
    assert post.predictive(X).std.max() < 1e-6
    assert_sound_smoother(post, X, y, X[:8] + np.array([1, 0]))
    Z = np.column_stack([X[:, 0], np.eye(4)[np.arange(120) % 4]])
    assert_allclose(eqk.diagnose(post, X, y).leverage, (Z @ np.linalg.pinv(Z)).diagonal())
    # A new level varies as the four do, and their mean is uncertain.
    variance = np.var([0, 3, 6, 9], ddof=1) * (1 + 1 / 4)
    assert_allclose(post.predictive([[0, 9]]).std ** 2, variance, rtol=1e-4)


@pytest.mark.parametrize("form", ["dense", "levels"])
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("given", [None, 2.0])
def test_noiseless_crossed_levels_have_the_variances_of_their_effects(form, seed, given):
    rng, i = np.random.default_rng(seed), np.arange(120)
    x, g, h = rng.normal(size=120), i % 4, i // 4 % 5
    of_g, of_h = 3 * rng.normal(size=4), rng.normal(size=5)
    X = np.column_stack([x, g, h])
    basis = Linear(0, alpha=0) + Categorical(1) + Categorical(2, alpha=given)
    with in_form(form), pytest.warns(eqk.EvidenceWarning, match="rows to spare"):
        post = eqk.fit(X, 2 * x + of_g[g] + of_h[h], basis=basis)
    expected = [1 / of_g.var(ddof=1), given or 1 / of_h.var(ddof=1)]
    assert_allclose(post.alpha[1:], expected, rtol=1e-4)


@pytest.mark.parametrize("form", ["dense", "levels"])
@pytest.mark.parametrize("seed", range(5))
def test_noiseless_levels_keep_their_variance_as_rows_fade(form, seed):
    rng, i = np.random.default_rng(seed), np.arange(240)
    X, effects = np.column_stack([rng.normal(size=240), i % 8]), 3 * rng.normal(size=8)
    y = 2 * X[:, 0] + effects[i % 8]
    with in_form(form), pytest.warns(eqk.EvidenceWarning, match="rows to spare"):
        post = eqk.update(eqk.fit(X[:120], y[:120], basis=LEVELS), X[120:], y[120:], forget=0.5)
    # Every level has faded alike, so the weights of both sums cancel.
    assert_allclose(post.alpha[1], 1 / effects.var(ddof=1), rtol=1e-4)


@pytest.mark.parametrize("given", [{}, {"alpha": 2}, {"intercept": False}], ids=str)
@pytest.mark.parametrize("value", [0, 3.1])
@pytest.mark.parametrize("form", ["dense", "levels"])
def test_a_constant_target_is_not_refused(form, value, given):
    X, basis = grouped(0)[0], LEVELS + Linear([0]) * Categorical(1)
    with in_form(form), pytest.warns(eqk.EvidenceWarning, match="rows to spare"):
        found = eqk.fit(X, np.full(120, value), basis=basis, **given).predictive(X)
    assert_allclose(found.mean, value, atol=1e-9)
    assert found.std.max() < 1e-6


@pytest.mark.parametrize("form", ["dense", "levels"])
def test_a_little_noise_is_estimated_and_spoilt_weights_are_refused(form):
    X, y = grouped(1e-7)
    with in_form(form):
        post = eqk.fit(X, y, basis=LEVELS)
    assert_allclose(post.beta**-0.5, 1e-7, rtol=0.15)
    assert_sound_smoother(post, X, y, X[:8])
    queries = [[0, 1], [0, 9]]
    with pytest.raises(ValueError, match="weights for row 1 of Xq"):
        np.asarray(post.smoother(queries, X))
    with pytest.raises(ValueError, match="weights for row 1 of Xq"):
        eqk.explain(post, queries, X)


@pytest.mark.parametrize("width", [300, 2100])
def test_a_given_prior_that_spoils_the_weights_still_predicts(width):
    X, y, Xq, _ = wide(20, width)
    post = eqk.fit(X, y, alpha=1e-10, beta=1)
    assert_allclose(post.predict(Xq), least_norm(X, y, Xq), atol=1e-9)
    with pytest.raises(ValueError, match="under five digits"):
        post.smoother(Xq, X) @ y


def exact_hc3(Z, y, alpha):
    with mpmath.workdps(60):
        Z, y = mpmath.matrix(Z.tolist()), mpmath.matrix(y.tolist())
        prior = mpmath.diag([0, 0, *[alpha] * (Z.cols - 2)])
        inverse = (Z.T * Z + prior) ** -1
        weights = inverse * Z.T
        residuals = y - Z * (weights * y)
        left_out = [residuals[n] / (1 - (Z[n, :] * weights[:, n])[0]) for n in range(Z.rows)]
        moves = weights * mpmath.diag(left_out)
        covariance = moves * moves.T + inverse * prior * inverse
        return np.array(covariance.tolist(), float).diagonal() ** 0.5


@pytest.mark.parametrize("form", ["dense", "levels"])
@pytest.mark.parametrize("alpha", [1e-3, 1e-8, 1e-14])
def test_robust_errors_of_random_effects_keep_five_digits(alpha, form):
    X, y = grouped(1, n=24)
    with in_form(form):
        post = eqk.fit(X, y, basis=LEVELS, alpha=alpha, beta=1)
    Z = np.column_stack([np.ones(24), X[:, 0], np.eye(4)[np.arange(24) % 4]])
    expected = exact_hc3(Z, y, alpha)[1:]
    for call in (
        lambda: eqk.robust_covariance(post, X, y).diagonal() ** 0.5,
        lambda: eqk.infer(post, X, y, of=post.feature_names, errors="HC3").std,
    ):
        assert_allclose(call(), expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The prior has shrunk")
def test_robust_errors_that_rounding_spoils_are_nan():
    X, y = grouped(1, n=24)
    Z = np.column_stack([X[:, 0], np.eye(4)[np.arange(24) % 4]])
    post = eqk.fit(Z, y, alpha=1e-14, beta=1)
    with pytest.warns(eqk.AccuracyWarning, match="five digits"):
        stds = eqk.robust_covariance(post, Z, y).diagonal() ** 0.5
    assert np.isnan(stds).tolist() == [False, True, True, True, True]


def test_a_fit_is_right_to_its_stated_digits_or_refused():
    X, y = grouped(1)
    with pytest.warns(eqk.AccuracyWarning, match="about 3 correct digits"):
        post = eqk.fit(X, y, basis=LEVELS, alpha=1e-22, beta=1)
    Z = np.column_stack([X[:, 0], np.eye(4)[np.arange(120) % 4]])
    slope, *effects = np.linalg.lstsq(Z, y, rcond=None)[0]
    assert_allclose(post.coef, [slope, *(effects - np.mean(effects))], rtol=1e-3)
    with pytest.raises(ValueError, match="correct digits"):
        eqk.fit(X, y, basis=LEVELS, alpha=1e-27, beta=1)
