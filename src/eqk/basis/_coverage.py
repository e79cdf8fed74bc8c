"""Whether a spline's knots cover the rows, judged from the sums of its B-splines alone."""

import numpy as np

from eqk._numerics.block import Array

# The mean distance beyond an end, over all rows and as a part of the range. Evenly spread rows
# reach this once they run a tenth of the range past the end.
_MOST_OVERSHOOT = 0.005
_MOST_STRAGGLERS = 10  # rows


def overshoots(knots: Array, sums: Array, squares: Array, n_rows: int) -> bool:
    """Return whether many rows lie well beyond the range of these knots."""
    if not sums.sum() > 0:
        return False
    means = sums / sums.sum()
    return _overshoots_top(knots, means, squares[-1], n_rows) or _overshoots_top(
        -knots[::-1], means[::-1], squares[0], n_rows
    )


def _overshoots_top(knots: Array, means: Array, last_square: float, n_rows: int) -> bool:
    """Judge by e = B₋₁ − r·B₋₂, where r is their ratio at the end of the range.

    e is at most 0 within the range, and grows in proportion to the distance beyond it. The knots
    must be evenly spaced from the last piece on.
    """
    before, piece = np.diff(knots[-6:-3]) / (knots[-4] - knots[3])
    # Values and slopes at the end. The three B-splines there sum to 1.
    last, last_slope = 1 / 6, 1 / (2 * piece)
    third, third_slope = piece / (2 * (before + 2 * piece)), -3 / (2 * (before + 2 * piece))
    ratio = last / (1 - last - third)
    excess = means[-1] - ratio * means[-2]
    slope = last_slope + ratio * (last_slope + third_slope)
    # By Cauchy–Schwarz, at least excess² / last_square of the rows lie beyond.
    are_many = n_rows * excess**2 > _MOST_STRAGGLERS * last_square
    return bool(are_many and excess > _MOST_OVERSHOOT * slope)
