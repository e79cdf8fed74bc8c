"""A term along columns of numbers: one curve, one for each level, or a map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from scipy.ndimage import distance_transform_edt

from eqk._numerics.block import Array
from eqk.plot._axes import (
    MOST_COLOURS,
    axes_or_new,
    effect_map,
    legend_above,
    mark_axis,
    mark_values,
    plain,
)
from eqk.plot._columns import BINS
from eqk.plot._term_inputs import Labels, Numbers
from eqk.plot._term_values import Values

_MOST_LINES = 300  # more only blacken the picture
_RUG_HEIGHT = 0.025  # of the axes
_SIDE = 120  # points of a map's grid
_FAR = 0.07  # from every row, as a share of the axes: such places are left blank
_MOST_DOTS = 1_000  # more would hide the colours


def draw_curve(evaluate: Values, along: Numbers, ax: Axes | None) -> Axes:
    """Draw one curve with its band."""
    x = along.fine_grid()
    curve = evaluate({along.column: x})
    ax = axes_or_new(ax)
    _band(ax, x, *curve, opacity=0.25)
    _finish(ax, along, evaluate)
    return ax


def draw_curves(evaluate: Values, along: Numbers, by: Labels, ax: Axes | None) -> Axes:
    """Draw a curve for each level: a few with bands and a legend, or many as thin lines."""
    count = len(by.levels)
    levels = by.levels[np.linspace(0, count - 1, min(count, _MOST_LINES)).round().astype(int)]
    x = along.fine_grid()
    at = {along.column: np.tile(x, len(levels)), by.column: np.repeat(levels, len(x))}
    curves = evaluate(at).reshape(3, len(levels), -1)

    ax = axes_or_new(ax)
    if count <= MOST_COLOURS:
        lines = [_band(ax, x, *curve, opacity=0.15) for curve in curves.swapaxes(0, 1)]
        _finish(ax, along, evaluate)
        legend_above(ax, lines, by.names(), by.name)
        return ax
    opacity = min(0.7, 4 / np.sqrt(len(levels)))
    ax.plot(x, curves[0].T, color="C0", linewidth=0.6, alpha=opacity)
    shown = f"{len(levels)} of " if len(levels) < count else ""
    ax.set_title(plain(f"{by.name}: {shown}{count:,} levels"))
    _finish(ax, along, evaluate)
    return ax


def _band(ax: Axes, x: Array, mean: Array, low: Array, high: Array, *, opacity: float) -> Line2D:
    (line,) = ax.plot(x, mean)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=opacity, lw=0)
    return line


def _finish(ax: Axes, along: Numbers, evaluate: Values) -> None:
    if along.suits_log_axis:
        ax.set_xscale("log")
    mark_axis(ax.xaxis, along.name, dates=along.dates)
    mark_values(ax.yaxis, evaluate.name, evaluate.is_effect)
    if along.rows is not None:
        _rug(ax, along.rows[np.isfinite(along.rows)], along)


def _rug(ax: Axes, rows: Array, along: Numbers) -> None:
    """Put a tick at the mean of each bin that holds rows, darker where it holds more."""
    scale = ax.xaxis.get_transform().transform  # so that the bins look equally wide
    span = tuple(scale(np.array([along.low, along.high])))
    scaled = np.clip(scale(rows), *span)
    counts = np.histogram(scaled, BINS, span)[0]
    sums = np.histogram(scaled, BINS, span, weights=rows)[0]
    places, counts = sums[counts > 0] / counts[counts > 0], counts[counts > 0]
    colours = np.tile(to_rgba("0.15"), (len(places), 1))
    colours[:, 3] = 0.2 + 0.6 * counts / counts.max()  # a lone row still shows
    ticks = [[(place, 0), (place, _RUG_HEIGHT)] for place in places]
    rug = LineCollection(ticks, colors=colours, linewidths=0.8, transform=ax.get_xaxis_transform())
    rug.set_snap(False)  # ticks moved to whole pixels would show stripes that the rows lack
    ax.add_collection(rug, autolim=False)


def draw_surface(evaluate: Values, across: Numbers, up: Numbers, ax: Axes | None) -> Axes:
    """Draw the mean in colours, but only near the rows, if there are any."""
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
    effect_map(ax, x[0], y[:, 0], mean, evaluate.name, evaluate.is_effect)
    if rows is not None and len(rows[0]) <= _MOST_DOTS:
        ax.scatter(*rows, s=3, color="black", alpha=0.4, linewidths=0)
    mark_axis(ax.xaxis, across.name, dates=across.dates)
    mark_axis(ax.yaxis, up.name, dates=up.dates)
    return ax


def _nearest(axis: Numbers, values: Array) -> Array:
    """Return the nearest point of the grid to each value."""
    return np.rint((values - axis.low) / (axis.high - axis.low) * (_SIDE - 1)).astype(np.intp)
