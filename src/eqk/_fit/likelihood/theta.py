"""A step of the negative binomial's θ, which is learnt as the excess 1/θ."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqk._fit.likelihood.pulls import Pulls
from eqk._forms.solution import Solution
from eqk._forms.working import Working
from eqk.family._negative_binomial import NegativeBinomial

_MOST_FACTOR = 4.0  # by which one step changes 1/θ
_MOST_EXCESS = 1e12  # at which one count in about 1e11 is above 0
_NEARLY_POISSON = 1e-3  # the excess times a typical mean


class Slope(NamedTuple):
    """That of the evidence, by the excess 1/θ."""

    excess: float
    slope: float
    curvature: float


def slope_at(
    excess: float, solution: Solution, pulls: Pulls, last: Slope | None, is_slow: bool
) -> Slope:
    """With few rows a coefficient, the likelihood's curvature falls short of the secant's.

    The slow search has a secant of its own, which needs steps that owe nothing to earlier ones.
    """
    slope, curvature, expected = pulls.excess
    slope -= pulls.score_slope @ solution.covariance.times(pulls.v[None])[0] / 2
    if is_slow:
        curvature = max(curvature, expected)
    elif last is not None and excess != last.excess:
        secant = (last.slope - slope) / (excess - last.excess)
        if slope * last.slope < 0 or curvature < secant / 2:
            curvature = max(curvature, secant)
        curvature = curvature if curvature > 0 else last.curvature
    return Slope(excess, slope, curvature)


def next_excess(at: Slope, typical: float) -> float:
    """Return 1/θ after a step of Newton's on the evidence. `typical` is about a mean count."""
    excess, slope, curvature = at
    if excess > _MOST_EXCESS and slope > 0:
        raise ValueError(
            "theta cannot be learnt, since the evidence rises as it falls to 0. The counts above 0 "
            "are too few for the flat coefficients, or their weights, which count as rows, are too "
            "small. Give family=NegativeBinomial(theta)."
        )
    found = excess + slope / curvature if curvature > 0 else math.copysign(math.inf, slope)
    if not excess or (found <= 0 and excess * typical < _NEARLY_POISSON):
        return max(found, 0.0)
    return float(np.clip(found, excess / _MOST_FACTOR, excess * _MOST_FACTOR))


def with_excess(working: Working, excess: float) -> Working:
    return replace(working, family=NegativeBinomial(1 / excess if excess > 0 else math.inf))
