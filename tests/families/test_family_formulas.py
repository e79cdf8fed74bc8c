"""Each family's formulas, against scipy.stats, adaptive quadrature and mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from eqk.family import Binomial, Gamma, NegativeBinomial, Poisson

LOGIT, PROBIT = Binomial(), Binomial(link="probit")
FAMILIES = [LOGIT, PROBIT, Poisson(), NegativeBinomial(theta=2.5), Gamma()]
every_family = pytest.mark.parametrize("family", FAMILIES, ids=repr)


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(40):
        yield


def row(*values):
    return [np.array([value], dtype=float) for value in values]


def inverse_link(family, eta):
    return {"logit": special.expit, "probit": special.ndtr, "log": np.exp}[family.link](eta)


def law(family, mean, weight):
    """Return a distribution of scipy.stats and its arguments. The binomial's is of the count."""
    if family.name == "binomial":
        return stats.binom, (weight, mean)
    if family.name == "gamma":
        return stats.gamma, (weight, 0, mean / weight)
    if family.name == "poisson":
        return stats.poisson, (mean,)
    return stats.nbinom, (family.theta, family.theta / (family.theta + mean))


def exact_mean(family, eta):
    if family.link == "logit":
        return 1 / (1 + mp.exp(-eta))
    return mp.ncdf(eta) if family.link == "probit" else mp.exp(eta)


def log_density(family, y, eta, excess=None):
    """Return ℓ in mpmath, at weight 1. Only the counts' has its constant."""
    y, mean = mp.mpf(y), exact_mean(family, eta)
    if family.name == "binomial":
        return y * mp.log(mean) + (1 - y) * mp.log(exact_mean(family, -eta))
    if family.name == "gamma":
        return -eta - y / mean
    if family.name == "poisson":
        return y * eta - mean - mp.loggamma(y + 1)
    theta = mp.mpf(family.theta) if excess is None else 1 / excess
    ways = mp.loggamma(y + theta) - mp.loggamma(theta) - mp.loggamma(y + 1)
    return ways + y * mp.log(mean / (theta + mean)) + theta * mp.log(theta / (theta + mean))


def average(function, link, std):
    """Return the mean of a function of η that may bend near η = 0."""
    if std == 0:
        return function(link)
    bends = [(eta - link) / std for eta in (-30, -8, -2, 0, 2, 8, 30)]
    points = [z for z in [*bends, -4, 0, 4, 10] if abs(z) < 30]

    def integrand(z):
        return function(link + std * z) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(integrand, -30, 30, points=points, epsabs=0, epsrel=1e-11, limit=200)[0]


def cumulative(family, target, link, std, weight):
    """Return P(new target ≤ target), halving panels over η until two rules agree."""

    def given(eta):
        distribution, arguments = law(family, inverse_link(family, eta), weight)
        return distribution.cdf(target, *arguments)

    if std == 0:
        return given(link)
    nodes, weights = special.roots_legendre(11)
    grid = np.linspace(-9, 9, 19)
    for _ in range(3):  # find where the integrand falls, however steeply
        fall = np.clip(np.sum(given(link + std * grid) > 0.5), 1, len(grid) - 1)
        grid = np.linspace(grid[fall - 1], grid[fall], 200)
    near = grid[0] + np.outer([-1, 1], 2.0 ** np.arange(-18, 1)).ravel()
    edges, last = np.union1d(np.arange(-9.0, 10), np.clip(near, -9, 9)), math.inf
    for _ in range(6):
        half = np.diff(edges) / 2
        z = edges[:-1] + half * (1 + nodes[:, None])
        total = weights @ (given(link + std * z) * stats.norm.pdf(z)) @ half
        if abs(total - last) < 1e-11:
            return total
        edges, last = np.union1d(edges, edges[:-1] + half), total
    raise AssertionError("the reference did not converge")


@pytest.mark.parametrize("family", [LOGIT, PROBIT], ids=repr)
@pytest.mark.parametrize("std", [0, 1e-3, 0.2, 0.5, 0.501, 1, 1.5, 1.501, 3, 10, 50])
def test_a_share_has_the_moments_of_quadrature(family, std):
    far = -28.0 if family is LOGIT else -7.0
    for link in [far - 7 * std, far, -5.0, -2.0, -0.7, 0.0]:
        mean = average(lambda eta: inverse_link(family, eta), link, std)
        between = average(lambda eta, m=mean: (inverse_link(family, eta) - m) ** 2, link, std)
        within = average(lambda e: inverse_link(family, e) * inverse_link(family, -e), link, std)
        for trials in [1, 7.5, 1e4]:
            means, stds = family.moments(
                np.array([link, -link]), np.full(2, std, float), trials, 1.0
            )
            assert_allclose(means, [mean, 1 - mean], rtol=1e-9)
            assert_allclose(stds, math.sqrt(between + within / trials), rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES[2:], ids=repr)
@pytest.mark.parametrize(("link", "std"), [(1, 0), (-4, 0.3), (6, 1e-4), (2, 1.5)])
def test_a_log_link_has_the_moments_of_quadrature(family, link, std):
    z, weights = special.roots_hermitenorm(60)
    distribution, arguments = law(family, np.exp(link + std * z), 3.0)
    means, variances = distribution.stats(*arguments)
    mean = np.average(means, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, weights=weights)
    found = family.moments(*row(link, std), 2.0, 1.5 if family.has_dispersion else 1.0)
    assert_allclose(np.ravel(found), [mean, math.sqrt(variance)], rtol=1e-10)


@pytest.mark.parametrize(
    ("family", "links", "weights"),
    [
        (LOGIT, [-6, 0.4], [1, 2, 30, 10**6]),
        (PROBIT, [-2.5, 0.4], [1, 2, 30, 10**6]),
        (Poisson(), [-3, 1, 7, math.log(1e8)], [1]),
        (NegativeBinomial(theta=0.05), [-1, 8], [1]),
        (NegativeBinomial(theta=2.5), [-1, 3, 16], [1]),
        (NegativeBinomial(theta=1e6), [2, 14], [1]),
        (Gamma(), [3], [0.05, 1, 20, 1e6]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("std", [0, 1e-5, 0.05, 1, 3])
def test_a_quantile_is_the_least_target_that_reaches_p(family, links, weights, std):
    for link, weight, p in itertools.product(links, weights, [1e-4, 0.4, 0.975]):
        check_quantile(family, p, link, std, weight)


def check_quantile(family, p, link, std, weight):
    (target,) = family.quantile(p, *row(link, std), weight, 1.0)
    if family.name == "gamma":
        below, target = target * (1 - 1e-9), target * (1 + 1e-9)
    else:
        scale = weight if family.name == "binomial" else 1
        assert target == round(target * scale) / scale
        below, target = round(target * scale) - 1.0, float(round(target * scale))
    slack = 1e-7 * min(p, 1 - p)
    assert cumulative(family, target, link, std, weight) >= p - slack, (p, link, weight)
    assert cumulative(family, below, link, std, weight) < p + slack, (p, link, weight)


@pytest.mark.parametrize("family", [LOGIT, PROBIT], ids=repr)
@pytest.mark.parametrize("trials", [1, 3, 101])
def test_a_median_that_is_tied_is_the_lower(family, trials):
    std = np.array([0, 0.1, 0.7, 2, 9])
    assert_array_equal(family.quantile(0.5, 0 * std, std, trials, 1.0), (trials // 2) / trials)


def test_trials_are_rounded_and_beta_multiplies_a_shape():
    link, std = np.full(3, 0.3), np.full(3, 0.2)
    found = LOGIT.quantile(0.6, link, std, np.array([0.2, 6.7, 20.4]), 1.0)
    assert_array_equal(found, LOGIT.quantile(0.6, link, std, np.array([1.0, 7, 20]), 1.0))
    found = Gamma().quantile(0.6, link, std, 2.0, 3.0)
    assert_array_equal(found, Gamma().quantile(0.6, link, std, 6.0, 1.0))


@every_family
def test_missing_and_separated_rows(family):
    link, std = np.array([np.nan, 0, -np.inf, np.inf]), np.array([1, np.nan, np.nan, np.nan])
    limits = [np.nan, np.nan, 0, 1 if family.name == "binomial" else np.inf]
    for weight in [0.0, 1.0, 5.0]:
        assert_array_equal(family.moments(link, std, weight, 1.0), [limits, [np.nan, np.nan, 0, 0]])
        assert_array_equal(family.quantile(0.3, link, std, weight, 1.0), limits)
    assert family.quantile(0.3, link[:0], std[:0], 1.0, 1.0).shape == (0,)


@every_family
def test_a_weight_of_zero_is_the_widest_unless_it_is_ignored(family):
    def summary(weight):
        ends = [family.quantile(p, *row(0.5, 0.3), weight, 1.0) for p in (0.1, 0.9)]
        return np.ravel([*family.moments(*row(0.5, 0.3), weight, 1.0), *ends])

    expected = summary(1.0)
    if not isinstance(family, Poisson):
        expected[1:] = np.inf, 0, 1 if family.name == "binomial" else np.inf
    assert_array_equal(summary(0.0), expected)


@every_family
def test_extreme_rows_give_ordered_numbers(family):
    grid = itertools.product([-900, -40, 0, 40, 900], [0, 1e-12, 1, 50, 1e4], [1e-6, 1, 9, 1e12])
    link, std, weights = np.array(list(grid)).T
    assert np.all(np.array(family.moments(link, std, weights, 1.0)) >= 0)
    ends = np.array([family.quantile(p, link, std, weights, 1.0) for p in (0, 1e-9, 0.5, 0.99, 1)])
    assert np.all(ends[1:] >= ends[:-1])


@every_family
def test_a_row_does_not_depend_on_its_neighbours(family):
    rng = np.random.default_rng(0)
    link, std = rng.normal(size=4500), rng.exponential(size=4500)
    weights = rng.integers(0, 9, size=4500).astype(float)
    link[::7] = np.nan

    def summary(rows):
        given = link[rows], std[rows], weights[rows], 1.0
        return np.array([*family.moments(*given), family.quantile(0.9, *given)])

    assert_allclose(summary(slice(None))[:, ::-50], summary(slice(None, None, -50)), rtol=1e-9)


@every_family
@pytest.mark.parametrize("eta", [-12, -2.5, 0.3, 4, 12])
def test_slopes_are_derivatives(family, eta):
    assert_allclose(family.mean(*row(eta)), float(exact_mean(family, eta)), rtol=1e-12)
    slope = mp.diff(lambda eta: exact_mean(family, eta), eta)
    assert_allclose(family.slope(*row(eta)), float(slope), rtol=1e-12)
    for y in {"binomial": [0, 0.3, 1], "gamma": [0.01, 40]}.get(family.name, [0, 2.5, 40]):
        third = mp.diff(lambda eta, y=y: log_density(family, y, eta), eta, 3)
        assert_allclose(family.information_slope(*row(y, eta)), -float(third), rtol=1e-9)


@pytest.mark.parametrize("mean", [1e-6, 0.3, 7, 1e3, 1e7])
@pytest.mark.parametrize("excess_mean", [1e-12, 1e-8, 1e-5, 0.019, 0.45, 0.5, 70, 1e5])
def test_excess_slopes_are_derivatives(mean, excess_mean):
    family, eta = NegativeBinomial(theta=mean / excess_mean), math.log(mean)
    for y in [0, 1, 2, 2.5, round(mean + 2 * math.sqrt(mean)), 3.3 * mean]:
        expected = [
            sign * mp.diff(lambda *at, y=y: log_density(family, y, *at), (eta, family.excess), n)
            for sign, n in [(1, (0, 1)), (-1, (0, 2)), (1, (1, 1)), (-1, (2, 1))]
        ]
        found = family.excess_slopes(*row(y, eta))[:, 0]
        assert_allclose(found, np.array(expected, dtype=float), rtol=1e-6, err_msg=f"y = {y}")


@pytest.mark.parametrize("theta", [None, math.inf])
def test_at_the_poisson_limit_the_curvature_is_the_expected(theta):
    y, eta = np.arange(60.0), np.full(60, 1.3)
    found = NegativeBinomial(theta=theta).excess_slopes(y, eta)
    near = NegativeBinomial(theta=1e13).excess_slopes(y, eta)
    assert_allclose(found[[0, 2, 3]], near[[0, 2, 3]], rtol=1e-9)
    assert_allclose(found[1], stats.poisson.pmf(y, np.exp(eta)) @ near[1], rtol=1e-9)


@every_family
@pytest.mark.parametrize("weights", [None, np.array([4.0, 0, 8, 12, 20])])
def test_saturated_is_the_log_density_at_the_target(family, weights):
    w, beta = np.ones(5) if weights is None else weights, 1.7 if family.has_dispersion else 1.0
    y, w, kept = np.array([0.0, 3, 1, 17, 400]), w[w > 0], w > 0
    if family.name == "binomial":
        y = np.array([0, 1, 1, 0, 1.0] if weights is None else [0, 0.5, 1, 0.25, 0.9])
        expected = stats.binom.logpmf(y[kept] * w, w, y[kept]).sum()
    elif family.name == "gamma":
        y += 0.5
        expected = stats.gamma.logpdf(y[kept], beta * w, scale=y[kept] / (beta * w)).sum()
    else:
        distribution, arguments = law(family, y[kept], 1)
        expected = w @ distribution.logpmf(y[kept], *arguments)
    assert_allclose(family.saturated(y, weights, beta), expected, rtol=1e-11)


@pytest.mark.parametrize("theta", [1e-3, 14, 16, 1e6, 1e9, 1e15])
@pytest.mark.parametrize("y", [0.5, 3, 1e4])
def test_saturated_keeps_its_digits_at_any_theta(theta, y):
    family = NegativeBinomial(theta=theta)
    expected = float(log_density(family, y, mp.log(y)))
    assert_allclose(family.saturated(*row(y), None, 1.0), expected, rtol=1e-9)
