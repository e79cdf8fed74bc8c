"""`explain(leverage=...)` gives what it gives without, and refuses other leverages."""

import numpy as np
import pytest

import eqk

pytestmark = pytest.mark.usefixtures("backend")
_rng = np.random.default_rng(0)
X, WEIGHTS = _rng.normal(size=(400, 4)), _rng.uniform(0.5, 2, 400)
Y = X.sum(axis=1) + _rng.normal(size=400)
X[5, 1] = Y[6] = np.nan
WEIGHTS[7] = 0


def fitted(y=Y, alpha=1.0):
    post = eqk.fit(X, y, weights=WEIGHTS, alpha=alpha, beta=1.0, missing="drop")
    return post, eqk.diagnose(post, X, y, weights=WEIGHTS)


def explain(post, leverage, by="deletion"):
    return eqk.explain(post, X[:3], X, Y, weights=WEIGHTS, k=50, by=by, leverage=leverage)


def test_every_form_gives_the_same_ranking(tmp_path):
    post, checks = fitted()
    mapped = eqk.diagnose(post, X, Y, weights=WEIGHTS, out=tmp_path / "checks")
    others = fitted(Y**2)[1], fitted(np.column_stack([Y**2, Y]))[1]
    expected = explain(post, None)
    for given in (checks, checks.leverage, mapped, mapped.leverage, *others):
        found = explain(post, given)
        np.testing.assert_array_equal(found.index, expected.index)
        np.testing.assert_allclose(found.value, expected.value, rtol=1e-10)
        np.testing.assert_allclose(found.share, expected.share, rtol=1e-10)


def test_other_leverages_are_refused():
    post, checks = fitted()
    h = checks.leverage
    spoilt = [np.where(np.arange(400) == 99, value, h) for value in (np.nan, -0.1, 0.9, 0, 7)]
    for given in (h[::-1], fitted(alpha=2.0)[1], *spoilt):
        with pytest.raises(ValueError, match="where this model gives"):
            explain(post, given)
    with pytest.raises(ValueError, match="leverage has 399 rows"):
        explain(post, h[1:])
    with pytest.raises(ValueError, match="must be one column"):
        explain(post, np.column_stack([h, h]))
    with pytest.raises(ValueError, match="serves only by='deletion'"):
        explain(post, h, by="weight")
