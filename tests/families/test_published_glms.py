"""R's glm, mgcv and sandwich, on public data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._forms import choose

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("backend")

GLMS = {
    "gamma_trees": ("Volume ~ log(Girth) + log(Height)", {"family": "gamma"}),
    "poisson_insurance": ("Claims ~ District + Age + offset(log(Holders))", {"family": "poisson"}),
    "probit_menarche": (
        "share ~ Age",
        {"family": eqk.family.Binomial(link="probit"), "weights": "Total"},
    ),
}


def published(folder, name):
    return pd.read_csv(folder / f"{name}.csv"), json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize("name", GLMS)
def test_glm(name, peer_data):
    (table, expected), (formula, options) = published(peer_data, f"glm_{name}"), GLMS[name]
    post = eqk.fit(table, formula, **options)
    model, checks = eqk.infer(post), eqk.diagnose(post, table)
    found = {
        "coef": model.estimate,
        "std": model.std,
        "hc1": eqk.infer(post, table).std,
        "fitted": post.predict(table),
        "hat": checks.leverage,
        "cooks": checks.cooks_distance,
        "deviance": post.deviance,
        "dispersion": 1 / post.beta,
    }
    for key, values in found.items():
        assert_allclose(values, expected[key], rtol=1e-6, err_msg=key)
    assert model.df == (len(table) - 3 if name == "gamma_trees" else np.inf)
    assert_allclose(np.square(checks.deviance_residual).sum(), post.deviance)


@pytest.mark.parametrize(
    ("family", "data", "eliminated"),
    [
        ("binomial", "bacteria", 400),
        ("binomial", "bacteria", 5),
        ("poisson", "quakes", 400),
        ("negative_binomial", "quakes", 400),
    ],
)
def test_gam(family, data, eliminated, peer_data, monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", eliminated)
    table, expected = published(peer_data, f"gam_{family}_{data}")
    formula = expected["eqk"]
    for knots in dict(expected["knots"]).values():
        formula = formula.replace("…", str(knots), 1)
    post = eqk.fit(table, formula, family=family)
    forecast = post.predictive(table)
    found = {
        "link": forecast.link,
        "se_link": forecast.latent_std,
        "fitted": post.predict(table),
        "hat": eqk.diagnose(post, table).leverage,
        "edf": post.dof,
        "log_evidence": post.log_evidence,
        "deviance": post.deviance,
    }
    for key, values in found.items():
        assert_allclose(values, expected[key], rtol=1e-6, atol=1e-6, err_msg=key)
    assert_allclose(post.intercept, expected["coef"]["(Intercept)"], rtol=1e-6)
    if expected["theta"]:
        assert_allclose(post.family.theta, expected["theta"], rtol=1e-6)
