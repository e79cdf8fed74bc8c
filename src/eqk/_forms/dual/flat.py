"""Projecting the flat directions out of the rows."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from eqk._numerics.block import Array

_BLOCK = 64  # columns of LAPACK's workspace


class FlatAxes(NamedTuple):
    """The QR decomposition of F flat columns. Q is never formed, so it costs N·F for a vector."""

    reflectors: Array
    factors: Array
    triangle: Array

    @classmethod
    def of(cls, columns: Array) -> "FlatAxes":
        if not columns.shape[1]:
            return cls(columns, np.empty(0), np.empty((0, 0)))
        (reflectors, factors), triangle = linalg.qr(columns, mode="raw", check_finite=False)
        return cls(reflectors, factors, triangle)

    @property
    def log_determinant(self) -> float:
        """Of the flat columns' Gram matrix."""
        return float(2 * np.log(np.abs(self.triangle.diagonal())).sum())

    def _times(self, a: Array, how: str) -> Array:
        """Return Q·a or Qᵀ·a. LAPACK sees aᵀ, so it multiplies from the right."""
        if not len(self.factors) or not a.size:
            return a
        room = _BLOCK * (a.shape[1] + _BLOCK + 1)
        return lapack.dormqr("R", how, self.reflectors, self.factors, a.T, room)[0].T

    def split(self, a: Array) -> tuple[Array, Array]:
        """Return columns' parts along the F flat axes, and along the N − F others."""
        turned = self._times(a, "N")
        return turned[: len(self.factors)], turned[len(self.factors) :]

    def from_others(self, a: Array) -> Array:
        """Return the columns that have these parts along the other axes."""
        return self._times(np.pad(a, ((len(self.factors), 0), (0, 0))), "T")

    def axes(self) -> Array:
        """Return the flat axes, N × F."""
        return np.ascontiguousarray(self._times(np.eye(*self.reflectors.shape), "T"))
