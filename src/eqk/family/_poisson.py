"""Counts whose variance is their mean."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from eqk._numerics.block import Array, Likelihood
from eqk.family._family import Generalised, log_normal
from eqk.family._threshold import Threshold

_LEAST_MEAN = 1e-10  # of the least target above 0
_MOST_COUNT = 1e308


def _saturated(y: Array) -> Array:
    return np.asarray(special.xlogy(y, y) - y - special.gammaln(y + 1))


_SATURATED = _saturated(np.arange(1024.0))  # most counts are small, and the formula is slow


@dataclass(frozen=True)
class Poisson(Generalised):
    """Targets of 0 or more, with the log link. They need not be whole.

    A row's weight multiplies its log likelihood. Give an exposure as the offset of its log.
    """

    name = "poisson"
    link = "log"
    targets = "0 or more"

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood.COUNT

    def first_guess(self, y: Array, unit: float) -> tuple[Array, Array | None]:
        mean = y + 0.5 * unit
        return np.log(mean) + y / mean - 1, mean

    def depths(self, unit: float) -> tuple[float, float]:
        return math.log(_LEAST_MEAN * unit), math.inf

    def information_slope(self, y: Array, eta: Array) -> Array:
        return self.mean(eta)

    def saturated(self, y: Array, weights: Array | None, beta: float) -> float:
        counts = np.minimum(y, len(_SATURATED) - 1).astype(np.intp)
        terms, others = _SATURATED.take(counts, mode="clip"), np.flatnonzero(counts != y)
        terms[others] = _saturated(y[others])
        return float(terms.sum() if weights is None else weights @ terms)

    def _precision(self, weights: Array, beta: float) -> Array:
        return np.ones(weights.shape)

    def _moments(self, link: Array, std: Array, precision: Array) -> tuple[Array, Array]:
        mean, spread = log_normal(link, std, self.excess)
        return mean, np.hypot(np.sqrt(mean), spread)

    def _quantile(self, p: float, link: Array, std: Array, precision: Array) -> Array:
        # A count is at most k if event k + 1 comes late.
        theta = 1 / self.excess if self.excess else math.inf
        threshold = Threshold(lambda k, _: (np.log1p(k), k + 1, theta), lambda v, _: np.expm1(v))
        count = threshold.search(p, link, std, precision, 0, _MOST_COUNT)
        return np.where(count < _MOST_COUNT, count, np.inf)
