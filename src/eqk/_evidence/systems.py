"""What the search for the precisions may ask of a penalised least-squares problem.

G is the Gram matrix of K coordinates u, Λ = diag(penalty), and there are T targets.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from eqk._numerics.block import Array


class InaccurateError(Exception):
    """The normal equations have lost too many digits."""


class Factorisation(ABC):
    """G + Λ, factored."""

    misfits: Array  # (T,): the least penalised sums of squares, Q

    @property
    @abstractmethod
    def mean(self) -> Array:
        """(K, T): the u that attain the least sums."""

    @property
    @abstractmethod
    def variances(self) -> Array:
        """The diagonal of (G + Λ)⁻¹."""

    def rough_variances(self) -> Array | None:
        """Return estimates of those from at least four probes, if that is much quicker."""
        return None

    def shares(self, penalty: Array) -> Array:
        """Return each coordinate's degrees of freedom."""
        return 1 - penalty * self.variances

    @property
    @abstractmethod
    def log_determinant(self) -> float:
        """Of G + Λ."""

    @abstractmethod
    def curvature(self, parts: Array, means: Array) -> Array:
        """Return tr(V·Dᵢ·V·Dⱼ) + 2·Σ mᵀ·Dᵢ·V·Dⱼ·m for all i and j.

        V is (G + Λ)⁻¹, Dᵢ is diag(parts[i]), and the sum is over the columns m of `means`.
        """


class Marginal(NamedTuple):
    """Some coordinates' least-squares problem, once the others are integrated out."""

    inputs: Array  # of any number of rows
    projections: Array  # (rows, T)
    rests: Array  # (T,): the sums of squares that they cannot explain
    resolution: Array  # the norm under which each column is rounding error


class Equations(NamedTuple):
    """The normal equations of some coordinates, once the others are integrated out."""

    gram: Array
    cross: Array  # (coordinates, T)
    squares: Array  # (T,)
    least_pivots: Array  # the squares under which what a column has of its own is rounding error
    least_rests: Array  # (T,): the same for what is left of each target


class System(ABC):
    """A penalised least-squares problem."""

    diagonal: Array  # (K,): of G
    squares: Array  # (T,): each target's sum of squares
    resolution: Array  # (K,): the norm under which each column is rounding error
    target_resolution: Array  # (T,): the same for each target
    weakest: float | None = None  # the least log λ that it can bear, from a penalty's own scale
    is_rough = False  # whether determinants and variances are estimates, which need not agree

    @abstractmethod
    def cross(self) -> Array:
        """Return ΦᵀΩt, (K, T)."""

    @abstractmethod
    def of_targets(self, kept: Array) -> "System":
        """Return the problem of the targets in a mask."""

    @abstractmethod
    def factor(self, penalty: Array) -> Factorisation:
        """Factor the whole."""

    def has_marginal(self, inside: Array) -> bool:
        """Return whether `marginal` can be had for these coordinates."""
        return True

    @abstractmethod
    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        """Integrate out, under their penalty, the coordinates that are not `inside`."""

    def equations(self, inside: Array, penalty: Array) -> Equations | None:
        """Return the same as normal equations, unless that would lose digits."""
        return None


def column_squares(a: Array) -> Array:
    """Return each column's sum of squares."""
    return np.add.reduce(a * a)
