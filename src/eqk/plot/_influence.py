"""Residual against leverage."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, NullFormatter

from eqk._support.errors import whole
from eqk.plot._axes import POSITIVE, axes_or_new, mark_axis, mark_signed
from eqk.plot._columns import names_of
from eqk.plot._point_names import label_points

_MOST_MARKERS = 5_000
_MOST_LINEAR = 20  # the highest leverage over the median, on a linear axis
_COUNTS = ListedColormap(colormaps["Blues"](np.linspace(0.4, 1, 128)))  # a lone row still shows


def influence(diagnostics: Any, *, k: int = 5, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw standardized residual against leverage, and label the rows of most Cook's distance.

    Past 5,000 rows the cloud is drawn as counts in bins. Rows whose residual is NaN are left out.
    If the highest leverage is over 20 times the median, its axis is logarithmic, and so lacks
    the rows of leverage 0.

    Parameters
    ----------
    diagnostics : Diagnostics
        The result of `eqk.diagnose`.
    k : int
        How many rows to label.
    labels : sequence or dict, optional
        A name for each row, by row number. By default the number.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
    """
    k = whole("k", k, least=0)
    if not hasattr(diagnostics, "cooks_distance"):
        raise TypeError(
            f"diagnostics must be the result of eqk.diagnose, not {type(diagnostics).__name__}."
        )
    leverage, residual = np.asarray(diagnostics.leverage), np.asarray(diagnostics.standardized)
    if residual.ndim > 1:
        raise ValueError("plot.influence needs one target. Diagnose post.target(j) for it.")
    shown = np.isfinite(residual)
    positive = leverage[shown & (leverage > 0)]
    is_log = len(positive) > 0 and positive.max() > _MOST_LINEAR * np.median(positive)
    rows = np.flatnonzero(shown & (leverage > 0) if is_log else shown)
    worst = rows[np.argsort(-np.asarray(diagnostics.cooks_distance)[rows])[:k]]
    names = names_of(worst, labels)

    ax = axes_or_new(ax)
    if len(rows) <= _MOST_MARKERS:
        ax.scatter(leverage[rows], residual[rows], s=14, alpha=0.6, linewidths=0)
    else:
        cloud = ax.hexbin(
            leverage[rows],
            residual[rows],
            gridsize=70,
            bins="log",
            mincnt=1,
            xscale="log" if is_log else "linear",
            cmap=_COUNTS,
            linewidths=0.2,
        )
        ax.figure.colorbar(cloud, ax=ax, label="rows", pad=0.03)
    if is_log:
        ax.set_xscale("log")
        if positive.max() < 200 * positive.min():  # too few powers of ten to read the scale from
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.xaxis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.scatter(leverage[worst], residual[worst], s=60, facecolors="none", edgecolors=POSITIVE)
    label_points(ax, np.column_stack([leverage[worst], residual[worst]]), names)
    ax.margins(0.07)
    mark_axis(ax.xaxis, "leverage")
    mark_signed(ax.yaxis, "standardized residual")
    return ax
