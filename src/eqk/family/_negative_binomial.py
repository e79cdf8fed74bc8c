"""Counts that vary more than Poisson's."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from eqk._numerics.block import Array
from eqk._support.errors import positive
from eqk.family._poisson import Poisson


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts of variance μ + μ²/θ, with the log link.

    Parameters
    ----------
    theta : float, optional
        By default it is learnt, and `post.family.theta` has it. It is infinite, and the fit is
        Poisson's, if the counts vary no more than Poisson's would.
    """

    theta: float | None = None

    name = "negative_binomial"

    def __post_init__(self) -> None:
        if self.theta is not None and self.theta != math.inf:
            object.__setattr__(self, "theta", positive("theta", self.theta))

    @property
    def excess(self) -> float:
        return 0.0 if self.theta is None else 1 / self.theta

    def information_slope(self, y: Array, eta: Array) -> Array:
        mean = self.mean(eta)
        damping = 1 / (1 + self.excess * mean)
        return mean * damping * (1 + self.excess * y) * damping * (2 * damping - 1)

    def saturated(self, y: Array, weights: Array | None, beta: float) -> float:
        if not self.excess:
            return super().saturated(y, weights, beta)
        theta = 1 / self.excess
        ways = -np.log(y + theta) - special.betaln(y + 1, theta)
        terms = ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        return float(terms.sum() if weights is None else weights @ terms)

    def excess_slopes(self, y: Array, eta: Array) -> Array:
        """Return ∂ℓ, −∂²ℓ, ∂s and ∂W by the excess 1/θ, as rows. s and W are ∂ℓ/∂η and −∂s/∂η."""
        mean, excess = self.mean(eta), self.excess
        damping = 1 / (1 + excess * mean)
        of_score = -(y - mean) * mean * damping**2
        of_information = mean * damping**2 * (y - 2 * mean * damping * (1 + excess * y))
        if not excess:
            first, second = (np.square(y - mean) - y) / 2, np.square(mean) / 2
            return np.stack([first, second, of_score, of_information])
        theta = 1 / excess
        by_theta = special.digamma(y + theta) - special.digamma(theta) - np.log1p(excess * mean)
        by_theta += (mean - y) / (theta + mean)
        bend = special.zeta(2, y + theta) - special.zeta(2, theta) + excess - 1 / (theta + mean)
        bend -= (mean - y) / np.square(theta + mean)
        first, second = -(theta**2) * by_theta, -(theta**3) * (2 * by_theta + theta * bend)
        return np.stack([first, second, of_score, of_information])
