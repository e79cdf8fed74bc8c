"""The random walk in which a spline's slope goes on beyond its range.

A distance is in pieces of the spline, and negative below the range. Two points at s ≤ t on one side
have the covariance s²(3t − s)/(6α). A query's distinct distances become features, as its unseen
levels do: each is the walk's value there.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from eqk._numerics.block import Array

_MOST_POINTS = 1000
_BITS = range(16, -1, -1)  # of a distance that are kept, where there are more


def _rounded(points: Array, bits: int) -> Array:
    """Return the numbers of so many bits that lie on either side of each point."""
    fractions, exponents = np.frexp(points)
    scaled = np.ldexp(fractions, bits + 1)
    return np.unique(np.ldexp([np.floor(scaled), np.ceil(scaled)], exponents - bits - 1))


def _root(points: Array) -> Array:
    """Return a square root of the covariance at rising distances, from two shocks between each."""
    if not len(points):
        return np.empty((0, 0))
    widths, is_past = np.diff(points, prepend=0), np.tri(len(points))
    shifts = is_past * np.sqrt(widths) * (points[:, None] - points + widths / 2)
    tilts = is_past * np.sqrt(widths**3 / 12)
    return np.transpose(np.linalg.qr(np.hstack([shifts, tilts]).T, mode="r"))


@dataclass(frozen=True, eq=False)
class Walk:
    """The distances at which it is needed."""

    points: Array  # rising, and without 0
    is_thinned: bool = False  # whether there were too many, so that rows may lie between these

    @staticmethod
    def at(distances: Array, is_thinned: bool = False) -> "Walk":
        """Return the walk for some rows."""
        points = distinct = np.unique(distances[np.isfinite(distances) & (distances != 0)])
        for bits in _BITS:
            if len(points) <= _MOST_POINTS:
                break
            points = _rounded(points, bits)
        return Walk(points, is_thinned or points is not distinct)

    @property
    def size(self) -> int:
        return len(self.points)

    def joined(self, other: "Walk") -> "Walk":
        """Return one with the points of both."""
        return Walk(np.union1d(self.points, other.points), self.is_thinned or other.is_thinned)

    def features(self, distances: Array) -> Array | None:
        """Return each row's weights on the points, or None if it was not among those surveyed."""
        rows = np.flatnonzero(np.isfinite(distances) & (distances != 0))
        own, origin = distances[rows], int(np.searchsorted(self.points, 0))
        nodes = np.insert(self.points, origin, 0)
        is_known = (
            (nodes[0] <= own) & (own <= nodes[-1]) if self.is_thinned else np.isin(own, nodes)
        )
        if not is_known.all():
            return None
        features = np.zeros((len(distances), len(nodes)))
        after = np.searchsorted(nodes, own).clip(min=1)
        features[rows, after] = (own - nodes[after - 1]) / (nodes[after] - nodes[after - 1])
        features[rows, after - 1] = 1 - features[rows, after]
        return np.delete(features, origin, axis=1)

    def root(self) -> Array:
        """Return a root of the features' covariance, for α = 1."""
        below, above = -self.points[self.points < 0][::-1], self.points[self.points > 0]
        return linalg.block_diag(_root(below)[::-1], _root(above))


class StandIn(Walk):
    """One feature that has each row's variance, though not their covariances."""

    def __init__(self) -> None:
        super().__init__(np.ones(1))

    def features(self, distances: Array) -> Array:
        return np.sqrt(np.abs(distances[:, None]) ** 3 / 3)

    def root(self) -> Array:
        return np.ones((1, 1))
