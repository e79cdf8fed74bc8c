"""The search for λ, against the Gaussian density on a fine grid."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

GRID = np.linspace(-25, 45, 70_001)


def deviance(log_ratio, s2, c2, rest, nu, beta, alpha):
    """Each projection has variance (1 + s²/λ)/β, and each of the other directions 1/β."""
    ratio = np.exp(log_ratio)[:, None]
    spread = 1 + s2 / ratio
    if alpha:
        beta = alpha / ratio
    elif not beta:
        beta = nu / (rest + (c2 / spread).sum(axis=1, keepdims=True))
    along = (np.log(spread / beta) + c2 * beta / spread).sum(axis=1, keepdims=True)
    return (along + beta * rest - (nu - len(s2)) * np.log(beta))[:, 0]


@cache
def several_maxima(targets, seed, beta, alpha):
    """Return a spectrum, its deviance as a function, and the least of that on the grid."""
    rng = np.random.default_rng(seed)
    s2, c2 = 10 ** rng.uniform(-4, 10, 5), 10 ** rng.uniform(-1, 2, (5, targets))
    rests = 30.0 / np.arange(1, targets + 1)

    def total(at):
        return sum(deviance(at, s2, c2[:, t], rests[t], 60, beta, alpha) for t in range(targets))

    return (s2, c2, rests), total, total(GRID).min()


@pytest.mark.parametrize(("beta", "alpha"), [(0, 0), (2.0, 0), (0, 0.3)])
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("targets", [1, 3])
def test_the_highest_of_several_maxima(kernels, targets, seed, beta, alpha):
    spectrum, total, least = several_maxima(targets, seed, beta, alpha)
    at, low, high = kernels.search_ratio(*spectrum, 60, beta, alpha)
    assert low <= at <= high
    assert total([at])[0] <= least + 1e-9


def test_one_direction_has_a_closed_form(kernels):
    at = kernels.search_ratio(np.array([7.0]), np.array([[5.0]]), np.array([3.0]), 9, 2.0, 0)[0]
    assert_allclose(np.exp(at), 7 / (2 * 5 - 1), rtol=1e-12)


def test_a_target_that_nothing_explains_shrinks_all_the_way(kernels):
    at, _, high = kernels.search_ratio(
        np.array([1.0, 4.0]), np.zeros((2, 1)), np.array([3.0]), 9, 0, 0
    )
    assert at == high > np.log(1e12)


def test_without_a_spectrum_the_noise_is_the_mean_square(kernels):
    at = kernels.search_ratio(np.empty(0), np.empty((0, 1)), np.array([18.0]), 9, 0, 0.5)[0]
    assert_allclose(0.5 / np.exp(at), 9 / 18, rtol=1e-12)
