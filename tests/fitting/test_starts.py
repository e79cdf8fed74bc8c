"""`update` starts its search where the last one ended, and must end where a fresh fit does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._evidence.deviance import Evidence
from eqk._forms import choose
from eqk.basis import Categorical, Spline


def rows(rng, n, sizes, tie=0.0):
    """Two curves and a category, each of its own size. The curves' columns may be tied."""
    a, b, g = rng.random(n), rng.random(n), rng.integers(30, size=n)
    b = tie * a + (1 - tie) * b
    parts = np.array([np.sin(9 * a), np.cos(7 * b), np.sin(g * g)])
    return np.column_stack([a, b, g]), np.dot(sizes, parts) + rng.normal(size=n)


def basis(floor=True):
    whole = Spline(0, size=8) + Spline(1, size=8) + Categorical(2, floor=floor)
    return whole.settle(np.array([[0.0, 0, 0], [1, 1, 1]]))


@pytest.mark.parametrize("eliminated", [5, 400], ids=["levels", "dense"])
@pytest.mark.parametrize("seed", range(12))
def test_a_start_does_not_change_the_result(seed, eliminated, monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", eliminated)
    rng = np.random.default_rng(seed)
    before, after = rng.choice([0, 0.3, 3], (2, 3))  # terms come and go
    tie = rng.choice([0, 0.98])
    old = eqk.fit(*rows(rng, 200, before, tie), basis=basis(floor=seed % 2 == 0))
    X, y = rows(rng, 400, after, tie)
    post = eqk.update(old, X, y)
    fresh = eqk.fit(post.moments)
    assert_allclose(post.predict(X), fresh.predict(X), atol=1e-7)
    assert_allclose([post.beta, post.dof], [fresh.beta, fresh.dof], rtol=1e-7)
    assert_allclose(np.log(post.alpha), np.log(fresh.alpha), atol=1e-4)


def test_a_start_saves_factorisations(monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", 5)
    rng, calls, at = np.random.default_rng(0), [], Evidence.at
    old = eqk.fit(*rows(rng, 2000, [1, 1, 1]), basis=basis())
    monkeypatch.setattr(Evidence, "at", lambda self, x: calls.append(x) or at(self, x))
    post = eqk.update(old, *rows(rng, 20, [1, 1, 1]))
    warm = len(calls)
    eqk.fit(post.moments)
    assert warm < len(calls) - warm
