"""The best ratio λ = α/β for one group of coordinates, from their spectrum."""

import contextlib
from typing import NamedTuple

import numpy as np
from scipy import linalg

from eqk._evidence.systems import Marginal, column_squares
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.lapack import eigh, graded_svd, svd
from eqk._numerics.moments.summed import EPSILON

_FEW = 32  # rows, for which a singular value decomposition is as quick as eigh
_EIGH_RANGE = 1e-7  # of the largest eigenvalue; above it, the least keeps about nine digits
_SVD_RANGE = 1e5  # between columns' sizes; beyond it, only a graded SVD finds the least values


class Noise(NamedTuple):
    """How β follows from λ: it is given; or it is `alpha`/λ; or each target has its best, ν/Q."""

    nu: float  # N less the flat directions
    beta: float | None = None
    alpha: float | None = None

    def precisions(self, misfits: Array) -> Array:
        """Return each target's β, unless it follows from `alpha`."""
        return self.nu / misfits if self.beta is None else np.full(len(misfits), self.beta)


class Optimum(NamedTuple):
    """A log λ, and the range outside which nothing changes."""

    at: float
    low: float
    high: float


def _spectrum(marginal: Marginal, prior: Array) -> tuple[Array, Array, Array]:
    """Return s², c² and the rests, leaving out the directions that are rounding error."""
    scale = 1 / np.sqrt(prior)
    inputs, resolution = marginal.inputs * scale, marginal.resolution * scale
    projections, rests = marginal.projections, marginal.rests
    if not np.count_nonzero(inputs):
        return np.empty(0), np.empty((0, len(rests))), rests + column_squares(projections)
    if len(inputs) > _FEW:  # eigh is quicker, and good enough when its result says so
        squares, left = eigh(inputs @ inputs.T)
        if squares[0] > max(_EIGH_RANGE * squares[-1], resolution.max() ** 2):
            return squares, (left.T @ projections) ** 2, rests

    norms = np.abs(inputs).max(axis=0).tolist()
    values = None
    if max(norms) < _SVD_RANGE * min(filter(None, norms)):
        with contextlib.suppress(np.linalg.LinAlgError):
            left, values, right = svd(inputs)
            floor = len(inputs) * EPSILON * values[0]
    if values is None:  # pivoting grades the matrix, so QR iteration finds even its least values
        q, r, order = linalg.qr(inputs, mode="economic", pivoting=True, check_finite=False)
        right, values, left = graded_svd(r.T)
        left, right, resolution, floor = q @ left.T, right.T, resolution[order], 0
    real = values > np.abs(right).dot(resolution) + floor
    squares = left.T.dot(projections) ** 2
    if np.count_nonzero(real) == len(real):
        return values**2, squares, rests
    return values[real] ** 2, squares[real], rests + squares[~real].sum(axis=0)


def best_ratio(marginal: Marginal, prior: Array, noise: Noise, default: float) -> Optimum:
    """Return the log λ of greatest evidence, or `default` if the data say nothing about it."""
    s2, c2, rests = _spectrum(marginal, prior)
    if not len(s2) and noise.alpha is None:
        return Optimum(default, default, default)
    search = kernels().search_ratio
    return Optimum(*search(s2, c2, rests, noise.nu, noise.beta or 0, noise.alpha or 0))
