"""A few weighted points that have a column's moments, from which its orthogonal polynomials follow.

A Gauss rule of n points has the moments of the values up to the power 2n − 1. Two rules merge
into one, and no power is ever formed, so that calendar years lose no digits.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from eqk._numerics.block import Array


class Quadrature(NamedTuple):
    """Distinct points, and how many rows each stands for."""

    points: Array = np.empty(0)
    counts: Array = np.empty(0)

    @classmethod
    def of(cls, values: Array, size: int, counts: Array | None = None) -> "Quadrature":
        """Return at most `size` points. Values that are no more than that are kept as they are."""
        points, places = np.unique(values.astype(np.float64), return_inverse=True)
        whole = cls(points, np.bincount(places, counts))
        if len(points) <= size:
            return whole
        points, vectors = linalg.eigh_tridiagonal(*whole.recurrence(size))
        return cls(points, whole.counts.sum() * vectors[0] ** 2)

    def merged(self, other: "Quadrature", size: int) -> "Quadrature":
        """Return the rule of both sets of rows."""
        return self.of(np.r_[self.points, other.points], size, np.r_[self.counts, other.counts])

    def recurrence(self, size: int) -> tuple[Array, Array]:
        """Return `size` of a and one fewer of b, in b[k]·p[k+1] = (x − a[k])·p[k] − b[k−1]·p[k−1].

        This is Lanczos's process. It makes the polynomials p orthonormal over the rows.
        """
        middle = np.average(self.points, weights=self.counts)
        x = self.points - middle
        vectors, lengths = np.zeros((size, len(x))), np.empty(size)
        vector = np.sqrt(self.counts)
        for k in range(size):
            for _ in range(2):  # the second time removes what rounding left
                vector = vector - np.einsum("i,ij", np.einsum("ij,j", vectors, vector), vectors)
            lengths[k] = linalg.norm(vector, check_finite=False)
            vectors[k] = vector / (lengths[k] or 1)
            vector = x * vectors[k]
        return middle + np.einsum("ij,ij,j->i", vectors, vectors, x), lengths[1:]
