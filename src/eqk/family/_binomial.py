"""Yes or no, and shares of several trials."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from eqk._numerics.block import Array, Likelihood
from eqk._support.errors import one_of
from eqk.family._family import Generalised
from eqk.family._logit_normal import logit_normal
from eqk.family._threshold import TIE, Threshold

_DEPTHS = {"logit": 23.0, "probit": 6.4}  # where a chance is 1e-10

# At most k of n uniform draws are below μ if the next in order, a Beta(k + 1, n − k), is above it.
_LOGIT = Threshold(
    lambda k, n: (np.log((k + 1) / (n - k)), k + 1, n - k),
    lambda v, n: (n + 1) * special.expit(v) - 1,
)
_PROBIT = replace(
    _LOGIT,
    to_link=lambda v: np.copysign(special.ndtri(special.expit(-np.abs(v))), v),
    from_link=lambda eta: special.log_ndtr(eta) - special.log_ndtr(-eta),
)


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
    targets = (
        "from 0 to 1; for two codes, compare y with the one that means yes, and for counts, give "
        "the share as y and the trials as weights"
    )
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

    def _moments(self, link: Array, std: Array, precision: Array) -> tuple[Array, Array]:
        # Of the rarer outcome, whose chance keeps its digits.
        if self.link == "logit":
            rare, between = logit_normal(-np.abs(link), std)
            within = rare * (1 - rare) - between
        else:
            score = -np.abs(link) / np.hypot(1, std)
            rare = special.ndtr(score)
            within = 2 * special.owens_t(score, 1 / np.sqrt(1 + 2 * np.square(std)))
            between = rare * (1 - rare) - within
        variance = np.maximum(between, 0) + np.maximum(within, 0) / precision
        return np.where(link > 0, 1 - rare, rare), np.sqrt(variance)

    def _quantile(self, p: float, link: Array, std: Array, precision: Array) -> Array:
        trials, count = np.maximum(np.rint(precision), 1), np.empty_like(link)
        one, many = trials == 1, trials > 1
        side = 1 if p <= 0.5 else -1
        tail = self._moments(-side * link[one], std[one], trials[one])[0]
        count[one] = side * special.ndtri(tail) + TIE < special.ndtri(p)
        threshold = _LOGIT if self.link == "logit" else _PROBIT
        count[many] = threshold.search(p, link[many], std[many], trials[many], 0, trials[many])
        return count / trials
