"""Additive models against mgcv's REML fits."""

import json
import re

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Categorical, Spline

pd = pytest.importorskip("pandas")


@pytest.fixture(params=["gam_mcycle", "gam_quakes", "gam_chickweight"])
def gam(request, backend, peer_data):
    mgcv = json.loads((peer_data / f"{request.param}.json").read_text())
    table = pd.read_csv(peer_data / f"{request.param}.csv")
    terms = [Spline(name, size=mgcv["k"], knots=knots) for name, knots in mgcv["knots"].items()]
    terms += [Categorical(name) for name in mgcv["random_effects"]]
    return eqk.fit(table, mgcv["response"], basis=sum(terms[1:], terms[0])), table, mgcv


def test_fit_errors_and_leverage(gam):
    post, table, mgcv = gam
    new = pd.DataFrame(mgcv["new"])
    assert_close(post.predict(table), mgcv["fitted"], 1e-6)
    assert_close(post.predict(new), mgcv["new_fit"], 1e-6)
    assert_allclose(post.predictive(table).latent_std, mgcv["se_fit"], rtol=1e-6)
    assert_allclose(post.predictive(new).latent_std, mgcv["new_se_fit"], rtol=1e-6)
    assert_allclose(post.smoother(table, table).diagonal(), mgcv["hat"], rtol=1e-6)


def test_precisions_and_evidence(gam):
    post, _, mgcv = gam
    assert_close(post.dof, mgcv["edf_total"], 1e-6)
    assert_close(post.intercept, mgcv["intercept"], 1e-6)
    assert_close(1 / post.beta, mgcv["scale"], 1e-6)
    assert_allclose(np.ravel(post.alpha) / post.beta, list(mgcv["lambda"].values()), rtol=1e-5)
    assert post.log_evidence == pytest.approx(-mgcv["reml_score"], abs=1e-6)


def test_each_curve_needs_only_its_own_column(gam):
    post, table, mgcv = gam
    for name, curve in mgcv["terms"].items():
        assert_close(post.predict(post.term(name, table[[name]])), curve, 1e-6)


def test_summary_gives_each_terms_alpha_and_dof(gam):
    post, _, mgcv = gam
    lines = post.summary().partition("\nterm ")[2].splitlines()
    for name, dof in mgcv["edf"].items():
        line = next(line for line in lines if name in line)
        numbers = [float(n) for n in re.findall(r"\d+\.?\d*(?:e[-+]\d+)?", line)]
        assert pytest.approx(dof, rel=5e-3) in numbers
        assert pytest.approx(mgcv["lambda"][name] / mgcv["scale"], rel=5e-3) in numbers
