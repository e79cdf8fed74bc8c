"""Counts that vary more than Poisson's."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from eqk._numerics.block import Array
from eqk._support.errors import positive
from eqk.family._poisson import Poisson

_GAP = np.polynomial.Polynomial([(-1) ** k / (k + 2) for k in range(10)])
# ψ(x) = log x − 1/2x − Σ coefficient / x^power
_STIRLING = {2: 1 / 12, 4: -1 / 120, 6: 1 / 252, 8: -1 / 240, 10: 1 / 132}
_STIRLING_FROM = 15.0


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
        terms = _stirling_rest(y + theta) - _stirling_rest(theta) - np.log1p(y / theta) / 2
        beyond = float(terms.sum() if weights is None else weights @ terms)
        return super().saturated(y, weights, beta) + beyond

    def excess_slopes(self, y: Array, eta: Array) -> Array:
        """Return ∂ℓ, −∂²ℓ, ∂s and ∂W by the excess 1/θ, as rows. s and W are ∂ℓ/∂η and −∂s/∂η."""
        mean, excess = self.mean(eta), self.excess
        damping = 1 / (1 + excess * mean)
        of_score = -(y - mean) * mean * damping**2
        of_information = mean * damping**2 * (y - 2 * mean * damping * (1 + excess * y))
        if not excess:
            first, second = (np.square(y - mean) - y) / 2, np.square(mean) / 2
            return np.stack([first, second, of_score, of_information])
        # ℓ at y = 1 is ℓ at 0 less log(1 + μ/θ). Taken so, nothing cancels at a small mean.
        is_one = y == 1
        y, of_one = np.where(is_one, 0.0, y), is_one * mean * damping
        # ∂ℓ = θ²·(d − log(1 + d)) − θ²·(r(y + θ) − r(θ)), with d = (y − μ)/(θ + μ), r = ψ − log.
        residual = (y - mean) * damping
        gap, gap_slope = _log_gap(excess * residual, (1 + excess * y) * damping)
        rest, rest_slope = _digamma_gap(y, excess)
        first = residual**2 * gap - rest - of_one
        second = residual**2 * damping * (2 * mean * gap - residual * gap_slope) + rest_slope
        return np.stack([first, second - of_one**2, of_score, of_information])


def _stirling_rest(x: Array | float) -> Array:
    """Return log Γ(x) − (x − ½)·log x + x − ½·log 2π."""
    small, inverse = np.minimum(x, _STIRLING_FROM), 1 / np.maximum(x, _STIRLING_FROM)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small
    series = sum(each * inverse ** (power - 1) / (power - 1) for power, each in _STIRLING.items())
    return np.where(x < _STIRLING_FROM, direct - math.log(2 * math.pi) / 2, series)


def _log_gap(d: Array, ratio: Array) -> tuple[Array, Array]:
    """Return (d − log(1 + d)) / d² and its slope. `ratio` is 1 + d, which may be tiny."""
    is_small = np.abs(d) < 0.03
    small, large = np.where(is_small, d, 0.0), np.where(is_small, 1.0, d)
    gap = (1 - np.log(ratio) / large) / large
    slope = (1 / ratio - 2 * gap) / large
    return np.where(is_small, _GAP(small), gap), np.where(is_small, _GAP.deriv()(small), slope)


def _digamma_gap(y: Array, excess: float) -> tuple[Array, Array]:
    """Return θ²·(r(y + θ) − r(θ)) and its slope by 1/θ, where r(x) = ψ(x) − log x."""
    theta, growth, shrink = 1 / excess, np.log1p(excess * y), 1 / (1 + excess * y)
    if theta < _STIRLING_FROM:
        gap = special.digamma(y + theta) - special.digamma(theta) - growth
        bend = special.zeta(2, y + theta) - special.zeta(2, theta) + excess**2 * y * shrink
        return theta**2 * gap, -(theta**3) * (2 * gap + theta * bend)
    gap, slope = y * shrink / 2, -np.square(y * shrink) / 2
    for power, coefficient in _STIRLING.items():
        fall, scale = -np.expm1(-power * growth), coefficient * excess ** (power - 2)
        gap += scale * fall
        slope += scale * ((power - 2) * theta * fall + power * y * shrink * (1 - fall))
    return gap, slope
