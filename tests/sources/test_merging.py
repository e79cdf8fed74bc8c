"""accumulate, Moments + and update give the result of one fit."""

import functools
import operator
import pickle

import numpy as np
import pytest
from marks import numpy_is_slow
from numpy.testing import assert_allclose
from source_kinds import CUTS, GROUPS, TARGET, WEIGHTS, N, X, assert_same, need, summarized

import eqk
from eqk.basis import Categorical, Custom, Gaussian, Linear, Polynomial, Spline

pytestmark = pytest.mark.usefixtures("backend")

BASES = {
    "default": lambda: None,
    "standardized": lambda: Linear(standardize=True).settle(X, weights=WEIGHTS),
    "additive": lambda: (Spline(0, size=8) + Polynomial(1, degree=2) + Linear([2])).settle(X),
    "gaussian": lambda: Gaussian([0, 2], centers=5).settle(X),
    "custom": lambda: Custom(np.tanh, 3),
}


def moments_of(rows, basis=None):
    return eqk.accumulate(X[rows], TARGET[rows], weights=WEIGHTS[rows], basis=basis)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("cuts", [CUTS, [N // 2]], ids=["uneven", "halves"])
@pytest.mark.parametrize("name", BASES)
def test_shards_merge_in_either_order(name, cuts, order):
    basis = BASES[name]()
    shards = [moments_of(rows, basis) for rows in np.split(np.arange(N), cuts)]
    shipped = [pickle.loads(pickle.dumps(shard)) for shard in shards[::order]]
    merged = functools.reduce(operator.add, shipped)
    assert isinstance(merged, eqk.Moments)
    whole = eqk.fit(X, TARGET, weights=WEIGHTS, basis=basis, alpha=0.5)
    assert_same(summarized(eqk.fit(merged, alpha=0.5)), summarized(whole))


def test_merged_moments_give_the_dense_posterior():
    post = eqk.fit(
        moments_of(slice(100)) + moments_of(slice(100, N)), alpha=2, beta=3, intercept=False
    )
    covariance = np.linalg.inv(2 * np.eye(3) + 3 * (X.T * WEIGHTS) @ X)
    expected = 3 * covariance @ X.T @ (WEIGHTS * TARGET), covariance
    assert_same((post.coef, post.coef_covariance), expected)


def test_shards_far_apart_merge_without_loss():
    rows = np.round(X * 1024) / 1024
    rows[N // 2 :] += 1e4
    first, second = (
        eqk.accumulate(rows[half] + 1.7e9, TARGET[half]) for half in np.split(np.arange(N), 2)
    )
    expected = np.linalg.lstsq(rows - rows.mean(axis=0), TARGET, rcond=None)[0]
    assert_allclose(eqk.fit(first + second, alpha=0).coef, expected, rtol=1e-9)


def test_merging_and_updating_leave_their_arguments_unchanged():
    moments = moments_of(slice(100))
    post = eqk.fit(moments)
    before = summarized(post)
    total = moments
    total += moments_of(slice(100, N))
    eqk.update(post, X, TARGET, weights=WEIGHTS)
    assert eqk.fit(total).n_rows == N
    for after in (post, eqk.fit(moments), eqk.fit(post.moments)):
        np.testing.assert_equal(summarized(after), before)


def test_moments_and_posteriors_hold_no_rows():
    rows, y = np.tile(X, (100, 1)), np.tile(TARGET, 100)
    for value in (eqk.accumulate(rows, y), eqk.fit(rows, y)):
        assert len(pickle.dumps(value)) < 10_000


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Linear([0, 1]), Linear([0, 2])),
        (Linear([0]), Linear([0, 1])),
        (Polynomial(0, degree=3), None),
        (Spline(0, size=8), Spline(0, size=8)),  # each shard settles its own knots
        (Gaussian([0], centers=[[0], [1]], width=1), Gaussian([0], centers=[[0], [1]], width=2)),
        (Custom(np.tanh, 3), Custom(np.sin, 3)),
    ],
    ids=["columns", "widths", "terms", "knots", "scales", "functions"],
)
def test_moments_of_different_bases_do_not_merge(first, second):
    shards = moments_of(slice(100), first), moments_of(slice(100, N), second)
    with pytest.raises(ValueError, match=r"bas[ie]s"):
        operator.add(*shards)


def test_only_moments_are_added_to_moments():
    with pytest.raises(TypeError):
        moments_of(slice(N)) + 1.0


@pytest.mark.parametrize("name", ["y", "weights"])
def test_moments_take_no_further_columns(name):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        eqk.fit(moments_of(slice(N)), **{name: WEIGHTS})


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("beta", [None, 3.0])
@pytest.mark.parametrize("alpha", [None, 0.0, 2.0])
def test_update_keeps_what_was_given_and_learns_the_rest_again(alpha, beta, intercept):
    options = {"alpha": alpha, "beta": beta, "intercept": intercept}
    post = eqk.fit(X[:40], TARGET[:40], weights=WEIGHTS[:40], **options)
    for rows in (slice(40, 40), slice(40, 41), slice(41, N)):
        post = eqk.update(post, X[rows], TARGET[rows], weights=WEIGHTS[rows])
    assert_same(summarized(post), summarized(eqk.fit(X, TARGET, weights=WEIGHTS, **options)))


def test_update_starts_from_the_prior():
    prior = eqk.fit(X[:0], TARGET[:0], alpha=2, beta=3, intercept=False)
    expected = eqk.fit(X, TARGET, alpha=2, beta=3, intercept=False)
    assert_same(summarized(eqk.update(prior, X, TARGET)), summarized(expected))


@pytest.mark.parametrize("basis", [Spline(0, size=8), Gaussian([0], centers=6)], ids=repr)
def test_update_keeps_knots_and_centres(basis):
    inner = np.abs(X[:, 0]) < np.quantile(np.abs(X[:, 0]), 0.9)
    old = eqk.fit(X[inner], TARGET[inner], basis=basis, alpha=1)
    new = eqk.update(old, X[~inner], TARGET[~inner])
    np.testing.assert_array_equal(new.basis(X), old.basis(X))
    assert_same(summarized(new), summarized(eqk.fit(X, TARGET, basis=old.basis, alpha=1)))
    assert_same([eqk.diagnose(new, X, TARGET).leverage.sum()], [new.dof])


def test_update_remembers_to_drop_missing_rows():
    y = np.where(np.arange(N) % 9 == 0, np.nan, TARGET)
    post = eqk.update(eqk.fit(X[:100], y[:100], missing="drop"), X[100:], y[100:])
    assert_same(summarized(post), summarized(eqk.fit(X[~np.isnan(y)], y[~np.isnan(y)])))


@pytest.mark.parametrize("how", ["update", "add", "add reversed"])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
@pytest.mark.parametrize("text", [False, True])
def test_new_levels_are_added(how, alpha, text):
    """The new rows bring a level that sorts first and one that sorts between the old ones."""
    codes = np.unique(GROUPS, return_inverse=True)[1]
    rows = np.column_stack([X[:, 0], codes, X[:, 1]])
    a, g, b = (0, 1, 2)
    if text:
        a, g, b = "agb"
        rows = need("pandas").DataFrame({a: X[:, 0], g: GROUPS, b: X[:, 1]})
    basis = Linear([a]) + Categorical(g) + Linear([b])
    early = (codes % 2 == 1) & (np.arange(N) < 200)
    old, new = ((rows[part], TARGET[part]) for part in (early, ~early))
    if how == "update":
        post = eqk.update(eqk.fit(*old, basis=basis, alpha=alpha), *new)
    else:
        shards = [eqk.accumulate(*part, basis=basis) for part in (old, new)]
        post = eqk.fit(operator.add(*shards[:: 1 if how == "add" else -1]), alpha=alpha)
    whole = eqk.fit(rows, TARGET, basis=basis, alpha=alpha)
    assert list(post.feature_names) == list(whole.feature_names)
    assert_same((*summarized(post), post.predict(rows)), (*summarized(whole), whole.predict(rows)))


def test_update_refuses_rows_of_another_width():
    with pytest.raises(ValueError, match="columns"):
        eqk.update(eqk.fit(X, TARGET), X[:, :2], TARGET)


def drifting(n):
    """Return rows with a large offset and a drift, and the exact slopes and noise of their fit."""
    rng = np.random.default_rng(0)
    rows = np.round(1024 * (rng.normal(size=(n, 2)) + np.linspace(0, 50, n)[:, None])) / 1024
    y = rows @ [2.0, -1.0] + rng.normal(scale=1e-3, size=n)
    coef, misfit = np.linalg.lstsq(rows - rows.mean(axis=0), y - y.mean(), rcond=None)[:2]
    return rows + 1.7e9, y, coef, (n - 3) / misfit[0]


@numpy_is_slow
@pytest.mark.parametrize("n", [1_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_single_row_merges_stay_as_accurate_as_one_fit(n):
    rows, y, coef, beta = drifting(n)
    singles = (eqk.accumulate(rows[i : i + 1], y[i : i + 1]) for i in range(n))
    post = eqk.fit(functools.reduce(operator.add, singles), alpha=0)
    assert post.n_rows == n
    assert_allclose(post.coef, coef, rtol=1e-12)
    assert_allclose(post.beta, beta, rtol=1e-9)


@numpy_is_slow
def test_single_row_updates_stay_as_accurate_as_one_fit():
    rows, y, coef, beta = drifting(300)
    post = eqk.fit(rows[:5], y[:5], alpha=0)
    for i in range(5, 300):
        post = eqk.update(post, rows[i : i + 1], y[i : i + 1])
    assert_allclose(post.coef, coef, rtol=1e-12)
    assert_allclose(post.beta, beta, rtol=1e-9)
