"""Positive amounts whose spread is in proportion to their mean."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from eqk._numerics.block import Array, Likelihood
from eqk.family._family import Generalised, log_normal
from eqk.family._threshold import Threshold

_STEP = 1e-10  # between the logs of the targets among which a quantile is sought
_REACH = 750 / _STEP  # the steps to 0 and to infinity, in float64
_THRESHOLD = Threshold(lambda k, shape: (k * _STEP, math.inf, shape), lambda v, _: v / _STEP)


@dataclass(frozen=True)
class Gamma(Generalised):
    """Targets above 0, with the log link and the shape β·ω. 1/β is Pearson's dispersion."""

    name = "gamma"
    link = "log"
    has_dispersion = True
    targets = 'above 0; for amounts that may be 0, use family="poisson" with robust errors'

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood.GAMMA

    def are_outside(self, y: Array) -> Array:
        return y <= 0

    def first_guess(self, y: Array, unit: float) -> tuple[Array, Array | None]:
        return np.log(y), None

    def depths(self, unit: float) -> tuple[float, float]:
        return -math.inf, math.inf

    def information_slope(self, y: Array, eta: Array) -> Array:
        return -np.exp(np.log(y) - eta)

    def saturated(self, y: Array, weights: Array | None, beta: float) -> float:
        if weights is not None:
            y, weights = y[weights > 0], weights[weights > 0]
        shape = beta if weights is None else beta * weights
        return float(np.sum(shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y)))

    def _moments(self, link: Array, std: Array, precision: Array) -> tuple[Array, Array]:
        return log_normal(link, std, 1 / precision)

    def _quantile(self, p: float, link: Array, std: Array, precision: Array) -> Array:
        return np.exp(_STEP * _THRESHOLD.search(p, link, std, precision, -_REACH, _REACH))
