"""A term's prior, and what the term may consult to give it."""

from collections.abc import Sequence
from typing import NamedTuple

from eqk._block import Array


class Prior(NamedTuple):
    """Coordinates u in which a term's constraint is gone and its penalties are diagonal.

    The coefficients of the `kept` features are rotation·u, and the others are 0. The precision of
    u is the diagonal Σ αᵢ·penalties[i], so a coordinate that no penalty reaches is flat.
    """

    penalties: Array  # (penalties, coordinates)
    rotation: Array | None = None  # orthonormal columns; None for the identity
    kept: Array | None = None  # None for all


class Spread(NamedTuple):
    """Weighted statistics of some features, over the training rows."""

    sums: Array  # only for terms that are sparse: the others are shifted first
    variances: Array  # 0 where lost in rounding
    mean_squares: Array

    def of(self, span: slice) -> "Spread":
        """Return those of some of the features."""
        return Spread(self.sums[span], self.variances[span], self.mean_squares[span])


class Context(NamedTuple):
    """The model around a term."""

    alphas: Sequence[float | None]  # of its own penalties; None is to be learnt
    intercept: bool
    spread: Spread  # of its own features
