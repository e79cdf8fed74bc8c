"""Learning α where the features separate yes from no, or nearly do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

import eqk


def rows(n, width, slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, width))
    return X, slope * X[:, 0] + rng.logistic(size=n) > 0.5


def at_mode(X, y, alpha):
    """Return the mode, the inverse of the Hessian, and Laplace's log evidence."""
    Z, prior = np.column_stack([np.ones(len(X)), X]), np.diag([0, *[alpha] * X.shape[1]])
    w = np.zeros(len(prior))
    for _ in range(30):
        S = np.linalg.inv((Z.T * expit(Z @ w) * expit(-Z @ w)) @ Z + prior)
        w += S @ (Z.T @ (y - expit(Z @ w)) - prior @ w)
    volume = np.linalg.slogdet(S)[1] + X.shape[1] * np.log(alpha)
    return w, S, log_expit(np.where(y, 1, -1) * (Z @ w)).sum() + (volume - w @ prior @ w) / 2


@pytest.mark.parametrize(("n", "width", "slope"), [(100, 2, 10), (100, 5, 10), (100, 30, 10)])
def test_alpha_reaches_the_maximum_of_the_evidence(n, width, slope):
    X, y = rows(n, width, slope)
    post = eqk.fit(X, y, family="binomial")
    near = np.log(post.alpha) + np.array([-0.5, 0.5])
    best = minimize_scalar(lambda x: -at_mode(X, y, np.exp(x))[2], bracket=tuple(near))
    assert_allclose(post.alpha, np.exp(best.x), rtol=1e-5)
    assert_allclose(post.coef, at_mode(X, y, post.alpha)[0][1:], atol=1e-6)


def test_a_wide_gap_gets_the_alpha_of_the_working_model():
    X, _ = rows(40, 2, 0)
    X[:, 0] += 3 * np.sign(X[:, 0])
    with pytest.warns(eqk.EvidenceWarning, match="separate the targets.*Give alpha"):
        post = eqk.fit(X, y := X[:, 0] > 0, family="binomial")
    w, S, evidence = at_mode(X, y, post.alpha)
    assert at_mode(X, y, post.alpha / 100)[2] > evidence
    assert_allclose(post.coef, w[1:], atol=1e-6)
    assert_allclose(post.alpha * (w[1:] @ w[1:] + np.trace(S[1:, 1:])), 2, rtol=1e-5)
