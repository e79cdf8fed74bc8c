"""The best ratio λ = α/β for many coordinates, without their spectrum.

Once the equations are reduced to a band B, the evidence at any λ takes only the Cholesky factor of
I + B/λ. So the whole range is searched, on the same grid as with a spectrum. The reduction's errors
go by the largest eigenvalue, so equations that would lose digits to it are left to the spectrum.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev

from eqk._evidence.band import band_norm, reduce_to_band
from eqk._evidence.search import Noise
from eqk._evidence.systems import Equations, column_squares
from eqk._numerics.block import Array
from eqk._numerics.lapack import solve_band
from eqk._numerics.threads import run_all
from eqk._numerics.twins.ratio_search import FLAT, TIE, least_deviance

_FEWEST = 768  # coordinates; with fewer, the spectrum is as quick
_PER_TARGET = 16  # coordinates; likewise, since every λ costs a solve for each target
_RANGE = 1e-8  # of a bound some ten times the largest eigenvalue; above it, nine digits are kept
_LOG_RANGE = 300.0  # within it, no ratio of λ to an eigenvalue overflows
_NEAR = 2.0  # a factor within which to know the least eigenvalue
_NODES = 14  # over two steps; the evidence is analytic to ±πi, so each node gains a digit
_ROUNDING = 1e-15  # of the deviance, for each coordinate


class Ratio(NamedTuple):
    """The outcome of the search."""

    at: float  # log λ
    inflation: float  # without this penalty, no variance would be more than so many times larger


class _Value(NamedTuple):
    """The deviance at one λ is volume + fit."""

    volume: float  # log det(I + B/λ)
    fit: float  # less a constant
    fit_slope: float  # in log λ


class _Profile(NamedTuple):
    """The deviance of banded equations, as a function of log λ."""

    band: Array
    cross: Array
    squares: Array
    noise: Noise

    @np.errstate(all="ignore")  # on the pool's threads too
    def at(self, x: float) -> _Value:
        ratio, (nu, beta, alpha) = math.exp(x), self.noise
        shifted = self.band / ratio
        shifted[:, 0] += 1
        volume, pulls = solve_band(shifted, self.cross)
        mean = pulls / ratio
        explained, cost = (self.cross * mean).sum(axis=0), (pulls * mean).sum(axis=0)
        misfits = self.squares - explained
        if alpha:
            fit = alpha / ratio * misfits + nu * x
            slope = alpha / ratio * (cost - misfits) + nu
        elif beta:
            fit, slope = -beta * explained, beta * cost
        else:
            fit, slope = nu * np.log1p(-explained / self.squares), nu * cost / misfits
        return _Value(volume, float(fit.mean()), float(slope.mean()))

    def over(self, xs: Array) -> Array:
        """Return the fields of `_Value`, as rows."""
        return np.array(run_all(partial(self.at, x) for x in xs.tolist())).T

    def deviance(self, xs: Array) -> Array:
        return self.over(xs)[:2].sum(axis=0)

    def slope_between(self, low: float, high: float) -> Chebyshev:
        """Return the deviance's slope, interpolated over two steps of the grid."""
        xs = low + (high - low) * (chebyshev.chebpts2(_NODES) + 1) / 2
        volumes, _, fit_slopes = self.over(xs)
        # Only the volume is differentiated, since the fit grows with N and so does its rounding.
        volume = Chebyshev.fit(xs, volumes - volumes[0], _NODES - 1)
        return volume.deriv() + Chebyshev.fit(xs, fit_slopes, _NODES - 1)

    def exceeds(self, bound: float) -> bool:
        """Return whether every eigenvalue is above a bound."""
        shifted = self.band.copy()
        shifted[:, 0] -= bound
        try:
            solve_band(shifted, self.cross[:, :1])
        except np.linalg.LinAlgError:
            return False
        return True

    def floor(self, least: float) -> float:
        """Raise a lower bound on the eigenvalues to near the least of them."""
        above = float(self.band[:, 0].min())
        while above > _NEAR * least:
            middle = math.sqrt(least) * math.sqrt(above)
            least, above = (middle, above) if self.exceeds(middle) else (least, middle)
        return least

    def limits(self, least: float, norm: float, least_rests: Array) -> tuple[float, float] | None:
        """Return a range of log λ that holds every maximum, or None if digits would be lost."""
        nu, beta, alpha = self.noise
        mean = solve_band(self.band.copy(), self.cross)[1]
        rests, sizes = self.squares - (self.cross * mean).sum(axis=0), column_squares(mean)
        if not (rests > np.maximum(least_rests, _RANGE * norm * sizes)).all():
            return None
        if alpha:  # the noise variance lies between rest/ν and the whole sum
            low = np.log(alpha * rests.mean() / nu) - 1
            high = np.log(alpha * self.squares.mean()) + 1
        else:
            variances = 1 / beta if beta else rests / nu
            low, high = np.log((variances / sizes).min(initial=least)) - 3, np.log(norm) + FLAT
        return (low, high) if np.abs([low, high, np.log(norm)]).max() < _LOG_RANGE else None


def suits_band(coordinates: int, targets: int, nu: float) -> bool:
    """Return whether a band is quicker than a spectrum, and the rows are enough for one."""
    return max(_FEWEST, _PER_TARGET * targets) <= coordinates < nu


def band_ratio(equations: Equations, prior: Array, noise: Noise) -> Ratio | None:
    """Return the log λ of greatest evidence, or None if it takes a spectrum. Spoil `equations`."""
    scale = 1 / np.sqrt(prior)
    gram, cross = equations.gram, equations.cross * scale[:, None]
    if (scale != 1).any():
        gram *= scale
        gram *= scale[:, None]
    least, diagonal = float((equations.least_pivots / prior).max()), gram.diagonal()
    if not diagonal.min() > max(least, _RANGE * diagonal.max()):  # known before any work
        return None
    band = reduce_to_band(gram, cross)
    profile = _Profile(band, cross, equations.squares, noise)
    norm = band_norm(band)
    least = max(least, _RANGE * norm)
    if not (least > 0 and profile.exceeds(least)):
        return None
    least = profile.floor(least)
    limits = profile.limits(least, norm, equations.least_rests)
    if limits is None:
        return None
    tie = TIE + _ROUNDING * len(band)
    at = least_deviance(profile.deviance, profile.slope_between, *limits, tie)
    return Ratio(at, 1 + math.exp(at) / least)
