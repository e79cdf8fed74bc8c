"""Solving for several targets, which share the ratios α/β, against a dense model of each."""

import dense_model as dense
import numpy as np
import pytest
from dense_model import DenseModel, assert_close

import eqk
from eqk._forms.dense.sums import DenseSums
from eqk._forms.problem import Settings
from eqk._forms.solve import solve
from eqk._numerics.block import Block, Kind, Op
from eqk._numerics.moments.gram import Gram
from eqk.basis import Linear

pytestmark = pytest.mark.usefixtures("backend")

COLUMNS = {1: [[0, 1, 2, 3, 4, 5]], 2: [[0, 1, 2], [3, 4, 5]]}


def rows(n=60, targets=3):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (n, 6))
    Y = X @ rng.normal(size=(6, targets)) + rng.normal(3, 1, (n, targets))
    return X, Y * rng.uniform(0.3, 3, targets)


def solved(X, Y, alphas, beta=None, *, intercept=True, stable=True):
    first, *rest = map(Linear, COLUMNS[len(alphas)])
    design = eqk.fit(X, X[:, 0], basis=sum(rest, first), alpha=1, beta=1).moments._sums.design
    ops = (Op(Kind.COPY, 1, 6, (X,)),)
    block = Block(n=len(X), ops=ops, shift=np.zeros(8), y=np.ascontiguousarray(Y))
    sums = DenseSums(design, Gram.of(block, precise=stable)[0])
    return solve(sums, Settings(alphas, beta, intercept), has_rival=not stable)


def assert_says_no_noise(solution, position):
    ((message, category),) = solution.doubts
    assert f"target at position {position} without noise" in message
    assert category is eqk.EvidenceWarning


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("beta", [None, 0.7])
@pytest.mark.parametrize(
    "alphas", [(None,), (0,), (2,), (None, None), (None, 2), (0, None)], ids=str
)
def test_the_sum_of_the_evidences_is_stationary(alphas, beta, intercept, stable):
    X, Y = rows()
    found = solved(X, Y, alphas, beta, intercept=intercept, stable=stable)
    models = []
    for j, y in enumerate(Y.T):
        terms = map(dense.linear_term, found.alphas[:, j], COLUMNS[len(alphas)])
        models.append(DenseModel(terms, X, y, beta=found.betas[j], intercept=intercept))
        assert_close(found.log_evidence[j], models[j].log_evidence)
        assert_close(found.mean[1:, j], models[j].coef)
        assert_close(found.alphas[:, j] / found.betas[j], found.ratios)

    by_alpha = np.array([[m.alpha_gradient(i) for m in models] for i in range(len(alphas))])
    by_beta = np.array([model.beta_gradient() for model in models])
    for i, alpha in enumerate(alphas):
        if alpha is None:
            assert abs(by_alpha[i].sum()) < 1e-6
        else:
            assert (found.alphas[i] == alpha).all()
    if beta is not None:
        assert (found.betas == beta).all()
    elif any(alphas):
        assert np.ptp(found.betas) == 0
        assert abs(by_beta.sum()) < 1e-6
    else:  # a target's β carries its α along
        assert np.abs(by_beta + by_alpha.sum(axis=0)).max() < 1e-6


@pytest.mark.parametrize("alphas", [(None,), (None, None)], ids=str)
@pytest.mark.parametrize("kind", ["zero", "constant", "linear"])
def test_a_target_without_noise_has_no_say(alphas, kind):
    X, Y = rows()
    odd = {"zero": 0, "constant": 0.1, "linear": X @ np.arange(6) / 7}[kind]
    more = np.insert(Y, 1, odd, axis=1)
    assert solved(X, more, alphas, stable=False) is None
    found = solved(X, more, alphas)
    assert_says_no_noise(found, 1)
    expected = solved(X, Y, alphas)
    assert_close(found.ratios, expected.ratios, 1e-7)
    assert_close(found.mean[1:, [0, 2, 3]], expected.mean[1:], 1e-7)


def test_a_constant_target_has_no_say_when_rows_are_few():
    X, Y = rows(n=7, targets=30)
    found = solved(X, np.insert(Y, 0, 0.1, axis=1), (None,))
    assert_says_no_noise(found, 0)
    assert_close(found.ratios, solved(X, Y, (None,)).ratios, 1e-7)


@pytest.mark.parametrize("stable", [True, False])
def test_copies_of_the_targets_change_nothing(stable):
    X, Y = rows(targets=2)
    few, many = (solved(X, np.tile(Y, n), (None, None), stable=stable) for n in (1, 5000))
    assert_close(many.ratios, few.ratios, 1e-7)
    assert_close(many.mean[1:, -2:], few.mean[1:], 1e-7)
