"""Comparing a model with the one that comes back from a file."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import eqk
from eqk.basis import (
    Categorical,
)


def outputs(post, Xq):
    """Return what a user can read from a posterior, as numbers."""
    names = "coef coef_std intercept intercept_std alpha beta dof log_evidence n_rows"
    predictive = post.predictive(Xq, weights=np.ones(len(post.predict(Xq))))
    return {
        **{name: getattr(post, name) for name in names.split()},
        **{name: getattr(predictive, name) for name in ("mean", "std", "latent_std")},
        "predict": post.predict(Xq),
    }


def assert_identical(post, other, Xq):
    theirs = outputs(other, Xq)
    for name, value in outputs(post, Xq).items():
        assert_array_equal(value, theirs[name], err_msg=name, strict=True)
    assert_array_equal(post.coef_covariance, other.coef_covariance)
    assert_array_equal(post.sample(Xq, 2, seed=0), other.sample(Xq, 2, seed=0))
    assert post.summary() == other.summary()
    assert post.feature_names == other.feature_names
    assert post.basis == other.basis


def assert_near(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=tolerance, atol=tolerance, err_msg=name)


def reloaded(post, path, functions=()):
    eqk.save(post, path)
    return eqk.load(path, functions=functions)


def fit_levels(*levels):
    X = np.fromiter(levels, dtype=object)
    return eqk.fit(X, np.arange(len(X)), basis=Categorical(0), alpha=1, beta=1)
