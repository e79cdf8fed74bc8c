"""What is known of Σ ω·z·zᵀ, whatever form holds it."""

import functools
import math
import sys
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.layout import Layout
from eqk._numerics.moments.forgetting import LEAST_SQUARES

EPSILON = sys.float_info.epsilon

# How far a sum may err, as a part of its squares.
PLAIN_ROUNDINGS = 8  # times eps, in plain doubles
PRECISE_ROUNDINGS = 200  # times eps², in double-double

_LEAST_VARIANCE = 1e-13  # of the mean square; less is rounding error
_LARGEST = 1e290  # sum of squares
_TINY = 1e-120  # a column that has had larger values, and has no squares, is constant or has faded
_EVERY = slice(None)


@functools.lru_cache(64)
def _layout(depth: int, n_targets: int) -> Layout:
    return Layout([depth - 1], n_targets)


class Summed(ABC):
    """The weighted Gram matrix of z = [1, φ, t] − shift.

    Vectors have an entry for each of the `depth` inputs [1, φ], and then for each target.
    """

    shift: Array
    # The part of the diagonal that was summed in plain doubles: entry (i, j) may be wrong by
    # about eps·√(rounded[i]·rounded[j]).
    rounded: Array
    extent: Array  # a magnitude that each column has reached, to tell underflow from zero
    count: int  # of ω > 0
    log_weight: float  # Σ log ω over those
    discounted_count: float | None  # None unless some of the rows were scaled

    @property
    @abstractmethod
    def depth(self) -> int: ...

    @property
    @abstractmethod
    def n_targets(self) -> int: ...

    @property
    @abstractmethod
    def diagonal(self) -> Array:
        """Σ ω·z²."""

    @property
    @abstractmethod
    def sums(self) -> Array:
        """Σ ω·z."""

    @property
    @abstractmethod
    def weight(self) -> float:
        """Σ ω."""

    @property
    @abstractmethod
    def cross(self) -> Array:
        """The targets' products with the inputs, T × depth."""

    @abstractmethod
    def among(self, span: slice) -> Array:
        """Return the products of one term's inputs with each other."""

    @abstractmethod
    def gradient(self, w: Array) -> Array:
        """Return Σ ω·[1, φ]·(t − [1, φ]·w), for w of shape (depth, T)."""

    def residual_squares(self, w: Array) -> Array:
        """Return each target's Σ ω·(t − [1, φ]·w)²."""
        explained = np.einsum("ij,ij->j", w, self.cross.T + self.gradient(w))
        return np.maximum(self.diagonal[self.depth :] - explained, 0)

    @abstractmethod
    def copy(self) -> Self:
        """Return one that may be changed without changing this."""

    @abstractmethod
    def scaled(self, c: float) -> Self:
        """Return that of these rows with their likelihood raised to the power c."""

    @abstractmethod
    def target(self, j: int) -> Self:
        """Return a copy that has only one of the targets."""

    def norms(self, shift: Array, queries: Array) -> Array:
        """Return the norms of the queries' products with the rows, for inputs at another shift.

        One is NaN if it cannot be had quickly from the sums, with its digits.
        """
        return np.full(len(queries), np.nan)

    @property
    def rounded_share(self) -> float:
        """The part of the rows' weight that was summed in plain doubles."""
        return float(self.rounded[0] / (self.weight or 1))

    @property
    def layout(self) -> Layout:
        """Where the inputs and the targets lie in a vector."""
        return _layout(self.depth, self.n_targets)

    @property
    def effective(self) -> float:
        """The N of the evidence: the count of rows, each times its discount."""
        return float(self.count) if self.discounted_count is None else self.discounted_count

    @property
    def is_discounted(self) -> bool:
        return self.discounted_count is not None

    @property
    def typical_weight(self) -> float:
        """The geometric mean of the weights that count, without their discounts."""
        return math.exp(self.log_weight / self.effective) if self.log_weight else 1.0

    @property
    def has_unit_weights(self) -> bool:
        """Whether every weight that counts is 1, as it is if both kinds of mean are."""
        return not self.log_weight and math.isclose(self.weight, self.effective)

    def raw_squares(self, columns: slice = _EVERY) -> Array:
        """Return each column's Σ ω·x², without the shift."""
        shift = self.shift[columns]
        squares = self.diagonal[columns] + shift * (2 * self.sums[columns] + shift * self.weight)
        return np.maximum(squares, 0)

    def spread(self) -> tuple[Array, Array, Array]:
        """Return each column's weighted sum, variance and mean square."""
        weight = self.weight or 1
        squares = self.diagonal / weight
        variances = squares - (self.sums / weight) ** 2
        variances[variances <= _LEAST_VARIANCE * squares] = 0
        return self.sums, variances, self.raw_squares() / weight

    @np.errstate(all="ignore")
    def overflowed(self) -> Array:
        """Return the columns whose squares are too large."""
        return (~(self.diagonal + self.shift**2 * self.weight < _LARGEST)).nonzero()[0]

    def underflowed(self) -> list[int]:
        """Return the columns that are not zero, but whose squares are too small."""
        if not len(small := (self.diagonal < LEAST_SQUARES).nonzero()[0]):
            return []
        extents = self.extent[small]
        return small[(extents > 0) & (extents < _TINY)].tolist()

    @property
    def is_precise(self) -> bool:
        """Whether all of it was summed in double-double."""
        return not np.count_nonzero(self.rounded)

    def floor(self, columns: slice = _EVERY) -> Array:
        """Return, for each column, the sum of squares that this matrix cannot tell from zero."""
        precision = (PRECISE_ROUNDINGS + 4 * (self.depth + 1)) * EPSILON**2
        floor = precision * self.diagonal[columns]
        if not self.is_precise:
            floor += PLAIN_ROUNDINGS * EPSILON * self.rounded[columns]
        return floor
