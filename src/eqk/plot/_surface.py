"""A term of two columns of numbers, as a map."""

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import distance_transform_edt

from eqk._numerics.block import Array
from eqk.plot._axes import axes_or_new, effect_map, mark_axis
from eqk.plot._term_inputs import Evaluate, Numbers

_SIDE = 120  # points of the grid
_FAR = 0.07  # from every row, as a share of the axes: such places are left blank
_MOST_DOTS = 1_000  # more would hide the colours


def draw_surface(evaluate: Evaluate, across: Numbers, up: Numbers, ax: Axes | None) -> Axes:
    """Draw the mean in colours that diverge from 0, but only near the rows, if there are any."""
    x, y = np.meshgrid(across.grid(_SIDE), up.grid(_SIDE))
    near, rows = np.ones(x.shape, dtype=bool), None
    if across.rows is not None and up.rows is not None:
        complete = np.isfinite(across.rows) & np.isfinite(up.rows)
        if not complete.any():
            raise ValueError(f"No row of Xq has both {across.name!r} and {up.name!r}.")
        rows = across.rows[complete], up.rows[complete]
        empty = np.ones(x.shape, dtype=bool)
        empty[_nearest(up, rows[1]), _nearest(across, rows[0])] = False
        near = distance_transform_edt(empty) <= _FAR * _SIDE
    mean = np.full(x.shape, np.nan)
    mean[near] = evaluate({across.column: x[near], up.column: y[near]})[0]

    ax = axes_or_new(ax)
    effect_map(ax, x[0], y[:, 0], mean)
    if rows is not None and len(rows[0]) <= _MOST_DOTS:
        ax.scatter(*rows, s=3, color="black", alpha=0.4, linewidths=0)
    mark_axis(ax.xaxis, across.name, dates=across.dates)
    mark_axis(ax.yaxis, up.name, dates=up.dates)
    return ax


def _nearest(axis: Numbers, values: Array) -> Array:
    """Return the nearest point of the grid to each value."""
    return np.rint((values - axis.low) / (axis.high - axis.low) * (_SIDE - 1)).astype(np.intp)
