"""Results of scikit-learn, R's lm, NIST's certified sets and Bishop's curve-fitting example."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Constant, Polynomial

pytestmark = pytest.mark.usefixtures("backend")

NIST_DIGITS = {
    "Norris": 12,
    "NoInt1": 14,
    "Longley": 10,
    "Filip": 6.5,
    "Wampler1": 9,
    "Wampler2": 12,
    "Wampler3": 9,
}


def read_numbers(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def test_bayesian_ridge(peer_data):
    expected = json.loads((peer_data / "bayesian_ridge_diabetes.json").read_text())
    rows = read_numbers(peer_data / expected["data"])
    post = eqk.fit(rows[:, :-1], rows[:, -1], intercept=False)
    assert_close(post.alpha, expected["lambda_"], 1e-6)
    assert_close(post.beta, expected["alpha_"], 1e-6)
    assert post.log_evidence == pytest.approx(expected["log_marginal_likelihood"], abs=1e-6)
    assert_close(post.coef, expected["coef_"], 1e-6)
    assert_close(post.coef_covariance, expected["sigma_"], 1e-6)
    assert_close(post.predict(rows[:, :-1]), expected["predictive_mean"], 1e-6)
    assert_close(post.predictive(rows[:, :-1]).std, expected["predictive_std"], 1e-6)


@pytest.mark.parametrize("name", ["lm_stackloss", "lm_weighted_states"])
def test_r_linear_model(peer_data, name):
    lm = json.loads((peer_data / f"{name}.json").read_text())
    table = np.genfromtxt(peer_data / f"{name}.csv", delimiter=",", names=True, deletechars="")
    X = np.column_stack([table[column] for column in lm["features"]])
    weights = table[lm["weights"]] if lm["weights"] else None
    post = eqk.fit(X, table[lm["response"]], weights=weights, alpha=0)
    found = {
        "coef": [post.intercept, *post.coef],
        "coef_se": [post.intercept_std, *post.coef_std],
        "sigma": post.beta**-0.5,
        "df_residual": post.n_rows - post.dof,
        "fitted": post.predict(X),
        "se_fit": post.predictive(X).latent_std,
        "hatvalues": post.smoother(X, X, weights=weights).diagonal(),
        "new_fit": post.predict(lm["new_X"]),
        "new_se_fit": post.predictive(lm["new_X"]).latent_std,
    }
    for key, value in found.items():
        assert_allclose(value, lm[key], rtol=1e-10, err_msg=key)


@pytest.mark.parametrize("powers", ["columns", "basis"])
@pytest.mark.parametrize("name", NIST_DIGITS)
def test_nist_certified_values(reference_data, name, powers):
    certified = json.loads((reference_data / "nist" / f"{name}.json").read_text())
    rows = read_numbers(reference_data / "nist" / f"{name}.csv")
    y, X, basis, degree = rows[:, 0], rows[:, 1:], None, certified["degree"]
    if degree and powers == "basis":
        basis = Polynomial(degree=degree)
    elif degree:
        X = X ** np.arange(1, degree + 1)
    noise, tolerance = float(certified["residual_sd"]), 10.0 ** -NIST_DIGITS[name]

    with nullcontext() if noise else pytest.warns(eqk.EqkWarning, match="noise"):
        post = eqk.fit(X, y, basis=basis, alpha=0, intercept=certified["intercept"])

    first = 0 if certified["intercept"] else 1
    coef = [post.intercept, *post.coef][first:]
    spreads = np.array([post.intercept_std, *post.coef_std, post.beta**-0.5][first:])
    assert_allclose(coef, np.array(certified["coef"], float), rtol=tolerance)
    if noise:
        assert_allclose(spreads, np.array([*certified["coef_sd"], noise], float), rtol=tolerance)
    else:
        assert (spreads < tolerance * np.abs(y).max()).all()


@pytest.fixture
def prml(reference_data):
    x, t = read_numbers(reference_data / "prml" / "curvefitting.csv").T
    return x, t, json.loads((reference_data / "prml" / "expected.json").read_text())


def fit_polynomial(x, t, degree, alpha, beta):
    basis = Constant() + Polynomial(degree=degree)
    return eqk.fit(x, t, basis=basis, alpha=alpha, beta=beta, intercept=False)


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_prml_least_squares_table(prml, degree):
    x, t, expected = prml
    post = fit_polynomial(x, t, degree, alpha=0, beta=1)
    assert_allclose(post.coef, expected["table_1_1"][f"M{degree}"]["exact"], rtol=1e-7)


def test_prml_posterior_and_equivalent_kernel(prml):
    x, t, expected = prml
    book = expected["posterior"]
    post = fit_polynomial(x, t, book["degree"], book["alpha"], book["beta"])
    assert_close(post.coef, book["m_N"])
    assert_close(post.predict(book["x_new"]), book["mean"])
    assert_close(post.predictive(book["x_new"]).std ** 2, book["predictive_var"])
    assert_close(post.kernel(book["x_new"], x), book["equivalent_kernel"])


def test_prml_evidence_by_degree(prml):
    x, t, expected = prml
    book = expected["posterior"]
    found = [fit_polynomial(x, t, d, book["alpha"], book["beta"]).log_evidence for d in range(10)]
    assert_close(found, book["log_evidence_degree_0_to_9"])
