"""The pass that completes the evidence's slope.

The working model's evidence lacks what the weights' dependence on the mode adds to its slope. With
V = β·S, that follows from v = Σ ω·W′·(φᵀVφ)·φ, where W′ is the slope of the information in η.
"""

from typing import NamedTuple

import numpy as np

from eqk._engine import fold
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk.family._negative_binomial import NegativeBinomial


class Pulls(NamedTuple):
    """Sums over the rows. The last two are 0 unless θ is learnt."""

    origin: Array
    v: Array
    score_slope: Array  # Σ ω·φ·∂s, by the excess 1/θ
    # The evidence's slope in it at a fixed mode; the likelihood's curvature, and about its mean.
    excess: Array


def pulls_at(training: Training, working: Working, solution: Solution, learns_theta: bool) -> Pulls:
    """Make the pass, which costs as much as the leverages. The point has the solution's origin."""
    design, family, drop = working.design, working.family, training.drop
    root, order = solution.root.for_sums(design), design.layout.order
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
        slopes, excess = [family.information_slope(y, eta) * squares], np.zeros(3)
        counts = ~np.isnan(eta) & (weights > 0)
        if learns_theta and isinstance(family, NegativeBinomial):
            first, second, of_score, of_information = family.excess_slopes(y, eta)
            slopes.append(of_score)
            expected = np.square(1 / (np.exp(-eta) + family.excess)) / 2
            excess = np.stack([first - of_information * squares / 2, second, expected])
            excess = np.sum(weights * excess, axis=1, where=counts)
        operand, sums = np.where(counts, weights * np.array(slopes), 0).T, np.zeros((2, order))
        outcome = kernels().weighted_sums(block, operand, sums[: len(slopes)])
        design.check(outcome, chunk, drop=drop)
        return sums[:, :-1], excess

    work = design.work(design.nonzeros**2 + 300, per_task=8 * order, temporaries=12)
    found = fold(training.rows, task, lambda a, b: (a[0] + b[0], a[1] + b[1]), work)
    assert found is not None
    (v, score_slope), excess = found
    return Pulls(working.point.origin, v, score_slope, excess)
