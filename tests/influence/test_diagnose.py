"""Leverage and deletion diagnostics against real refits, R and statsmodels."""

import json

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_allclose, assert_array_equal
from refits import CASES, TARGET, WEIGHTS, N, X, fitted, least_squares, with_ones

import eqk
from eqk.basis import Polynomial

pytestmark = pytest.mark.usefixtures("backend")
DELETION = ["loo_residual", "loo_std", "standardized", "studentized", "cooks_distance"]
COLUMNS = ["leverage", "residual", *DELETION]


def refit_without(model, row):
    """Return the deletion diagnostics of one row, from their definitions."""
    rest, point = model.without(row), model.design[row]
    miss = rest.residual[row]
    # model.coef - rest.coef, which among many rows would cancel to a few digits.
    move = rest.covariance @ point * model.beta * model.weights[row] * model.residual[row]
    std = np.sqrt(1 / (model.beta * model.weights[row]) + point @ rest.covariance @ point)
    spread = np.sqrt(rest.misfit / (np.count_nonzero(rest.weights) - model.n_flat))
    dof = np.trace(model.gain @ model.design)
    return miss, std, miss / std, miss / std / spread, move @ model.precision @ move / dof


def assert_matches_refits(found, model, rows):
    expected = np.array([refit_without(model, row) for row in rows])
    for name, column in zip(DELETION, expected.T, strict=True):
        assert_close(getattr(found, name)[rows], column)


@pytest.mark.parametrize("name", CASES)
def test_every_column_against_refits(name, backend):
    case, post, model = fitted(name, backend)
    found = eqk.diagnose(post, X, TARGET, weights=case.weights)
    assert_close(found.leverage, np.diag(model.design @ model.gain))
    assert_close(found.leverage.sum(), post.dof)
    assert_close(found.residual, model.residual)
    assert_matches_refits(found, model, np.arange(N))
    misses = np.array([model.without(row).residual[row] for row in range(N)])
    assert_close(found.press, model.weights @ misses**2)


def test_many_blocks_on_the_fast_route():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(30_011, 21)) + 3, rng.uniform(0.5, 2, 30_011)
    y = rows.sum(axis=1) + rng.normal(size=30_011)
    post = eqk.fit(rows, y, weights=weights, alpha=0, beta=1)
    assert "route: fast" in post.summary()
    with eqk.config(threads=1):
        serial = eqk.diagnose(post, rows, y, weights=weights)
    with eqk.config(threads=3):
        threaded = eqk.diagnose(post, rows, y, weights=weights)
    model = least_squares(with_ones(rows), y, weights)
    assert_close(serial.leverage, np.einsum("nm,mn->n", model.design, model.gain))
    assert_close(serial.residual, model.residual)
    assert_matches_refits(serial, model, [0, 30_010])
    for name in [*COLUMNS, "press"]:
        assert_array_equal(getattr(threaded, name), getattr(serial, name))


@pytest.mark.parametrize("name", ["lm_stackloss", "lm_weighted_states"])
def test_the_columns_of_r(name, peer_data):
    peer = json.loads((peer_data / f"{name}.json").read_text())
    table = np.genfromtxt(peer_data / f"{name}.csv", delimiter=",", names=True, deletechars="")
    rows, y = np.column_stack([table[c] for c in peer["features"]]), table[peer["response"]]
    weights = table[peer["weights"]] if peer["weights"] else None
    post = eqk.fit(rows, y, weights=weights, alpha=0)
    found = eqk.diagnose(post, rows, y, weights=weights)
    for ours, theirs in [
        (found.leverage, "hatvalues"),
        (y - found.residual, "fitted"),
        (found.loo_residual, "press_residuals"),
        (found.standardized, "rstandard"),
        (found.studentized, "rstudent"),
        (found.cooks_distance, "cooks_distance"),
    ]:
        assert_allclose(ours, peer[theirs], rtol=1e-9)

    dfbeta = np.array(peer["dfbeta"])[:, 1:]
    alone = eqk.leave_group_out(post, rows, y, np.arange(len(y)), weights=weights)
    assert_allclose(post.coef - alone.coef, dfbeta, rtol=1e-7)
    jackknife = eqk.robust_covariance(post, rows, y, weights=weights)
    assert_allclose(jackknife, dfbeta.T @ dfbeta, rtol=1e-9)


def test_the_columns_of_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    peer = sm.OLS(TARGET, with_ones(X)).fit().get_influence()
    found = eqk.diagnose(eqk.fit(X, TARGET, alpha=0), X, TARGET)
    assert_close(found.leverage, peer.hat_matrix_diag)
    assert_close(found.standardized, peer.resid_studentized_internal)
    assert_close(found.studentized, peer.resid_studentized_external)
    assert_close(found.cooks_distance, peer.cooks_distance[0])
    assert_close(found.press, peer.ess_press)


def test_leverages_of_a_line_with_one_heavy_row_sum_to_two():
    weights = np.where(np.arange(N) == 3, 100.0, 1.0)
    post = eqk.fit(X[:, 0], TARGET, weights=weights, alpha=0)
    leverage = eqk.diagnose(post, X[:, 0], TARGET, weights=weights).leverage
    assert_close(leverage.sum(), 2)
    assert leverage.argmax() == 3


def test_a_row_of_weight_zero_is_already_left_out():
    weights = np.where(np.arange(N) % 5 == 0, 0.0, WEIGHTS)
    post = eqk.fit(X, TARGET, weights=weights, alpha=0, beta=1)
    found = eqk.diagnose(post, X, TARGET, weights=weights)
    model = least_squares(with_ones(X), TARGET, weights)
    assert_array_equal(found.leverage[::5], 0)
    assert_array_equal(found.cooks_distance[::5], 0)
    assert_array_equal(found.loo_residual[::5], found.residual[::5])
    assert_close(found.residual, model.residual)
    assert_matches_refits(found, model, np.flatnonzero(weights))


def test_a_row_of_leverage_one_alone_is_undetermined():
    rows = np.column_stack([X, np.arange(N) == 7])
    post = eqk.fit(rows, TARGET, alpha=0)
    with pytest.warns(eqk.EqkWarning, match="leverage"):
        found = eqk.diagnose(post, rows, TARGET)
        columns = {name: getattr(found, name) for name in DELETION}
    assert_close(found.leverage[7], 1)
    for column in columns.values():
        assert_array_equal(np.flatnonzero(~np.isfinite(column)), [7])
        assert np.isnan(column[7])
    rest = least_squares(with_ones(X), TARGET).without(7)
    others = np.delete(np.arange(N), 7)
    assert_close(columns["loo_residual"][others], [rest.without(n).residual[n] for n in others])


def test_a_repeated_column_changes_nothing():
    rows = np.column_stack([X, X[:, 1]])
    with pytest.warns(eqk.EqkWarning):
        post = eqk.fit(rows, TARGET, alpha=0, beta=1)
    model = least_squares(with_ones(X), TARGET)
    assert_matches_refits(eqk.diagnose(post, rows, TARGET), model, np.arange(N))


def test_a_large_offset_changes_nothing():
    rows = np.round(X * 1024) / 1024
    post = eqk.fit(rows + 1e9, TARGET, alpha=0, beta=1)
    model = least_squares(with_ones(rows), TARGET)
    assert_matches_refits(eqk.diagnose(post, rows + 1e9, TARGET), model, np.arange(N))


def test_the_frame_has_every_column(backend):
    pytest.importorskip("pandas")
    found = eqk.diagnose(fitted("ridge", backend)[1], X, TARGET)
    frame = found.to_frame()
    for name in COLUMNS:
        assert_array_equal(frame[name], getattr(found, name))
    with pytest.raises(AttributeError):
        found.leverage = None


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 2.5])
@pytest.mark.parametrize(
    ("basis", "features"), [(None, X), (Polynomial(1, degree=2), X[:, [1]] ** [1, 2])]
)
def test_leverage_without_a_target(basis, features, ridge, intercept):
    design = with_ones(features) if intercept else features
    prior = np.diag([0.0] * intercept + [ridge] * features.shape[1])
    hat = design @ np.linalg.solve(design.T @ design + prior, design.T)
    assert_close(eqk.leverage(X, basis=basis, ridge=ridge, intercept=intercept), np.diag(hat))


def test_leverage_is_that_of_least_squares_by_default():
    assert_close(eqk.leverage(X), (np.linalg.qr(with_ones(X))[0] ** 2).sum(axis=1))
    assert_close(eqk.leverage(X[:4]), np.ones(4))


@pytest.mark.parametrize("ridge", [-1.0, np.nan, None])
def test_a_bad_ridge_is_named(ridge):
    with pytest.raises((ValueError, TypeError), match="ridge"):
        eqk.leverage(X, ridge=ridge)
