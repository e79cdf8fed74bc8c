"""Several α's from few rows, where the evidence is nearly level."""

import numpy as np
import pytest

import eqk

FORMULA = "y ~ s(a, k=8, alpha={}) + s(b, k=8, alpha={}) + s(c, k=8, alpha={}) + re(g, alpha={})"


def searches_leap():
    rng = np.random.default_rng(1232)
    n = rng.choice([30, 50, 80])
    x, g = rng.normal(size=(n, 3)), rng.integers(0, 8, n)
    eta = (x[:, 0] + np.sin(2 * x[:, 1]) + rng.normal(size=8)[g] / 2) * rng.choice([0.5, 1, 2])
    y = rng.poisson(np.exp(eta / eta.std() + rng.choice([-1, 1, 4])) * rng.gamma(2, 0.5, n))
    return x, g, y, "poisson"


def theta_crawls():
    rng = np.random.default_rng(290)
    n = rng.choice([40, 100, 300])
    x = rng.normal(size=(n, 3))
    eta, g = (x[:, 0] + np.sin(2 * x[:, 1])) * rng.choice([1, 3, 10]), rng.integers(0, 8, n)
    y = rng.poisson(np.exp(eta / eta.std() - 1) * rng.gamma(2, 0.5, n))
    return x, g, y, "negative_binomial"


@pytest.mark.parametrize("drawn", [searches_leap, theta_crawls])
def test_the_fit_ends_at_a_maximum(drawn):
    x, g, y, family = drawn()
    rows = dict(zip("abc", x.T, strict=True), g=g, y=y)
    post = eqk.fit(rows, FORMULA.format(*[None] * 4), family=family)
    alphas, evidence = np.array(post.alpha), post.log_evidence

    def evidence_at(alphas, family):
        return eqk.fit(rows, FORMULA.format(*alphas), family=family).log_evidence

    assert evidence_at(alphas, post.family) == pytest.approx(evidence, abs=1e-6)
    for factor in (0.8, 1.25):
        for moved in alphas * factor ** np.eye(4):
            assert evidence_at(moved, post.family) < evidence + 1e-6
        if family == "negative_binomial":
            other = eqk.family.NegativeBinomial(factor * post.family.theta)
            assert evidence_at(alphas, other) < evidence
