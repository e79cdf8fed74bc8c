"""The test that a smooth term's curve is zero, of Wood (2013), Biometrika 100, 221–228.

Most directions of such a term are shrunk to nothing, and would only dilute an ordinary test. This
one keeps as many of the curve's leading directions as the term has degrees of freedom.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from eqk._design.part import Part
from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._posterior.estimates.freedom import Freedom
from eqk._posterior.estimates.priors import penalised, prior_parts, whitened_by_prior
from eqk._posterior.model import Model

_SINGULAR = 1e-11  # of the largest eigenvalue
_NODES = 48  # in each of two dimensions
_WHOLE = 1e-4  # a rank so near a whole number is that number


def rank_of(solution: Solution, part: Part) -> float:
    """Return the term's share of tr(2F − F²), where F = I − S·A has its `dof` for a trace."""
    root = whitened_by_prior(solution, part, np.eye(part.size))
    rows = np.zeros((len(root), solution.design.layout.depth))
    rows[:, part.span] = root
    gains = solution.root.times(rows).T
    twice = np.einsum("iaa->", prior_parts(solution, penalised(solution), gains))
    return float(solution.term_dofs[part.place] + np.einsum("ab,ba->", rows, gains) - twice)


def values_over_rows(model: Model, part: Part) -> Array:
    """Return R, such that ‖R·w‖ is the norm over the training rows of the term's centred curve."""
    gram = model.sums.gram
    sums, products = gram.sums[part.span], gram.among(part.span)
    products = products - np.outer(sums, sums) / gram.weight
    if not model.solution.intercept:
        means = sums / gram.weight + gram.shift[part.span]
        products += gram.weight * np.outer(means, means)
    values, vectors = np.linalg.eigh(products)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _tail(statistic: float, whole: int, fraction: float, df: float) -> float:
    """Return the chance that χ²(whole − 1) + a·χ²(1) + b·χ²(1), over χ²(df)/df, is as large.

    The sum is χ²(whole + 1) times a mean of its weights, in a direction that is uniform.
    """
    count, weights, means = whole, np.ones(1), np.ones(1)
    if fraction:
        nodes, weights = special.roots_sh_legendre(_NODES)
        shares = 1 - nodes**2 if whole > 1 else np.ones(_NODES)  # of the last two, in the whole
        if whole > 1:
            weights = weights * (whole - 1) * nodes ** (whole - 2)
        angles = np.pi * (np.arange(_NODES) + 0.5) / _NODES
        of_last = (1 + fraction + math.sqrt(1 - fraction**2) * np.cos(angles)) / 2
        count, means = whole + 1, 1 + np.outer(of_last - 1, shares)
    if math.isinf(df):
        tails = special.chdtrc(count, statistic / means)
    else:
        tails = special.fdtrc(count, df, statistic / (count * means))
    return float(np.mean(tails @ weights) / weights.sum())


class Curve(NamedTuple):
    """What the test needs of estimates that are one smooth term's coefficients or values."""

    values: Array | None  # turns coefficients into the curve; None if the estimates are that
    rank: float
    shrinkage: Array  # (estimates, estimates, targets): the prior's part, where errors lack it
    freedom: Freedom

    def _spectrum(self, covariance: Array) -> tuple[Array, Array]:
        """Return the curve's real eigenvalues from the largest down, and rows for their axes."""
        turn = np.eye(len(covariance)) if self.values is None else self.values
        values, vectors = np.linalg.eigh(turn @ covariance @ turn.T)
        real = np.flatnonzero(values > _SINGULAR * values.max(initial=0))[::-1]
        return values[real], vectors.T[real] @ turn

    def leading(self, kernel: Array) -> tuple[float, Array]:
        """Return the rank, unless the estimates are too few for it, and the axes that it takes."""
        axes = self._spectrum(kernel)[1]
        rank = min(max(1.0, self.rank), len(axes))
        if abs(rank - round(rank)) < _WHOLE:
            rank = round(rank)
        return rank, axes[: math.ceil(rank)]

    def test(
        self, estimate: Array, covariance: Array, rank: float, df: float
    ) -> tuple[float, float]:
        """Return the F statistic and its p-value."""
        if np.isnan(covariance).any():
            return math.nan, math.nan
        values, axes = self._spectrum(covariance)
        whole, fraction = int(rank), rank % 1
        if not 0 < rank <= len(values):
            return math.nan, math.nan
        scores = axes @ estimate / np.sqrt(values)
        statistic, crossed = float(scores[:whole] @ scores[:whole]), 0.0
        if fraction:
            statistic += fraction * scores[whole] ** 2
            crossed = math.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
        # The sign of an eigenvector is arbitrary, so both are tried.
        tails = [_tail(statistic + sign * crossed, whole, fraction, df) for sign in (1, -1)]
        return statistic / rank, sum(tails) / 2
