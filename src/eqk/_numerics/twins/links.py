"""The working model of a likelihood: from η and a target to a weight and a working target.

With ℓ a row's log likelihood at weight 1, its score is s = ∂ℓ/∂η. Its information W is −∂s/∂η, or
the mean of that. Its working weight is ω·W, and its working target η − offset + s/W.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from eqk._numerics.block import Array, Likelihood, Link, LinkTotals

FURTHEST = 300.0  # from 0, where a log link's η is cut off, so that every sum is finite
FURTHEST_PROBIT = 1e100  # likewise
LEAST_INFORMATION = 1e-100
# An observed W is raised until |s/W| is no more than this. That keeps the sums of squares, whose
# differences are the evidence, from drowning in one row's, and does not move the mode.
LONGEST_RESIDUAL = 1e8


class Terms(NamedTuple):
    """For each row, at weight 1."""

    score: Array
    observed: Array
    expected: Array
    deviance: Array


def _shares(y: Array, log_one: Array, log_zero: Array) -> Array:
    """Return the binomial deviance, given the logs of the chances of 1 and of 0."""
    entropy = special.xlogy(y, y) + special.xlogy(1 - y, 1 - y)
    return 2 * (entropy - y * log_one - (1 - y) * log_zero)


def _logit(y: Array, eta: Array, excess: float) -> Terms:
    one, zero = special.expit(eta), special.expit(-eta)
    deviance = _shares(y, special.log_expit(eta), special.log_expit(-eta))
    return Terms(y * zero - (1 - y) * one, one * zero, one * zero, deviance)


def _hazard(x: Array) -> tuple[Array, Array]:
    """Return the normal density over the chance of exceeding x, and that less x."""
    hazard = math.sqrt(2 / math.pi) / special.erfcx(x / math.sqrt(2))
    excess, far = hazard - x, x > 5
    fraction = own = x[far]
    for k in range(30, 1, -1):  # Laplace's continued fraction, where the difference cancels
        fraction = own + k / fraction
    excess[far] = 1 / fraction
    return hazard, excess


def _probit(y: Array, eta: Array, excess: float) -> Terms:
    eta = eta.clip(-FURTHEST_PROBIT, FURTHEST_PROBIT)
    (up, up_excess), (down, down_excess) = _hazard(-eta), _hazard(eta)
    observed = y * up * up_excess + (1 - y) * down * down_excess
    deviance = _shares(y, special.log_ndtr(eta), special.log_ndtr(-eta))
    return Terms(y * up - (1 - y) * down, observed, up * down, deviance)


def _count(y: Array, eta: Array, excess: float) -> Terms:
    eta = eta.clip(-FURTHEST, FURTHEST)
    mean = np.exp(eta)
    damping, gap = 1 / (1 + excess * mean), y - mean
    if excess:
        gap = (y + 1 / excess) * (np.log1p(excess * y) - np.log1p(excess * mean))
    deviance = 2 * (special.xlogy(y, y) - y * eta - gap)
    expected = mean * damping
    return Terms((y - mean) * damping, expected * (1 + excess * y) * damping, expected, deviance)


def _gamma(y: Array, eta: Array, excess: float) -> Terms:
    log_ratio = np.minimum(np.log(y) - eta, FURTHEST)
    ratio = np.exp(log_ratio)
    return Terms(ratio - 1, ratio, np.ones(len(y)), 2 * (ratio - 1 - log_ratio))


_TERMS = {
    Likelihood.LOGIT: _logit,
    Likelihood.PROBIT: _probit,
    Likelihood.COUNT: _count,
    Likelihood.GAMMA: _gamma,
}


class Worked(NamedTuple):
    """For each row. The first four are the rows of `working`'s output."""

    eta: Array
    target: Array
    weight: Array
    deviance: Array
    score: Array  # times ω
    totals: LinkTotals


def worked(link: Link, inputs: Array, offset: Array, y: Array | None, weight: Array) -> Worked:
    """Return the working model of some rows, given their inputs [1, φ] less the link's origin.

    Without y, which the observed information needs, the score and the deviance are 0.
    """
    linear = inputs @ link.coefficients
    eta, counts = linear + offset, weight > 0
    terms = _TERMS[link.likelihood](
        np.where(counts, 1.0 if y is None else y, 1.0), eta, link.excess
    )
    score, deviance = (np.where(counts & (y is not None), own, 0) for own in terms[::3])
    information = np.maximum(terms.observed if link.observed else terms.expected, LEAST_INFORMATION)
    least = link.observed * np.abs(score) / LONGEST_RESIDUAL
    is_deep = counts & (((y == 0) & (eta < link.low)) | ((y == 1) & (eta > link.high)))
    totals = LinkTotals(
        float(weight @ deviance),
        float(weight @ np.square(score)),
        float(np.abs(inputs @ link.step).max(initial=0, where=counts & ~is_deep)),
        int(np.count_nonzero(is_deep)),
        int(np.count_nonzero(least > information)),
    )
    information = np.maximum(information, least)
    target = linear + score / information
    return Worked(eta, target, weight * information, weight * deviance, weight * score, totals)
