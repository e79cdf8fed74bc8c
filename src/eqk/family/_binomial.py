"""Yes or no, and shares of several trials."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from eqk._numerics.block import Array, Likelihood
from eqk._support.errors import one_of
from eqk.family._family import Generalised

_DEPTHS = {"logit": 23.0, "probit": 6.4}  # where a chance is 1e-10


@dataclass(frozen=True)
class Binomial(Generalised):
    """Targets from 0 to 1. A row's weight is the number of trials behind its share.

    A target of two text labels or truth values works too: the later label, or True, is 1.

    Parameters
    ----------
    link : {"logit", "probit"}
    """

    link: str = "logit"

    name = "binomial"
    targets = "from 0 to 1; for counts, give the share as y and the trials as weights"
    bounds = (0.0, 1.0)

    def __post_init__(self) -> None:
        one_of("link", self.link, tuple(_DEPTHS))

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood[self.link.upper()]

    def mean(self, eta: Array) -> Array:
        return special.expit(eta) if self.link == "logit" else special.ndtr(eta)

    def slope(self, eta: Array) -> Array:
        if self.link == "logit":
            return special.expit(eta) * special.expit(-eta)
        return np.exp(-0.5 * np.square(eta)) / math.sqrt(2 * math.pi)

    def first_guess(self, y: Array, unit: float) -> tuple[Array, Array | None]:
        slope = self.slope(np.zeros(1))  # Newton's step from η = 0
        return (y - 0.5) / slope, 4 * slope**2

    def depths(self, unit: float) -> tuple[float, float]:
        return -_DEPTHS[self.link], _DEPTHS[self.link]

    def information_slope(self, y: Array, eta: Array) -> Array:
        if self.link == "logit":
            return -self.slope(eta) * np.tanh(eta / 2)

        def of_one(eta: Array) -> Array:
            ratio = math.sqrt(2 / math.pi) / special.erfcx(-eta / math.sqrt(2))
            return ratio * (1 - (eta + ratio) * (eta + 2 * ratio))

        return y * of_one(eta) - (1 - y) * of_one(-eta)

    def saturated(self, y: Array, weights: Array | None, beta: float) -> float:
        is_share = (y > 0) & (y < 1)
        y, trials = y[is_share], 1.0 if weights is None else weights[is_share]
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return float(np.sum(ways + trials * (y * np.log(y) + (1 - y) * np.log1p(-y))))
