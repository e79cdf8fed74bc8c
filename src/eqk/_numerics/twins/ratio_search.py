"""The evidence as a function of one ratio λ, searched over its whole range.

With a spectrum sᵢ², the target's squared projections cᵢ² and tᵢ = λ/(λ + sᵢ²), the penalised sum
of squares is Q = rest + Σ cᵢ²·tᵢ, and −2·log evidence is −Σ log tᵢ + β·Q − ν·log β and a constant.
Over several targets, it is the mean of theirs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape, require

FLAT = math.log(1e13)  # this far from the spectrum, in log λ, the evidence is flat to rounding
GRID_STEP = 0.5  # in log λ
TIE = 1e-11  # in the deviance; with its rounding, a smaller difference is none
_SUBGRID = 33  # points
_LOG_RANGE = 690.0  # of float64

Curve = Callable[[Array], Array]  # of an array of log λ


def _turns(slope: Curve, low: float, high: float, rounds: int = 4) -> list[float]:
    """Return where the slope turns from negative to positive."""
    x = np.linspace(low, high, _SUBGRID)
    slopes = slope(x)
    found: list[float] = []
    for i in np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0)):
        finer = _turns(slope, x[i], x[i + 1], rounds - 1) if rounds > 1 else []
        found += finer or [x[i] + (x[i + 1] - x[i]) * slopes[i] / (slopes[i] - slopes[i + 1])]
    return found


def least_deviance(
    deviance: Curve,
    slope_between: Callable[[float, float], Curve],
    low: float,
    high: float,
    tie: float = TIE,
) -> float:
    """Return the log λ of least deviance in a range: find its dips on a grid, and polish each.

    `slope_between(a, b)` gives the deviance's slope, which need hold only on those two steps.
    """
    grid = np.linspace(low, high, max(math.ceil((high - low) / GRID_STEP), 1) + 1)
    values = np.nan_to_num(deviance(grid), nan=np.inf, posinf=np.inf)
    tie += 4 * np.spacing(1.0) * abs(values.min())
    padded = np.pad(values, 1, constant_values=np.inf)
    dips = (values <= padded[:-2]) & (values < padded[2:])
    dips &= np.abs(values - values[-1]) > tie
    candidates = [high, low]  # an end wins a tie: a maximum that only rounding makes is none
    for i in np.flatnonzero(dips).tolist():
        ends = grid[max(i - 1, 0)], grid[min(i + 1, len(grid) - 1)]
        candidates += _turns(slope_between(*ends), *ends) or [grid[i]]
    values = deviance(np.array(candidates))
    return float(candidates[np.argmax(values <= np.fmin.reduce(values) + tie)])


class _Profile(NamedTuple):
    """−2·log evidence and its slope, for an array of log λ."""

    s2: Array
    c2: Array  # (spectrum, targets)
    rests: Array
    nu: float
    beta: float
    alpha: float

    def precision(self, ratio: Array, misfit: Array) -> Any:
        return self.beta or (self.alpha / ratio[:, None] if self.alpha else self.nu / misfit)

    def deviance(self, x: Array) -> Array:
        ratio = np.exp(x)
        odds = self.s2 / ratio[:, None]
        misfit = self.rests + (1 / (1 + odds)) @ self.c2
        beta = self.precision(ratio, misfit)
        return np.log1p(odds).sum(axis=1) + (beta * misfit - self.nu * np.log(beta)).mean(axis=1)

    def slope(self, x: Array) -> Array:
        ratio = np.exp(x)
        total = ratio[:, None] + self.s2
        shrunk, kept = ratio[:, None] / total, self.s2 / total
        dof = kept.sum(axis=1)
        if self.alpha:
            rss = (self.rests + shrunk**2 @ self.c2).mean(axis=1)
            return self.nu - dof - self.alpha / ratio * rss
        beta = self.precision(ratio, self.rests + shrunk @ self.c2)
        return (beta * ((shrunk * kept) @ self.c2)).mean(axis=1) - dof

    def limits(self) -> tuple[float, float]:
        """Return a range of log λ that holds every maximum."""
        log_s2, interpolates = np.log(self.s2), len(self.s2) >= self.nu
        if self.alpha:  # the noise variance lies between rest/ν and the whole sum
            low = np.log(self.rests.mean() / self.nu) + math.log(self.alpha) - 1
            high = np.log((self.rests + self.c2.sum(axis=0)).mean()) + math.log(self.alpha) + 1
            if interpolates:
                low = min(max(low, log_s2.min() - FLAT), high - 1)
        elif interpolates and not self.beta:
            low, high = log_s2.min() - FLAT, log_s2.max() + FLAT
        else:
            variance = 1 / self.beta if self.beta else self.rests / self.nu
            # The coefficients' squares, times the least s².
            sizes = (self.s2.min() / self.s2) @ self.c2
            below = np.fmin.reduce(np.log(variance) - np.log(sizes), initial=0)
            low, high = log_s2.min() + below - 3, log_s2.max() + FLAT
        return float(max(low, -_LOG_RANGE)), float(min(high, _LOG_RANGE))


@np.errstate(all="ignore")
def search_ratio(
    s2: Array, c2: Array, rests: Array, nu: float, beta: float, alpha: float
) -> tuple[float, float, float]:
    """Return the log λ of greatest evidence, and the range outside which nothing changes.

    β is `beta`, or else `alpha`/λ; if both are 0, each target's takes its best value, ν/Q.
    """
    check_shape((len(s2),), s2=s2)
    check_shape((len(s2), len(rests)), c2=c2)
    check_shape((len(rests),), rests=rests)
    require(len(rests) > 0, "there must be a target")
    profile = _Profile(s2, c2, rests, nu, beta, alpha)
    low, high = profile.limits()
    return least_deviance(profile.deviance, lambda *_: profile.slope, low, high), low, high
