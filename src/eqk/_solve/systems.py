"""Two ways to factor G + diag(penalty), where G is the Gram matrix in coordinates u."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._lapack import pivoted_cholesky, stacked_triangle
from eqk._linalg import (
    SingularError,
    cholesky,
    invert_triangular,
    solve_triangular,
    triangle,
)


class InaccurateError(Exception):
    """The normal equations have lost too many digits."""


class Factorisation:
    """RᵀR = G + diag(penalty), Rᵀ·projection = ΦᵀΩt, and the least penalised sum of squares."""

    def __init__(self, r: Array, projection: Array, misfit: float) -> None:
        self.r, self.projection, self.misfit = r, projection, misfit

    @cached_property
    def inverse(self) -> Array:
        """R⁻¹."""
        return invert_triangular(self.r)

    @cached_property
    def variances(self) -> Array:
        """The diagonal of (RᵀR)⁻¹."""
        return np.einsum("ij,ij->i", self.inverse, self.inverse)

    @cached_property
    def mean(self) -> Array:
        """The u that attains the least sum."""
        return solve_triangular(self.r, self.projection)

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.r.diagonal()).sum())


class Marginal(NamedTuple):
    """Some coordinates' least-squares problem, once the others are integrated out."""

    root: Array  # of any number of rows
    projection: Array
    rest: float  # the sum of squares that they cannot explain
    resolution: Array  # the norm under which each column is rounding error


class System(ABC):
    """A penalised least-squares problem."""

    diagonal: Array  # of G, and last the target's sum of squares

    @abstractmethod
    def factor(self, penalty: Array) -> Factorisation:
        """Factor the whole."""

    @abstractmethod
    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        """Integrate out, under their penalty, the coordinates that are not `inside`."""


class NormalSystem(System):
    """The fast route: Cholesky's method on G itself."""

    def __init__(self, gram: Array) -> None:
        self._gram, self.diagonal = gram, gram.diagonal()

    def _factor(self, matrix: Array, penalty: Array) -> Array:
        matrix.flat[:: len(matrix) + 1] += penalty
        try:
            return cholesky(matrix, overwrite=True)
        except SingularError:
            raise InaccurateError from None

    def factor(self, penalty: Array) -> Factorisation:
        r = self._factor(self._gram[:-1, :-1].copy(), penalty)
        projection = solve_triangular(r, self._gram[-1, :-1], transpose=True)
        return Factorisation(r, projection, float(self._gram[-1, -1] - projection @ projection))

    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        outer, inner = np.flatnonzero(~inside), np.append(np.flatnonzero(inside), len(inside))
        r = self._factor(self._gram[np.ix_(outer, outer)], penalty[outer])
        explained = solve_triangular(r, self._gram[np.ix_(outer, inner)], transpose=True)
        schur = self._gram[np.ix_(inner, inner)]
        schur -= explained.T @ explained

        # Sparse terms are often singular, as when levels are nested, so this factor is pivoted.
        norms = np.sqrt(np.where(self.diagonal > 0, self.diagonal, 1)[inner[:-1]])
        scaled = schur[:-1, :-1] / norms / norms[:, None]
        pivoted, order, rank = pivoted_cholesky(scaled, 1e-11)
        rank *= bool(schur.diagonal()[:-1].max(initial=0) > 0 and pivoted[0, 0] ** 2 > 1e-11)
        pivoted = np.triu(pivoted[:rank])
        right = (schur[-1, :-1] / norms)[order[:rank]]
        projection = solve_triangular(pivoted[:, :rank], right, transpose=True)
        rest = float(schur[-1, -1] - projection @ projection)
        if not rest > 1e-12 * self.diagonal[-1]:
            raise InaccurateError
        root = np.empty_like(pivoted)
        root[:, order] = pivoted * norms[order]
        return Marginal(root, projection, rest, 1e-14 * norms)


class RootSystem(System):
    """The stable route: orthogonal transformations of a root of G.

    `resolution` holds the norm under which each column, and last the target, is rounding error.
    """

    def __init__(self, root: Array, resolution: Array) -> None:
        self._r, self.resolution = triangle(root), resolution
        self.diagonal = np.einsum("ij,ij->j", self._r, self._r)
        # A residual that is lost in rounding is put at that level, which keeps β finite.
        self._r[-1, -1] = max(abs(self._r[-1, -1]), resolution[-1])

    def _penalised(self, r: Array, penalty: Array) -> Array:
        if not np.count_nonzero(penalty):
            return r
        top = np.zeros(r.shape)
        np.sqrt(penalty, top.ravel()[: -1 : len(r) + 1])
        return stacked_triangle(top, r, triangular=True)

    def factor(self, penalty: Array) -> Factorisation:
        r = self._penalised(self._r, penalty)
        r = r * np.copysign(1.0, r.diagonal())[:, None]
        return Factorisation(r[:-1, :-1], r[:-1, -1], float(r[-1, -1] ** 2))

    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        r, outer = self._r, len(inside) - np.count_nonzero(inside)
        penalty = np.where(inside, 0.0, penalty)
        if np.count_nonzero(inside[:outer]):
            order = np.argsort(inside, kind="stable")
            r, penalty = triangle(r[:, np.append(order, len(inside))]), penalty[order]
        r = self._penalised(r, penalty)[outer:, outer:]
        return Marginal(
            r[:-1, :-1], r[:-1, -1], float(r[-1, -1] ** 2), self.resolution[:-1][inside]
        )


def dependent_columns(root: Array, resolution: Array) -> list[int]:
    """Return the columns that the ones before them explain, to within `resolution`."""
    if root.shape[1] == 1:  # often the intercept alone
        return [] if math.hypot(*root[:, 0].tolist()) > resolution[0] else [0]
    r, dependent = triangle(root), []
    # Cancellation between earlier columns can magnify their errors, though hardly this much.
    suspicious = 1e7 * resolution
    for j in range(len(r)):
        if abs(r[j, j]) > suspicious[j]:
            continue
        multiples = solve_triangular(r[:j, :j], r[:j, j])
        if abs(r[j, j]) > resolution[j] + np.abs(multiples) @ resolution[:j]:
            continue
        dependent.append(j)
        if r[j, j + 1 :].any():  # its row belongs to the later columns
            r[j + 1 :, j + 1 :] = stacked_triangle(
                r[j + 1 :, j + 1 :], r[j : j + 1, j + 1 :], triangular=False
            )
        r[j], r[:, j] = 0, 0
        r[j, j] = 1
    return dependent
