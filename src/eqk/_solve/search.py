"""The best ratio λ = α/β for one group of coordinates, from their spectrum."""

import contextlib
from typing import NamedTuple

import numpy as np
from scipy import linalg

from eqk._backend import kernels
from eqk._block import Array
from eqk._lapack import eigh, graded_svd, svd
from eqk._moments.gram import EPSILON
from eqk._solve.systems import Marginal


class Noise(NamedTuple):
    """How β follows from λ: it is given; or it is `alpha`/λ; or it takes its best value, ν/Q."""

    nu: int  # N less the flat directions
    beta: float | None = None
    alpha: float | None = None

    def precision(self, misfit: float) -> float:
        """Return β, unless it follows from `alpha`."""
        return self.nu / misfit if self.beta is None else self.beta


class Optimum(NamedTuple):
    """A log λ, and the range outside which nothing changes."""

    at: float
    low: float
    high: float


def _spectrum(marginal: Marginal, prior: Array) -> tuple[Array, Array, float]:
    """Return s², c² and the rest, leaving out the directions that are rounding error."""
    scale = 1 / np.sqrt(prior)
    root, resolution = marginal.root * scale, marginal.resolution * scale
    projection, rest = marginal.projection, marginal.rest
    if not np.count_nonzero(root):
        return np.empty(0), np.empty(0), rest + float(projection @ projection)
    if len(root) > 32:  # eigh is quicker, and good enough when its result says so
        squares, left = eigh(root @ root.T)
        if squares[0] > max(1e-7 * squares[-1], resolution.max() ** 2):
            return squares, (projection @ left) ** 2, rest

    norms = np.abs(root).max(axis=0).tolist()
    values = None
    if max(norms) < 1e5 * min(filter(None, norms)):
        with contextlib.suppress(np.linalg.LinAlgError):
            left, values, right = svd(root)
            floor = len(root) * EPSILON * values[0]
    if values is None:  # pivoting grades the matrix, so QR iteration finds even its least values
        q, r, order = linalg.qr(root, mode="economic", pivoting=True, check_finite=False)
        right, values, left = graded_svd(r.T)
        left, right, resolution, floor = q @ left.T, right.T, resolution[order], 0
    real = values > np.abs(right).dot(resolution) + floor
    squares = projection.dot(left) ** 2
    if np.count_nonzero(real) == len(real):
        return values**2, squares, rest
    return values[real] ** 2, squares[real], rest + float(squares[~real].sum())


def best_ratio(marginal: Marginal, prior: Array, noise: Noise, default: float) -> Optimum:
    """Return the log λ of greatest evidence, or `default` if the data say nothing about it."""
    s2, c2, rest = _spectrum(marginal, prior)
    if not len(s2) and noise.alpha is None:
        return Optimum(default, default, default)
    search = kernels().search_ratio
    return Optimum(*search(s2, c2, rest, noise.nu, noise.beta or 0, noise.alpha or 0))
