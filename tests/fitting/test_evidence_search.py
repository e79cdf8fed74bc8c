"""Learning one alpha and beta: the maximum is the global one."""

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, assert_matches_dense, linear_term, regression_rows
from scipy import optimize, signal

import eqk
from eqk._evidence.normal import NormalSystem
from eqk._evidence.systems import InaccurateError
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("shape", [(30, 5), (12_000, 30)], ids=["stable", "fast"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("given", [{}, {"alpha": 0.3}, {"beta": 0.4}, {"alpha": 0}], ids=str)
def test_what_is_given_stays_and_the_rest_is_stationary(shape, intercept, given):
    X, y = regression_rows(*shape, noise=3)
    options = {"weights": np.linspace(0, 2, len(y)), "intercept": intercept}
    post = eqk.fit(X, y, **given, **options)
    dense = DenseModel([linear_term(post.alpha)], X, y, beta=post.beta, **options)
    assert_matches_dense(post, dense, X[:5])
    for name, gradient in {"alpha": dense.alpha_gradient(0), "beta": dense.beta_gradient()}.items():
        if name in given:
            assert getattr(post, name) == given[name]
        else:
            assert abs(gradient) < 1e-6


def test_a_flat_prior_gives_the_unbiased_noise_estimate():
    X, y = regression_rows(20, 6)
    rss = np.linalg.lstsq(np.column_stack([np.ones(20), X]), y, rcond=None)[1][0]
    assert_close(eqk.fit(X, y, alpha=0).beta, (20 - 7) / rss)


@pytest.mark.parametrize("beta", [None, 1.0])
@pytest.mark.parametrize("signals", [(5, 3), (5, 3.6), (5, 3.8), (12, 6.5)], ids=str)
def test_the_highest_of_several_maxima_is_found(signals, beta):
    """Orthogonal columns 400-fold apart in length each favour an alpha of their own."""
    n, lengths = 200, np.array([400.0, 1.0])
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((n, 3)))[0]
    X, y = axes[:, :2] * lengths, axes @ [*signals, np.sqrt(n - 2)]

    def log_evidence(log_ratio):
        inflation = 1 + lengths**2 / np.exp(log_ratio)
        misfit = n - 2 + (np.square(signals) / inflation).sum()
        precision = beta or n / misfit
        volume = n * np.log(precision / (2 * np.pi)) - np.log(inflation).sum()
        return (volume - precision * misfit) / 2

    grid = np.linspace(-15, 25, 201)
    peaks = signal.find_peaks([log_evidence(point) for point in grid])[0]
    assert len(peaks) == 2
    best = min(
        (optimize.minimize_scalar(lambda r: -log_evidence(r), grid[i - 1 : i + 2]) for i in peaks),
        key=lambda result: result.fun,
    )
    post = eqk.fit(X, y, basis=eqk.basis.Linear(), beta=beta, intercept=False)
    assert_close(post.log_evidence, -best.fun)
    assert np.log(post.alpha / post.beta) == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize("unit", [1e-100, 1e5, 1e100])
def test_precisions_carry_the_units_of_the_target(unit):
    X, y = regression_rows(50, 3)
    post, scaled = eqk.fit(X, y), eqk.fit(X, unit * y)
    assert_close(scaled.alpha * unit**2, post.alpha, 1e-8)
    assert_close(scaled.beta * unit**2, post.beta, 1e-8)
    assert_close(scaled.log_evidence + 49 * np.log(unit), post.log_evidence, 1e-8)


def test_a_column_of_rounding_takes_nothing_from_the_others():
    """Such sums are left of a column that is constant within flat levels."""
    gram = np.array([[1e-30, 9e-15], [9e-15, 73.0]])
    system = NormalSystem(gram, np.array([[1e-15], [20.0]]), np.array([400.0]))
    with pytest.raises(InaccurateError):
        system.marginal(np.ones(2, dtype=bool), np.zeros(2))


def test_rounding_is_judged_by_the_columns_before_levels_were_eliminated():
    """The second column is overdrawn by 1e-5: too much of what is left, but not of what it had."""
    gram = np.array([[1.0, 1 + 5e-6], [1 + 5e-6, 1.0]])
    sums = gram, np.array([[2.0], [2.0]]), np.array([400.0])
    everything = np.ones(2, dtype=bool), np.zeros(2)
    with pytest.raises(InaccurateError):
        NormalSystem(*sums).marginal(*everything)
    system = NormalSystem(*sums, unreduced=np.full(2, 1e6)).of_targets(np.array([0]))
    assert_close(system.marginal(*everything).rests, [396.0], 1e-12)


@pytest.mark.parametrize(("noise", "alpha"), [(1e-2, 1500), (1e-3, 2000), (1e-7, 5000)])
@pytest.mark.parametrize("is_updated", [False, True])
def test_a_term_with_a_strong_given_prior_does_not_pass_for_noise(noise, alpha, is_updated):
    """The evidence has a lower maximum at which it does, and β is about 1."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X @ [2, -1, 1] + noise * rng.normal(size=200)
    basis = Linear([0, 1]) + Linear(2, alpha=alpha)
    post = eqk.fit(X, y, basis=basis)
    if is_updated:
        post = eqk.update(eqk.fit(X[:50], y[:50], basis=basis), X[50:], y[50:])
    assert post.log_evidence > eqk.fit(X, y, basis=basis, beta=noise**-2).log_evidence
    assert_close(post.coef, [2, -1, 1], 1e-2)


@pytest.mark.parametrize("noise", [0.02, 1e-3])
@pytest.mark.parametrize("seed", range(5))
def test_nor_does_it_hide_a_learnt_term_in_that_noise(noise, seed):
    rng = np.random.default_rng(seed)
    x, level = rng.normal(size=60), np.arange(60) % 5
    y = 2 * x + 0.3 * rng.normal(size=5)[level] + noise * rng.normal(size=60)
    X, basis = np.column_stack([x, level]), Linear(0, alpha=100) + Categorical(1)
    post = eqk.fit(X, y, basis=basis)
    assert post.log_evidence > eqk.fit(X, y, basis=basis, beta=noise**-2).log_evidence
