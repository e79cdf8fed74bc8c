"""The fast route: Cholesky's method on G itself."""

import numpy as np

from eqk._evidence.systems import Equations, InaccurateError, Marginal, System, column_squares
from eqk._evidence.triangular import Triangular
from eqk._numerics.block import Array
from eqk._numerics.lapack import pivoted_cholesky, subtract_product
from eqk._numerics.linalg import SingularError, cholesky, solve_triangular

# Shares of a column's sum of squares, which is itself good to about 1e-16.
LEAST_REST = 1e-12  # less that is left after a subtraction has no digits to trust
_LEAST_PIVOT = 1e-11  # a column with less of its own is taken to depend on the others
_MOST_OVERDRAWN = 1e-8  # by which a factor may exceed the column that it stands for
_FACTOR_ERROR = 1e-14  # of a column's norm, in the pivoted factor

_MANY = 256  # coordinates, beyond which a temporary matrix costs more than a call to BLAS


def _principal(matrix: Array, kept: Array) -> Array:
    """Return a copy of a symmetric matrix's rows and columns `kept`, which ascend."""
    if matrix.strides[0] < matrix.strides[1]:
        matrix = matrix.T
    if len(kept) and kept[-1] - kept[0] == len(kept) - 1:
        span = slice(kept[0], kept[-1] + 1)
        return matrix[span, span].copy()
    return np.ascontiguousarray(matrix[kept[:, None], kept])


def _factor(matrix: Array, penalty: Array) -> Array:
    matrix.flat[:: len(matrix) + 1] += penalty
    try:
        return cholesky(matrix, overwrite=True)
    except SingularError:
        raise InaccurateError from None


class NormalSystem(System):
    """The normal equations G·u = cross.

    If levels have been eliminated from G, `unreduced` is its diagonal before that.
    """

    def __init__(
        self, gram: Array, cross: Array, squares: Array, unreduced: Array | None = None
    ) -> None:
        self._gram, self._cross = gram, cross
        self.diagonal, self.squares = gram.diagonal(), squares
        self._unreduced = self.diagonal if unreduced is None else unreduced
        self.resolution = np.sqrt(LEAST_REST * self.diagonal)
        self.target_resolution = np.sqrt(LEAST_REST * squares)

    def cross(self) -> Array:
        return self._cross

    def of_targets(self, kept: Array) -> "NormalSystem":
        return NormalSystem(self._gram, self._cross[:, kept], self.squares[kept], self._unreduced)

    def factor(self, penalty: Array) -> Triangular:
        r = _factor(self._gram.copy(), penalty)
        projections = solve_triangular(r, self._cross, transpose=True)
        return Triangular(r, projections, self.squares - column_squares(projections))

    def equations(self, inside: Array, penalty: Array) -> Equations:
        outer, inner = (~inside).nonzero()[0], inside.nonzero()[0]
        r = _factor(self._gram[outer[:, None], outer], penalty[outer])
        right = np.concatenate((self._gram[outer[:, None], inner], self._cross[outer]), axis=1)
        explained = solve_triangular(r, right, transpose=True)
        of_inputs, of_targets = explained[:, : len(inner)], explained[:, len(inner) :]
        schur = _principal(self._gram, inner)
        if len(inner) > _MANY:
            subtract_product(schur, of_inputs.T, of_inputs.T)
        else:
            schur -= of_inputs.T @ of_inputs
        cross = self._cross[inner] - of_inputs.T @ of_targets
        squares = self.squares - column_squares(of_targets)
        least_pivots = _LEAST_PIVOT * self.diagonal[inner]
        return Equations(schur, cross, squares, least_pivots, LEAST_REST * self.squares)

    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        schur, cross, squares, _, least_rests = self.equations(inside, penalty)
        # Sparse terms are often singular, as when levels are nested, so this factor is pivoted.
        norms = np.sqrt(np.where(self.diagonal > 0, self.diagonal, 1)[inside])
        scaled = schur / norms / norms[:, None]
        wholes = scaled.diagonal().copy()
        pivoted, order, rank = pivoted_cholesky(scaled, _LEAST_PIVOT)
        if not wholes.max(initial=0) > _LEAST_PIVOT:  # LAPACK takes the first pivot however small
            rank = 0
        pivoted = np.triu(pivoted[:rank])
        # Of a column that levels have absorbed, only rounding is left. As a pivot, that can take
        # more from another column than it has.
        allowed = wholes + _MOST_OVERDRAWN * np.maximum(1, self._unreduced[inside] / norms**2)
        if (column_squares(pivoted) > allowed[order]).any():
            raise InaccurateError
        right = (cross / norms[:, None])[order[:rank]]
        projections = solve_triangular(pivoted[:, :rank], right, transpose=True)
        rests = squares - column_squares(projections)
        if not (rests > least_rests).all():
            raise InaccurateError
        inputs = np.empty_like(pivoted)
        inputs[:, order] = pivoted * norms[order]
        return Marginal(inputs, projections, rests, _FACTOR_ERROR * norms)
