"""A dense factorisation, which both routes give."""

import numpy as np

from eqk._evidence.systems import Factorisation
from eqk._numerics.block import Array
from eqk._numerics.linalg import invert_triangular, outer_gram, solve, solve_triangular
from eqk._support.cached import cached_property


class Triangular(Factorisation):
    """An upper triangle r, where rᵀr = G + Λ and rᵀ·projections = ΦᵀΩt."""

    def __init__(self, r: Array, projections: Array, misfits: Array) -> None:
        self._r, self._projections, self.misfits = r, projections, misfits
        self._mean: Array | None = None

    @cached_property
    def _inverse(self) -> Array:
        return invert_triangular(self._r)

    @cached_property
    def _variances(self) -> Array:
        return np.einsum("ij,ij->i", self._inverse, self._inverse)

    @property
    def variances(self) -> Array:
        return self._variances

    @property
    def mean(self) -> Array:
        if self._mean is None:
            self._mean = solve_triangular(self._r, self._projections)
        return self._mean

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self._r.diagonal()).sum())

    def root(self) -> Array:
        """Return R, where R·Rᵀ = (G + Λ)⁻¹."""
        return self._inverse

    def correct(self, residuals: Array) -> None:
        """Improve the mean, given the residuals of the normal equations."""
        self._mean = self.mean + solve(self._r, residuals)

    def curvature(self, parts: Array, means: Array) -> Array:
        # Scaled by the penalty, V has entries of at most 1, whose squares cannot overflow.
        total = parts.sum(axis=0)
        scale, shares = np.sqrt(total)[:, None], parts / np.where(total > 0, total, 1)
        shrinkage, pulls = outer_gram(scale * self._inverse), scale * means
        products = (2 * pulls) @ pulls.T
        products += shrinkage
        products *= shrinkage
        return shares @ products @ shares.T
