"""One term's curve, or its levels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eqk import Posterior
from eqk._block import Array
from eqk._data import open_rows
from eqk._data.values import as_labels, level_array, sort_levels
from eqk._posterior.posterior import model_of
from eqk._posterior.queries import Query
from eqk._posterior.questions import TermCurve
from eqk.basis._arguments import column_name
from eqk.basis._levels import Levels
from eqk.plot._axes import MOST_LABELS, axes_or_new, mark_axis, size_in_points, zero_line
from eqk.plot._columns import BINS, column_of, extent, holds_dates, positions

_LETTER, _LINE = 6.3, 13  # the room that a tick label takes, in points


def term(
    post: Posterior, term: int | str, Xq: Any = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw a term's curve with its credible band, or a categorical term's levels with error bars.

    Past 40 levels of text, they are ranked by effect and not named.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    term : int or str
        The position of a term of one column, or the name of that column.
    Xq : array or table, optional
        Rows in memory, or just the column; the picture covers their range or their levels. A
        spline or a categorical term knows its own, but only rows can tell that a column holds
        dates: without them the axis shows days since 1970.
    level : float
        The probability inside the band, at each point.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
    """
    model = model_of(post)
    model.require_one_target("plot.term")
    post, part = post.target(0), model.solution.design.find(term)
    chosen = part.term
    if len(part.columns) != 1:
        raise ValueError(f"{chosen!r} does not read exactly one column, so it has no curve.")
    (column,) = part.columns
    values = None if Xq is None else column_of(Xq, column, "Xq")

    if part.categories:
        x = _levels(part.categories[0], values)
    elif values is not None:
        x = np.linspace(*extent(positions(values)), BINS)
    elif part.extent is not None:
        x = np.linspace(*part.extent, BINS)
    else:
        raise ValueError(f"{chosen!r} has no range of its own. Pass Xq, such as the training rows.")

    curve = post.predictive(Query(TermCurve(part, open_rows(x, "Xq"), as_read=True)))
    low, high = curve.interval(level)
    ax = axes_or_new(ax)
    if part.categories:
        _draw_levels(ax, column_name(column), x, curve.mean, high - curve.mean)
    else:
        (line,) = ax.plot(x, curve.mean)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
        mark_axis(ax.xaxis, column_name(column), dates=values is not None and holds_dates(values))
    mark_axis(ax.yaxis, "effect")
    zero_line(ax.axhline)
    return ax


def _levels(known: Levels, values: Array | None) -> Array:
    """Return the levels among some values: the term's own in its order, and then any others."""
    levels = list(known.values)
    if values is not None:
        found = set(as_labels(values)[0])
        levels = [level for level in levels if level in found] + sort_levels(found - set(levels))
    if not levels:
        raise ValueError("The column to draw along has no values.")
    return np.fromiter(levels, dtype=object, count=len(levels))


def _draw_levels(ax: Axes, name: str, levels: Array, mean: Array, reach: Array) -> None:
    places, crowded = np.arange(len(levels)), len(levels) > MOST_LABELS
    ranked = crowded and isinstance(levels[0], str)  # numbers and dates have an order of their own
    order = np.argsort(mean, kind="stable") if ranked else places
    style: dict[str, Any] = {"markersize": 2, "elinewidth": 0.5} if crowded else {}
    bars = ax.errorbar(places, mean[order], reach[order], fmt="o", **style)
    if crowded:
        bars.lines[2][0].set_alpha(0.4)
    else:
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if ranked:
        ax.set(xticks=[], xlabel=f"{name}: {len(levels):,} levels, ranked by effect")
        return
    names, width = [str(level) for level in level_array(list(levels))], size_in_points(ax)[0]
    step = int(np.ceil(len(names) * _LINE * (2 if crowded else 1) / width))
    lengths = np.array([len(label) for label in names[::step]])
    widest = (lengths[1:] + lengths[:-1]).max(initial=0) / 2  # between two neighbours' centres
    fits = widest * _LETTER * len(lengths) <= width
    ax.set_xticks(places[::step], names[::step], rotation=0 if fits else 90)
    ax.set_xlabel(name)
