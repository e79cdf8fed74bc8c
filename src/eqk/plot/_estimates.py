"""Estimates with their intervals: along a category's levels, or one to a line."""

import datetime as dt
import math
import numbers
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from eqk import Estimates
from eqk._labels.values import level_array
from eqk._numerics.block import Array
from eqk._posterior.estimates.along import Along
from eqk._posterior.estimates.result import report_of
from eqk._rows.expression import EXACT_BELOW
from eqk._support.printing import harmless
from eqk.plot._axes import (
    MOST_COLOURS,
    MOST_LABELS,
    THIN_BARS,
    axes_or_new,
    legend_above,
    mark_axis,
    mark_signed,
    plain,
    size_in_points,
)
from eqk.plot._level_plot import name_across

_LONGEST_NAME = 40
_MOST_TICKS = 12  # past so many, not every number gets its own


def estimates(est: Estimates, *, ax: Axes | None = None) -> Axes:
    """Draw estimates as points with their intervals.

    The levels of one category, alone or times one column, run along the x axis in their order, as
    in an event study: numbers and dates at their values, and the reference level as a ring at 0.
    Any other estimates get a line each; past 40, only some lines are named.

    An estimate that is NaN leaves a gap. One whose error is NaN is a cross without an interval.
    Several targets, up to 10, get a colour each.

    Parameters
    ----------
    est : Estimates
        From `eqk.infer`.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
    """
    if not isinstance(est, Estimates):
        raise TypeError(f"est must come from eqk.infer, not be a {type(est).__name__}.")
    report = report_of(est)
    targets = report.targets
    if targets.count > MOST_COLOURS:
        raise ValueError(
            f"est has {targets.count:,} targets, and a picture shows at most {MOST_COLOURS}. "
            "Take one with eqk.infer(post.target(j), ...)."
        )
    ax, title = axes_or_new(ax), f"estimate and {100 * report.level:.6g}% interval"
    if report.along is None:
        points = _draw_forest(ax, est)
        mark_signed(ax.xaxis, title)
    else:
        points = _draw_along(ax, est, report.along)
        mark_signed(ax.yaxis, title)
    if targets.has_axis:
        names = [_short(name) for name in targets.labels]
        if report.along is not None:
            legend_above(ax, points, names, "target")
        else:
            legend = ax.legend(points, [""] * len(points), loc="upper left", bbox_to_anchor=(1, 1))
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set_text(plain(name))  # matplotlib would hide a name that starts with "_"
    return ax


def _short(name: str) -> str:
    name, half = harmless(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _draw_bars(ax: Axes, est: Estimates, places: Array, gap: float, upright: bool) -> list[Line2D]:
    """Draw each target's estimates side by side, within a gap, and return the sets of points."""
    values, reaches = (
        v.reshape(len(places), -1).T for v in (est.estimate, est.high - est.estimate)
    )
    offsets = 0.6 * gap * (np.arange(len(values)) - (len(values) - 1) / 2) / len(values)
    is_crowded, points = values.size > MOST_LABELS, []
    style = THIN_BARS if is_crowded else {}
    for value, reach, offset in zip(values, reaches, offsets, strict=True):
        # A dot without a bar would pass for an exact figure.
        is_bare = np.isnan(reach)
        at, dots, crosses = places + offset, np.where(is_bare, np.nan, value), value[is_bare]
        if upright:
            line = ax.errorbar(at, dots, yerr=reach, fmt="o", **style).lines[0]
            ax.plot(at[is_bare], crosses, "x", color=line.get_color())
        else:
            line = ax.errorbar(dots, at, xerr=reach, fmt="o", **style).lines[0]
            ax.plot(crosses, at[is_bare], "x", color=line.get_color())
        points.append(line)
    return points


def _draw_forest(ax: Axes, est: Estimates) -> list[Line2D]:
    names = est.names
    places, step = np.arange(len(names)), math.ceil(len(names) / MOST_LABELS)
    points = _draw_bars(ax, est, places, 1, upright=False)
    shown = [plain(_short(name)) for name in names[::step]]
    ax.set_yticks(places[::step], shown, fontsize=min(10, 0.9 * size_in_points(ax)[1] / len(shown)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    return points


def _is_number(level: Any) -> bool:
    is_real = isinstance(level, numbers.Real) and not isinstance(level, bool)
    # Larger integers, which are identifiers, would fall on one another as floats.
    return is_real and abs(level) < EXACT_BELOW


def _draw_along(ax: Axes, est: Estimates, along: Along) -> list[Line2D]:
    levels = along.levels
    are_numbers = all(map(_is_number, levels))
    are_dates = all(isinstance(level, dt.date | np.datetime64) for level in levels)
    if are_dates:
        x = np.array([date2num(level) for level in levels])
    else:
        x = np.array(levels if are_numbers else range(len(levels)), dtype=float)
    steps = np.diff(np.unique(x))
    gap = float(steps.min()) if len(steps) else 1.0
    points = _draw_bars(ax, est, x[along.places], gap, upright=True)
    if along.reference is not None:
        ax.plot(x[along.reference], 0, "o", color="0.3", markerfacecolor=ax.get_facecolor())
    if are_numbers or are_dates:
        mark_axis(ax.xaxis, _short(along.name), dates=are_dates)
        if are_numbers and (x == np.round(x)).all():
            ax.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS, integer=True, steps=[1, 2, 5, 10]))
    else:
        name_across(ax, [_short(str(level)) for level in level_array(levels)], _short(along.name))
    margin = max(gap / 2, 0.02 * np.ptp(x))
    ax.set_xlim(x.min() - margin, x.max() + margin)  # so that a gap at either end shows
    return points
