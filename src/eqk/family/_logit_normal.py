"""Moments of μ = expit(η), when η is Gaussian."""

import math

import numpy as np
from numpy.polynomial import Polynomial, chebyshev, hermite_e
from scipy import special

from eqk._numerics.block import Array

_NARROW = np.array([0.5, 1.5])  # the stds up to which these rules are good to 1e-10
_RULES = hermite_e.hermegauss(14), hermite_e.hermegauss(52)
_DEGREE = 14
_X = (1 + chebyshev.chebpts1(_DEGREE + 1)) / 2
# 1 / (1 + x) and its square, as polynomials on [0, 1]
_ONCE, _TWICE = (Polynomial.fit(_X, (1 + _X) ** -n, _DEGREE).convert().coef for n in (1, 2))


def logit_normal(link: Array, std: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of μ, for links of 0 or less."""
    mean, variance = np.empty_like(link), np.empty_like(link)
    band = np.searchsorted(_NARROW, std)
    for index, rule in enumerate(_RULES):
        rows = band == index
        mean[rows], variance[rows] = _narrow(link[rows], std[rows], *rule)
    rows = np.flatnonzero(band == len(_RULES))
    rows = rows[np.argsort(std[rows])]  # erfcx branches on its argument, and is faster in order
    mean[rows], variance[rows] = _wide(link[rows], std[rows])
    return mean, variance


def _narrow(link: Array, std: Array, nodes: Array, weights: Array) -> tuple[Array, Array]:
    odds, weights = np.exp(link + nodes[:, None] * std), weights / weights.sum()
    chance = odds / (1 + odds)
    mean = weights @ chance
    return mean, weights @ np.square(chance - mean)


def _wide(link: Array, std: Array) -> tuple[Array, Array]:
    """With x = exp(−|η|), μ is 1 / (1 + x) above η = 0 and x / (1 + x) below it.

    The powers of x have closed means on either side, and the polynomials' error is relative.
    """
    k = np.arange(_DEGREE + 3.0)[:, None]
    score, tilt = link / std / math.sqrt(2), k * (std / math.sqrt(2))
    height = np.exp(-np.square(score)) / 2
    above = height * special.erfcx(tilt[:-2] - score)
    below = height * special.erfcx(np.abs(tilt + score))
    np.subtract(np.exp(k * link + np.square(tilt)), below, out=below, where=tilt + score < 0)
    mean = _ONCE @ (above + below[1:-1])
    return mean, _TWICE @ (above + below[2:]) - np.square(mean)
