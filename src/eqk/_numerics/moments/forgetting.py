"""What keeps sums accurate when they are discounted and added to without end."""

import sys

import numpy as np

from eqk._numerics.block import Array

LEAST_SQUARES = 1e-260  # a smaller sum of squares has no room for its 32 digits
_NEGLIGIBLE = LEAST_SQUARES * sys.float_info.epsilon**2  # beside the sums that are kept
_MOST_SPREADS = 8  # between a mean and its shift; further costs over two digits of the variance


@np.errstate(all="ignore")
def drifted(sums: Array, squares: Array, weight: float, step: Array) -> Array:
    """Return which columns have left their shift behind, and are nearer to it plus `step`."""
    means = sums / weight
    variances = squares / weight - means**2
    return (means**2 > _MOST_SPREADS**2 * variances) & (np.abs(means - step) < np.abs(means))


@np.errstate(all="ignore")
def faded(squares: Array, weight: float, extent: Array) -> Array:
    """Return which columns have decayed to nothing, as opposed to having always been tiny."""
    if weight < LEAST_SQUARES:
        return np.ones(len(squares), dtype=bool)
    has_decayed = (extent == 0) | (squares < sys.float_info.epsilon * weight * extent**2)
    return (squares != 0) & (squares < LEAST_SQUARES) & has_decayed


def flush(values: Array) -> None:
    """Zero what is about to be denormal. A denormal is slow, and 0.999 times it may be itself."""
    values[np.abs(values) < _NEGLIGIBLE] = 0
