"""What the evidence needs beyond the working model, whose weights move with the mode.

With V = β·S, it is v = Σ ω·W′·(φᵀVφ)·φ, where W′ is the slope of the observed information in η.
"""

import math
from typing import NamedTuple

import numpy as np

from eqk._engine import fold
from eqk._fit.likelihood.scoring import Penalties
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk.family._negative_binomial import NegativeBinomial

_MOST_FACTOR = 4.0  # by which one step changes 1/θ
_NEARLY_POISSON = 1e-3  # the excess times a typical mean


class Pulls(NamedTuple):
    """Sums over the rows. The last two are 0 unless θ is learnt."""

    v: Array
    score_slope: Array  # Σ ω·φ·∂s, by the excess 1/θ
    excess: Array  # the slope of the evidence in it at a fixed mode, and the likelihood's curvature


def pulls_of(training: Training, working: Working, solution: Solution, learns_theta: bool) -> Pulls:
    """Make the pass, which costs as much as the leverages. The point has the solution's origin."""
    design, family, drop = working.design, working.family, training.drop
    root, order = solution.root.for_rows(design), design.layout.order
    linear = np.append(working.point.columns, 0)

    @np.errstate(all="ignore")
    def task(chunk: Chunk) -> tuple[Array, Array]:
        block = working.block(chunk, drop)
        assert block.y is not None and block.link is not None
        y, offset = block.y.astype(np.float64, copy=False), block.link.offset
        weights, block = 1.0 if block.weights is None else block.weights, block._replace(link=None)
        squares, eta = np.empty((2, chunk.n))
        design.check(root.norms(block, linear, squares, eta), chunk, drop=drop)
        eta += 0 if offset is None else offset
        slopes, excess = [family.information_slope(y, eta) * squares], np.zeros(2)
        counts = ~np.isnan(eta) & (weights > 0)
        if learns_theta and isinstance(family, NegativeBinomial):
            first, second, of_score, of_information = family.excess_slopes(y, eta)
            slopes.append(of_score)
            excess = np.stack([first - of_information * squares / 2, second])
            excess = np.sum(weights * excess, axis=1, where=counts)
        operand, sums = np.where(counts, weights * np.array(slopes), 0).T, np.zeros((2, order))
        outcome = kernels().weighted_sums(block, operand, sums[: len(slopes)])
        design.check(outcome, chunk, drop=drop)
        return sums[:, :-1], excess

    work = design.work(design.nonzeros**2 + 300, per_task=8 * order, temporaries=12)
    found = fold(training.rows, task, lambda a, b: (a[0] + b[0], a[1] + b[1]), work)
    assert found is not None
    (v, score_slope), excess = found
    return Pulls(v, score_slope, excess)


def tilt_of(solution: Solution, penalties: Penalties, pulls: Pulls) -> Array:
    """Return what the slope of −2·log evidence gains, in the log of each α."""
    return -penalties.products(solution.mean[:, 0], solution.covariance.times(pulls.v[None])[0])


def next_excess(excess: float, solution: Solution, pulls: Pulls, typical: float) -> float:
    """Return 1/θ after a step of Newton's on the evidence. `typical` is about a mean count."""
    slope, curvature = pulls.excess
    slope -= pulls.score_slope @ solution.covariance.times(pulls.v[None])[0] / 2
    found = excess + slope / curvature if curvature > 0 else math.copysign(math.inf, slope)
    if not excess or (found <= 0 and excess * typical < _NEARLY_POISSON):
        return max(found, 0.0)
    return float(np.clip(found, excess / _MOST_FACTOR, excess * _MOST_FACTOR))
