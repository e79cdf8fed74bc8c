"""Learning several alphas: the highest maximum, whatever the order or overlap of the penalties."""

import functools
import itertools
import operator

import dense_model as dense
import numpy as np
import pytest
from dense_model import DenseModel, assert_close
from scipy import optimize

import eqk
from eqk._design.prior import Prior
from eqk._evidence.climb import Climber
from eqk._forms.problem import Settings
from eqk._forms.solve import solve
from eqk.basis import Categorical, Fourier, Linear, Spline
from eqk.basis._linear import _Columns


def added(terms):
    return functools.reduce(operator.add, terms)


def multi_start(log_evidence, starts):
    """Return the highest value that a climb from any start reaches."""

    def loss(x):
        value, gradient = log_evidence(np.exp(x))
        return -value, -np.array(gradient)

    climbs = (
        optimize.minimize(loss, start, jac=True, bounds=[(-15, 20)] * len(start))
        for start in starts
    )
    return -min(climb.fun for climb in climbs)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("order", [1, -1])
def test_a_season_goes_to_the_periodic_term(order):
    rng = np.random.default_rng(0)
    day = rng.uniform(0, 1095, 20_000)
    y = day / 500 + np.sin(2 * np.pi * day / 365) + rng.normal(0, 0.3, len(day))
    post = eqk.fit(day[:, None], y, basis=added([Spline(), Fourier(period=365)][::order]))
    truth = 1365 / 500 + np.sin(2 * np.pi * 1365 / 365)
    assert post.predict([[1365.0]])[0] == pytest.approx(truth, abs=0.04)


def rivals(seed, n=200):
    """Return rows on which a spline, waves, steps and a noisy copy can all follow x."""
    rng = np.random.default_rng(seed)
    x = np.r_[0, 1, rng.uniform(size=n - 2)]
    level = np.minimum(x * 8, 7) // 1
    angles = 2 * np.pi * 2.5 * x[:, None] * [1, 2]
    X = np.column_stack([x, level, np.sin(7 * x) + rng.normal(0, 0.1, n)])
    X = np.column_stack([X, np.sin(angles), np.cos(angles)])
    signals = np.column_stack([np.sin(7 * x), X[:, 3], rng.normal(size=8)[level.astype(int)]])
    sizes = rng.uniform(0.3, 1, 3) * (rng.permutation(3) <= seed % 2)
    return X, signals @ sizes + rng.normal(0, 0.3, n)


RIVALS = [Spline(0, size=12), Linear([3, 4, 5, 6]), Categorical(1), Linear(2)]


@pytest.mark.parametrize(
    ("seed", "count", "given"),
    [
        (0, 3, {}),
        (1, 3, {}),
        (2, 3, {"beta": 9.0}),
        (3, 3, {}),
        (0, 4, {}),
        (3, 4, {}),
    ],
    ids=str,
)
def test_every_order_reaches_the_best_of_many_starts(seed, count, given):
    X, y = rivals(seed)

    def log_evidence(precisions):
        terms = [
            dense.spline_term(precisions[0], 0, dense.even_knots(12)),
            dense.linear_term(precisions[1], [3, 4, 5, 6]),
            dense.categorical_term(precisions[2], 1, range(8)),
            dense.linear_term(precisions[3 % count], [2]),
        ]
        model = DenseModel(terms[:count], X, y, beta=given.get("beta", precisions[count]))
        by_beta = 0 if given else model.beta_gradient()
        return model.log_evidence, [*map(model.alpha_gradient, range(count)), by_beta]

    first, *others = (
        eqk.fit(X, y, basis=added(terms), **given)
        for terms in itertools.permutations(RIVALS[:count])
    )
    for post in others:
        assert post.log_evidence == pytest.approx(first.log_evidence, abs=1e-7)
        assert_close(post.predict(X), first.predict(X), 1e-6)
    assert_close(first.log_evidence, log_evidence([*first.alpha, first.beta])[0], 1e-8)
    starts = [[*corner, 2] for corner in itertools.product([0, 9], repeat=count)]
    assert first.log_evidence > multi_start(log_evidence, starts) - 1e-6


@pytest.mark.parametrize(("shared", "most"), [(0, 1), (5, 5)])
def test_the_starts_do_not_grow_with_the_terms(monkeypatch, shared, most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 30)) + shared * rng.normal(size=(2000, 1))
    sweeps, sweep = [], Climber.sweep

    def counted(self, x, skip=None):
        sweeps.append(skip)
        return sweep(self, x, skip)

    monkeypatch.setattr(Climber, "sweep", counted)
    eqk.fit(X, X[:, :10].sum(axis=1) + rng.normal(size=2000), basis=added(map(Linear, range(30))))
    assert len({id(skip) for skip in sweeps}) <= most


ROUGHNESS = np.array([0, 0, 0.2, 1.7, 6.3, 12.0])
OVERLAPPING = np.array([np.repeat(ROUGHNESS, 6), np.tile(ROUGHNESS, 6)])


class Grid(_Columns):
    """Columns on a 6×6 grid, with a penalty along each side."""

    @property
    def alphas(self):
        return (None, None)

    def prior(self, context):
        return Prior(OVERLAPPING)


class Tensor(eqk.basis.Term):
    def __init__(self, columns):
        super().__init__(Grid(columns), None)


def tensor_evidence(X, y, precisions):
    """Return the log evidence and its gradient, with an α for the last column and then β."""
    *alphas, beta = precisions
    penalties = np.block([[OVERLAPPING, np.zeros((2, 1))], [np.zeros((1, 36)), 1]])
    prior = alphas @ penalties
    proper = prior > 0
    precision = beta * X.T @ X + np.diag(prior)
    covariance = np.linalg.inv(precision)
    mean = beta * covariance @ (X.T @ y)
    rss = np.sum((y - X @ mean) ** 2)
    twice = np.log(prior[proper]).sum() - np.linalg.slogdet(precision)[1] + len(y) * np.log(beta)
    twice -= beta * rss + prior @ mean**2 + (len(y) - np.sum(~proper)) * np.log(2 * np.pi)
    pull = 1 / prior[proper] - (covariance.diagonal() + mean**2)[proper]
    by_beta = len(y) - beta * rss - np.sum(1 - prior * covariance.diagonal())
    return twice / 2, np.r_[alphas * (penalties[:, proper] @ pull), by_beta] / 2


@pytest.mark.parametrize("n", [80, 5000], ids=["stable", "fast"])
@pytest.mark.parametrize("truth", [(1, 30), (1e12, 1), (1e-3, 1e3), (1e12, 1e12)], ids=str)
@pytest.mark.parametrize("given", [{}, {0: 2.0}, {2: 2.0}, {3: 1.5}, {1: 2.0, 3: 1.5}], ids=str)
def test_overlapping_penalties_reach_the_best_of_many_starts(n, truth, given):
    rng = np.random.default_rng(n)
    X, prior = rng.normal(size=(n, 37)), np.append(truth @ OVERLAPPING, 1)
    y = X @ (rng.normal(size=37) / np.sqrt(np.where(prior > 0, prior, 1))) + rng.normal(size=n)
    first, second, last, beta = map(given.get, range(4))
    basis = Tensor(list(range(36))) + Linear(36)
    sums = eqk.fit(X, y, basis=basis, alpha=1, intercept=False).moments._sums
    found = solve(
        sums, Settings((first, second, last), beta, False), has_rival=not sums.gram.is_precise
    )
    free = [i for i in range(4) if i not in given]

    def log_evidence(values):
        precisions = given | dict(zip(free, values, strict=True))
        value, gradient = tensor_evidence(X, y, [precisions[i] for i in range(4)])
        return value, gradient[free]

    learnt = np.append(found.alphas, found.betas)
    assert_close(learnt[list(given)], np.array(list(given.values())))
    assert_close(found.log_evidence[0], tensor_evidence(X, y, learnt)[0], 1e-9)
    starts = {tuple(np.array([a, b, 0, 0])[free]) for a in (-4, 8) for b in (-4, 8)}
    assert found.log_evidence[0] > multi_start(log_evidence, starts) - 1e-6
