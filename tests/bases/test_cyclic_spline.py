"""Splines with a period."""

import json

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Spline


def hours(n=600):
    rng = np.random.default_rng(0)
    x = rng.uniform(-48, 48, (n, 1))
    return x, 3 + np.sin(2 * np.pi * x[:, 0] / 24) + rng.normal(0, 0.2, n)


def test_matches_mgcv(backend, peer_data):
    mgcv = json.loads((peer_data / "cyclic.json").read_text())
    y, month = np.loadtxt(peer_data / "cyclic.csv", delimiter=",", skiprows=1, unpack=True)
    x = month[:, None]
    post = eqk.fit(x, y, basis=Spline(size=8, period=12))
    assert_allclose(post.predict(x), mgcv["fitted"], rtol=1e-6)
    assert_allclose(post.predictive(x).latent_std, mgcv["se_fit"], rtol=1e-6)
    assert_allclose(post.smoother(x, x).diagonal(), mgcv["hat"], rtol=1e-6)
    assert_allclose([post.dof, 1 / post.beta], [mgcv["edf_total"], mgcv["scale"]], rtol=1e-6)


@pytest.mark.parametrize("size", [4, 9])
def test_the_constant_is_flat_without_an_intercept(backend, size):
    x, y = hours()
    basis = Spline(size=size, period=24)
    post = eqk.fit(x, y, basis=basis, alpha=5, beta=2, intercept=False)
    eye, features = np.eye(size), basis(x)
    differences = np.roll(eye, 1, axis=0) - 2 * eye + np.roll(eye, -1, axis=0)
    precision = 5 * differences.T @ differences + 2 * features.T @ features
    assert_close(post.coef, np.linalg.solve(precision, 2 * features.T @ y), 1e-9)
    beside = eqk.fit(x, y, basis=basis, alpha=5, beta=2)
    assert_close(post.predict(x), beside.predict(x), 1e-9)
    assert post.dof == pytest.approx(beside.dof)


def test_takes_one_pass_and_is_saved_and_updated(backend, tmp_path):
    x, y = hours()
    basis = Spline(period=24)
    eqk.save(eqk.fit(iter([(x[:300], y[:300])]), basis=basis), tmp_path / "model.eqk")
    post = eqk.update(eqk.load(tmp_path / "model.eqk"), x[300:], y[300:])
    assert_close(post.predict(x + 240), eqk.fit(x, y, basis=basis).predict(x), 1e-6)
    assert repr(post.basis) == "Spline(0, size=20, period=24)"
    assert post.basis != Spline(period=12)


@pytest.mark.parametrize("knots", [np.arange(12.0), "quantile"])
def test_a_period_takes_no_knots(knots):
    with pytest.raises(ValueError, match="period or knots"):
        Spline(period=24, knots=knots)
