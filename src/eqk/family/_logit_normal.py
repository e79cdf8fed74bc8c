"""Moments of μ = expit(η), when η is Gaussian."""

import math

import numpy as np
from numpy.polynomial import Polynomial, chebyshev, hermite_e
from scipy import special

from eqk._numerics.block import Array

_NARROW = 0.5  # the std up to which Gauss–Hermite's rule is good to 1e-10
_NODES, _WEIGHTS = hermite_e.hermegauss(14)
_WEIGHTS /= _WEIGHTS.sum()
_DEGREE = 14
_X = (1 + chebyshev.chebpts1(_DEGREE + 1)) / 2
# 1 / (1 + x) and its square, as polynomials on [0, 1]
_ONCE, _TWICE = (Polynomial.fit(_X, (1 + _X) ** -n, _DEGREE).convert().coef for n in (1, 2))


def logit_normal(link: Array, std: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of μ, for links of 0 or less."""
    mean, variance = np.empty_like(link), np.empty_like(link)
    for rows, rule in ((std <= _NARROW, _narrow), (std > _NARROW, _wide)):
        if rows.any():
            mean[rows], variance[rows] = rule(link[rows], std[rows])
    return mean, variance


def _narrow(link: Array, std: Array) -> tuple[Array, Array]:
    odds = np.exp(link + _NODES[:, None] * std)
    chance = odds / (1 + odds)
    mean = _WEIGHTS @ chance
    return mean, _WEIGHTS @ np.square(chance - mean)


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
