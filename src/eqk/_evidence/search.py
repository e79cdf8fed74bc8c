"""The evidence as a function of one ratio λ, searched over its whole range.

With a spectrum sᵢ², the target's squared projections cᵢ² and tᵢ = λ/(λ + sᵢ²), the penalised sum
of squares is Q = rest + Σ cᵢ²·tᵢ, and −2·log evidence is −Σ log tᵢ + β·Q − ν·log β and a constant.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from eqk._block import Array
from eqk._evidence.systems import Marginal
from eqk._moments.gram import EPSILON

_FLAT = math.log(1e13)  # this far from the spectrum, in log λ, the evidence is flat to rounding
_GRID_STEP = 0.5
_SUBGRID = np.linspace(0, 1, 33)
_LOG_RANGE = 690.0  # of float64


class Noise(NamedTuple):
    """How β follows from λ: it is given; or it is `alpha`/λ; or it takes its best value, ν/Q."""

    nu: int  # N less the flat directions
    beta: float | None = None
    alpha: float | None = None

    def precision(self, ratio: Array | float, misfit: Array | float) -> Array | float:
        if self.beta is not None:
            return self.beta
        return self.nu / misfit if self.alpha is None else self.alpha / ratio

    def deviance(self, ratio: Array | float, misfit: Array | float) -> Array | float:
        """Return β·Q − ν·log β."""
        beta = self.precision(ratio, misfit)
        return beta * misfit - self.nu * np.log(beta)


class Optimum(NamedTuple):
    """A log λ, and the range outside which nothing changes."""

    at: float
    low: float
    high: float


def _spectrum(marginal: Marginal, prior: Array) -> tuple[Array, Array, float]:
    """Return s², c² and the rest, leaving out the directions that are rounding error."""
    scale = 1 / np.sqrt(prior)
    root, resolution = marginal.root * scale, marginal.resolution * scale
    projection, rest = marginal.projection, marginal.rest
    if not root.any():
        return np.empty(0), np.empty(0), rest + float(projection @ projection)
    if len(root) > 32:  # eigh is quicker, and good enough when its result says so
        squares, left = linalg.eigh(root @ root.T, driver="evd", check_finite=False)
        if squares[0] > max(1e-7 * squares[-1], resolution.max() ** 2):
            return squares, (projection @ left) ** 2, rest

    norms = np.abs(root).max(axis=0)
    if norms.max() < 1e5 * norms[norms > 0].min():
        left, values, right, failed = lapack.dgesdd(root, full_matrices=False)
        floor = len(root) * EPSILON * values[0]
    else:
        failed = True
    if failed:  # pivoting grades the matrix, so that QR iteration finds even its smallest values
        q, r, order = linalg.qr(root, mode="economic", pivoting=True, check_finite=False)
        right, values, left = linalg.svd(
            r.T, full_matrices=False, lapack_driver="gesvd", check_finite=False
        )
        left, right, resolution, floor = q @ left.T, right.T, resolution[order], 0
    real = values > np.abs(right) @ resolution + floor
    squares = (projection @ left) ** 2
    return values[real] ** 2, squares[real], rest + float(squares[~real].sum())


class _Profile:
    """−2·log evidence and its slope, for an array of log λ."""

    def __init__(self, s2: Array, c2: Array, rest: float, noise: Noise) -> None:
        self.s2, self.c2, self.rest, self.noise = s2, c2, rest, noise
        self.ones = np.ones(len(s2))

    def value(self, x: Array) -> Array:
        ratio = np.exp(x)
        odds = self.s2 / ratio[:, None]
        misfit = self.rest + (1 / (1 + odds)) @ self.c2
        return np.log1p(odds) @ self.ones + self.noise.deviance(ratio, misfit)

    def slope(self, x: Array) -> Array:
        ratio = np.exp(x)
        total = ratio[:, None] + self.s2
        shrunk, kept = ratio[:, None] / total, self.s2 / total
        dof = kept @ self.ones
        if self.noise.alpha is not None:
            rss = self.rest + (shrunk * shrunk) @ self.c2
            return self.noise.nu - dof - self.noise.alpha / ratio * rss
        beta = self.noise.precision(ratio, self.rest + shrunk @ self.c2)
        return beta * ((shrunk * kept) @ self.c2) - dof

    def limits(self) -> tuple[float, float]:
        """Return a range of log λ that holds every maximum."""
        noise, log_s2 = self.noise, np.log(self.s2)
        interpolates = len(self.s2) >= noise.nu
        if noise.alpha is not None:  # the noise variance lies between rest/ν and the whole sum
            low = math.log(self.rest / noise.nu) + math.log(noise.alpha) - 1
            high = math.log(self.rest + self.c2.sum()) + math.log(noise.alpha) + 1
            if interpolates:
                low = min(max(low, log_s2.min() - _FLAT), high - 1)
        else:
            variance = self.rest / noise.nu if noise.beta is None else 1 / noise.beta
            size = np.logaddexp.reduce(np.log(self.c2) - log_s2)  # of the coefficients, squared
            low, high = min(log_s2.min(), math.log(variance) - size) - 3, log_s2.max() + _FLAT
            if interpolates and noise.beta is None:
                low = log_s2.min() - _FLAT
        return max(low, -_LOG_RANGE), min(high, _LOG_RANGE)

    def polish(self, low: float, high: float) -> float:
        """Return where the slope turns from negative to positive."""
        for _ in range(3):
            x = low + (high - low) * _SUBGRID
            slope = self.slope(x)
            i = max(1, int(np.argmax(slope >= 0)))
            low, high, before, after = x[i - 1], x[i], slope[i - 1], slope[i]
        return float(low + (high - low) * before / (before - after) if before < 0 <= after else low)


def best_ratio(marginal: Marginal, prior: Array, noise: Noise, default: float) -> Optimum:
    """Return the log λ of greatest evidence, or `default` if the data say nothing about it."""
    profile = _Profile(*_spectrum(marginal, prior), noise)
    if not len(profile.s2) and noise.alpha is None:
        return Optimum(default, default, default)
    low, high = profile.limits()
    grid = low + _GRID_STEP * np.arange(math.ceil((high - low) / _GRID_STEP) + 1)
    slope = profile.slope(grid)
    turns = np.flatnonzero((slope[:-1] < 0) & (slope[1:] >= 0))
    candidates = np.array([high, low, *(profile.polish(grid[i], grid[i + 1]) for i in turns)])
    values = profile.value(candidates)
    # An end wins a tie: a maximum that only rounding makes is none.
    best = np.argmax(values <= np.nanmin(values) + 1e-11 + 4 * EPSILON * abs(np.nanmin(values)))
    return Optimum(float(candidates[best]), low, high)
