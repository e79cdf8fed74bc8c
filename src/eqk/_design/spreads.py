"""Units in which columns can be compared, for terms that measure distances between rows."""

import numpy as np

from eqk._numerics.block import Array

_SHARE = 0.9


def spreads_of(points: Array, ranges: Array) -> Array:
    """Return how far each column strays from its median, in the points where it does stray.

    So a few outliers do not stretch it, and it does not vanish for a flag or a pixel that is
    seldom on. A column that is constant in these points gets its range over all the rows, or
    failing that the largest spread.
    """
    distances = np.sort(np.abs(points - np.median(points, axis=0)), axis=0)
    n_straying = np.count_nonzero(distances, axis=0)
    ranks = len(points) - 1 - np.ceil((1 - _SHARE) * np.maximum(n_straying - 1, 0)).astype(np.intp)
    spreads = np.where(n_straying, distances[ranks, np.arange(len(ranks))], ranges)
    return np.where(spreads > 0, spreads, spreads.max() or 1.0)
