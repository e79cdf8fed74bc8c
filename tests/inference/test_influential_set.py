"""`influential_set` against greedy deletion by refits."""

import numpy as np
import pytest

import eqk
from eqk._influence import candidates, influential
from eqk.basis import Categorical, Linear


def regression(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, size=(n, 3))
    return X, 1 + X @ [0.3, -1, 2] + rng.standard_t(4, size=n), rng.uniform(0.2, 3, size=n)


def refit(Z, y, w, q, penalty=0.0):
    """Return the estimate, or NaN if the rows leave a direction undetermined."""
    A = Z.T @ (w[:, None] * Z) + penalty * np.eye(len(q))
    return q @ np.linalg.solve(A, Z.T @ (w * y)) if np.linalg.cond(A) < 1e10 else np.nan


def by_refits(Z, y, w, q, crosses, most, penalty=0.0, prefer=()):
    """Return the rows and estimates. Of rows that tie to rounding, the one in `prefer` is taken."""
    w, index, path = w.copy(), [], []
    now = refit(Z, y, w, q, penalty)
    direction = np.sign(crosses - now)
    while len(index) < most and direction * (crosses - now) > 0:
        left = np.flatnonzero(w)
        without = [refit(Z, y, w * (np.arange(len(w)) != i), q, penalty) for i in left]
        best = np.nanargmax(direction * np.array(without))
        tied = np.flatnonzero(np.abs(np.array(without) - without[best]) < 1e-13)
        best = next((i for row in prefer for i in tied if left[i] == row), best)
        if direction * (without[best] - now) < 1e-12:
            break
        now, w[left[best]] = without[best], 0
        index.append(left[best])
        path.append(now)
    return index, path


def assert_greedy(found, index, path):
    np.testing.assert_array_equal(found.index, index)
    np.testing.assert_allclose(found.path, path, rtol=0, atol=1e-10)


@pytest.fixture(params=[2, 24, 4096])
def pool(request, monkeypatch):
    monkeypatch.setattr(candidates, "POOL_ROWS", request.param)
    monkeypatch.setattr(candidates, "POOL_GROWTH", 1)


@pytest.fixture
def passes(monkeypatch):
    calls = []

    def counted(*arguments):
        calls.append(1)
        return candidates.find_candidates(*arguments)

    monkeypatch.setattr(influential, "find_candidates", counted)
    return calls


@pytest.mark.parametrize("crosses", [0.0, 0.6])
def test_a_coefficient_with_weights_and_dropped_rows(backend, pool, crosses):
    X, y, w = regression(120)
    Z, counted = np.column_stack([np.ones(120), X]), w.copy()
    X[3, 1] = y[7] = w[9] = np.nan
    w[11] = counted[[3, 7, 9, 11]] = 0
    post = eqk.fit(X, y, weights=w, alpha=0, missing="drop")
    name = post.feature_names[0]
    found = eqk.influential_set(post, name, X, y, weights=w, crosses=crosses, most=40)
    assert_greedy(found, *by_refits(Z, np.nan_to_num(y), counted, np.eye(4)[1], crosses, 40))
    assert found.reached


def test_a_prediction_under_a_prior(backend, pool):
    X, y, _ = regression(100, seed=1)
    post = eqk.fit(X, y, alpha=6.0, beta=2.0, intercept=False)
    found = eqk.influential_set(post, X[0], X, y, crosses=50, most=20)
    assert_greedy(found, *by_refits(X, y, np.ones(100), X[0], 50, 20, penalty=3.0))
    assert not found.reached


def test_the_last_row_of_a_level_is_never_taken(backend, pool):
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(14), [1, 2, *[4] * 12])
    x, y, w = rng.normal(size=len(g)), rng.normal(size=len(g)), rng.uniform(0.5, 2, len(g))
    data = pytest.importorskip("pandas").DataFrame({"x": x, "g": g})
    post = eqk.fit(data, y, weights=w, basis=Linear("x") + Categorical("g"), alpha=0)
    Z = np.column_stack([x, np.eye(14)[g]])
    found = eqk.influential_set(post, data[3:4], data, y, weights=w, crosses=99, most=25)
    # Without either of its last two rows a level says nothing about the slope, so the two tie.
    assert_greedy(found, *by_refits(Z, y, w, Z[3], 99, 25, prefer=found.index))
    assert set(np.delete(g, found.index)) == set(g)


def test_the_search_ends_when_no_row_helps():
    y = np.array([1.0, 5, 2, 4, 3])
    X = np.ones((5, 1))
    post = eqk.fit(X, y, alpha=0, intercept=False)
    found = eqk.influential_set(post, X[:1], X, y, most=5)
    assert_greedy(found, [1, 3, 4, 2], [2.5, 2, 1.5, 1])
    assert not found.reached


def test_thousands_of_deletions_stay_exact_and_take_few_passes(passes):
    X, y, _ = regression(40_000)
    post = eqk.fit(X, y, alpha=0)
    found = eqk.influential_set(post, post.feature_names[0], X, y, crosses=-9, most=3000)
    Z, w = np.column_stack([np.ones(len(X)), X]), np.ones(len(X))
    w[found.index[:-1]] = 0
    inverse = np.linalg.inv(Z.T @ (w[:, None] * Z))
    residual, leverage = y - Z @ (inverse @ (Z.T @ (w * y))), ((Z @ inverse) * Z).sum(axis=1)
    assert found.index[-1] == np.argmax(w * (Z @ inverse[1]) * residual / (1 - leverage))
    w[found.index[-1]] = 0
    assert found.path[-1] == pytest.approx(refit(Z, y, w, np.eye(4)[1]), abs=1e-12)
    assert len(passes) < 30


@pytest.mark.parametrize("size", [2, 512])
def test_copies_of_a_row_neither_end_the_search_nor_slow_it(backend, passes, monkeypatch, size):
    monkeypatch.setattr(candidates, "POOL_ROWS", size)
    rng = np.random.default_rng(3)
    x = rng.integers(2, size=6000)
    y = (rng.random(6000) < 0.3 + 0.2 * x).astype(float)
    X, Z, w = x[:, None] * 1.0, np.column_stack([np.ones(6000), x]), np.ones(6000)
    post = eqk.fit(X, y, alpha=0)
    found = eqk.influential_set(post, post.feature_names[0], X, y, most=100)
    kinds = 2 * x + y
    assert len(set(found.index)) == 100
    for row, estimate in zip(found.index, found.path, strict=True):
        firsts = [np.argmax(w * (kinds == kind)) for kind in range(4)]
        without = [refit(Z, y, w * (np.arange(6000) != i), np.eye(2)[1]) for i in firsts]
        assert kinds[row] == np.argmin(without)
        assert estimate == pytest.approx(min(without), abs=1e-12)
        w[row] = 0
    assert size == 2 or len(passes) < 8


def test_the_default_is_fifty_of_few_rows_and_nothing_goes_if_it_is_there():
    X, y, _ = regression(500)
    post = eqk.fit(X, y)
    assert len(eqk.influential_set(post, "intercept", X, y).path) == 50
    there = eqk.influential_set(post, X[:1], X, y, crosses=post.predict(X[:1])[0])
    assert there.reached
    assert len(there.index) == len(there.path) == 0


def test_mistakes_are_named():
    X, y, _ = regression(50)
    post, rng = eqk.fit(X, y), np.random.default_rng(0)

    def shuffled():
        order = rng.permutation(50)
        yield X[order], y[order]

    for message, arguments, options in [
        ("query has 2 rows", (post, X[:2], X, y), {}),
        ("crosses must be finite", (post, X[0], X, y), {"crosses": np.nan}),
        ("most must be at least 1", (post, X[0], X, y), {"most": 0}),
        ("other rows", (post, X[0], X, y[::-1]), {}),
        ("read only once", (post, X[0], iter([(X, y)])), {}),
        ("another order", (post, X[0], shuffled), {}),
        ("needs one target", (eqk.fit(X, np.column_stack([y, -y])), X[0], X, y), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            eqk.influential_set(*arguments, **options)
