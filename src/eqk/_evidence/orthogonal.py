"""The stable route: orthogonal transformations of B, where BᵀB = G."""

import math

import numpy as np

from eqk._evidence.systems import Marginal, System, column_squares
from eqk._evidence.triangular import Triangular
from eqk._numerics.block import Array
from eqk._numerics.lapack import stacked_least_squares, stacked_triangle
from eqk._numerics.linalg import solve_triangular, trapezoid, triangle

# Cancellation between earlier columns can magnify their errors, though hardly this much.
_MOST_MAGNIFIED = 1e7


def _triangular(inputs: Array, projections: Array, rests: Array) -> tuple[Array, Array, Array]:
    """Return the same least-squares problem with a square triangle for its inputs."""
    size = inputs.shape[1]
    r = trapezoid(np.concatenate((inputs, projections), axis=1), max(size, len(inputs)))
    if len(r) > size:
        rests = rests + column_squares(r[size:, size:])
    return r[:size, :size], r[:size, size:], rests


def _penalised(
    r: Array, projections: Array, rests: Array, penalty: Array
) -> tuple[Array, Array, Array]:
    """Return a triangular problem with the penalty taken in as more rows."""
    if not np.count_nonzero(penalty):
        return r, projections, rests
    r, projections, residuals = stacked_least_squares(np.sqrt(penalty), r, projections)
    return r, projections, rests + column_squares(residuals)


class OrthogonalSystem(System):
    """The least squares ‖inputs·u − projections‖² + rests, for each target."""

    def __init__(
        self,
        inputs: Array,
        projections: Array,
        rests: Array,
        resolution: Array,
        target_resolution: Array,
    ) -> None:
        self._r, self._projections, rests = _triangular(inputs, projections, rests)
        self.resolution, self.target_resolution = resolution, target_resolution
        self.diagonal = column_squares(self._r)
        self.squares = column_squares(self._projections) + rests
        # A residual that is lost in rounding is put at that level, which keeps β finite.
        self._rests = np.maximum(rests, target_resolution**2)

    def cross(self) -> Array:
        return self._r.T @ self._projections

    def of_targets(self, kept: Array) -> "OrthogonalSystem":
        projections, rests = self._projections[:, kept], self._rests[kept]
        return OrthogonalSystem(
            self._r, projections, rests, self.resolution, self.target_resolution[kept]
        )

    def factor(self, penalty: Array) -> Triangular:
        r, projections, misfits = _penalised(self._r, self._projections, self._rests, penalty)
        signs = np.copysign(1.0, r.diagonal())[:, None]
        return Triangular(np.multiply(r, signs, order="C"), projections * signs, misfits)

    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        r, projections, rests = self._r, self._projections, self._rests
        outer = len(inside) - np.count_nonzero(inside)
        penalty = np.where(inside, 0.0, penalty)
        if np.count_nonzero(inside[:outer]):
            order = np.argsort(inside, kind="stable")
            r, projections, rests = _triangular(r[:, order], projections, rests)
            penalty = penalty[order]
        r, projections, rests = _penalised(r, projections, rests, penalty)
        return Marginal(r[outer:, outer:], projections[outer:], rests, self.resolution[inside])


def dependent_columns(columns: Array, resolution: Array) -> list[int]:
    """Return the columns that the ones before them explain, to within `resolution`."""
    if columns.shape[1] == 1:  # often the intercept alone
        return [] if math.hypot(*columns[:, 0].tolist()) > resolution[0] else [0]
    r, dependent = triangle(columns), []
    suspicious = _MOST_MAGNIFIED * resolution
    for j in range(len(r)):
        if abs(r[j, j]) > suspicious[j]:
            continue
        multiples = solve_triangular(r[:j, :j], r[:j, j])
        if abs(r[j, j]) > resolution[j] + np.abs(multiples) @ resolution[:j]:
            continue
        dependent.append(j)
        if r[j, j + 1 :].any():  # its row belongs to the later columns
            r[j + 1 :, j + 1 :] = stacked_triangle(r[j + 1 :, j + 1 :], r[j : j + 1, j + 1 :])
        r[j], r[:, j] = 0, 0
        r[j, j] = 1
    return dependent
