"""The equivalent kernel along one column, as curves or as a heat map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, SymLogNorm

from eqk import Posterior
from eqk._design.features import column_name
from eqk._labels.values import as_level, is_missing, level_array
from eqk._numerics.block import Array
from eqk._posterior.posterior import model_of
from eqk._rows import Column
from eqk._support.errors import listing, one_of
from eqk.plot._axes import (
    MOST_COLOURS,
    axes_or_new,
    colour_bar,
    legend_above,
    mark_axis,
    mark_signed,
    short_numbers,
)
from eqk.plot._columns import binned, column_of, holds_dates, positions

_MOST_LINEAR = 20  # the highest peak over the median one, on a linear scale of colours
# The colour bar's, by whether some values lie below its range and whether some lie above.
_ARROWS = (("neither", "max"), ("min", "both"))


def kernel(
    post: Posterior,
    Xq: Any,
    X: Any = None,
    *,
    column: int | str | None = None,
    kind: str = "curves",
    ax: Axes | None = None,
) -> Axes:
    """Draw the equivalent kernel k(x, x′), for x in `Xq` and x′ in `X`, along one column.

    A training row's weight in a prediction is k times its own weight, which under a family is its
    working weight. `post.smoother` has that product.

    Rows of `X` that share a value of the column are averaged; past 400 values, so are those in
    each of 400 equal bins. A heat map shows one query from each such value or bin of `Xq`.

    A kernel is largest where rows are scarce, so a heat map's colours span the peaks of nine
    queries in ten, and an arrow on the colour bar stands for the rest. If the highest peak is over
    20 times the median one, the colours span everything, on a scale that is logarithmic away
    from zero.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    Xq : rows
        The queries: at most 10 for curves, and an array or table in memory for a heat map.
    X : array or table, optional
        Rows in memory, such as the training rows or a grid. By default `Xq`.
    column : int or str, optional
        A column of numbers or dates. It may be left out if the model reads only one.
    kind : {"curves", "heatmap"}
        A curve for each query, with a dot at the query's own value, or a map whose colours diverge
        from zero.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
    """
    one_of("kind", kind, ("curves", "heatmap"))
    if column is None:
        factors = model_of(post).solution.design.factors
        columns = list(dict.fromkeys(own for factor in factors for own in factor.columns))
        if len(columns) != 1:
            raise ValueError(f"Pass column=, to draw along one of {listing(columns)}.")
        (column,) = columns
    values = column_of(Xq if X is None else X, column, "Xq" if X is None else "X")
    rows, bins, x = binned(positions(values))
    matrix = post.kernel(Xq, X)
    if len(rows) < len(values):
        matrix = matrix[:, rows]

    if kind == "heatmap":
        query_x = positions(column_of(Xq, column, "Xq"))
        queries, query_bins, _ = (rows, bins, x) if X is None else binned(query_x)
        queries = queries[np.unique(query_bins, return_index=True)[1]]
        matrix = matrix[queries, :]
    elif matrix.shape[0] > MOST_COLOURS:
        raise ValueError(
            f"Xq has {matrix.shape[0]:,} rows, and curves show at most {MOST_COLOURS}. Choose a "
            'few, or pass kind="heatmap".'
        )
    means = matrix.sum_by(bins)[1] / np.bincount(bins)

    ax, name, dates = axes_or_new(ax), column_name(column), holds_dates(values)
    quantity = "k(x, x′)" if len(x) == len(rows) else "mean of k(x, x′)"
    if (model := model_of(post)).mode or model.response.has_weights:
        quantity += ", before each row's own weight"
    if kind == "heatmap":
        _draw_map(ax, x, query_x[queries], means, quantity)
        mark_axis(ax.yaxis, f"{name} of the query", dates=dates)
    else:
        _draw_curves(ax, x, means, name, quantity, _query_values(Xq, column, len(means)))
    mark_axis(ax.xaxis, name, dates=dates)
    return ax


def _query_values(Xq: Any, column: Column, count: int) -> Array | None:
    """Return each query's value of the column, unless they are a contrast, a file or the like."""
    if isinstance(column, int) and count == 1 and np.ndim(Xq) == 1 and len(Xq) > 1:
        Xq = np.asarray(Xq)[None]  # one point of several columns
    try:
        values = column_of(Xq, column, "Xq")
        return values if len(positions(values)) == count else None
    except (TypeError, ValueError, IndexError):
        return None


def _draw_curves(
    ax: Axes, x: Array, means: Array, name: str, quantity: str, values: Array | None
) -> None:
    lines = ax.plot(x, means.T)
    names, title = [str(i) for i in range(len(means))], "query"
    if values is not None:
        own = positions(values)
        heights = [np.interp(at, x, k, np.nan, np.nan) for at, k in zip(own, means, strict=True)]
        ax.scatter(own, heights, s=20, color=[line.get_color() for line in lines], zorder=3)
        if len(set(found := _value_names(values))) == len(found):
            names, title = found, f"{name} of the query"
    mark_signed(ax.yaxis, quantity)
    if len(lines) > 1:
        legend_above(ax, lines, names, title)


def _value_names(values: Array) -> list[str]:
    if not holds_dates(values):
        return [f"{v:.0f}" if 1e4 <= abs(v) < 1e9 else f"{v:.4g}" for v in positions(values)]
    if any(map(is_missing, values)):
        return [str(value) for value in values]
    times = level_array([as_level(value) for value in values])
    return [text.replace("T", " ") for text in np.datetime_as_string(times, unit="auto")]


def _draw_map(ax: Axes, x: Array, query_x: Array, means: Array, quantity: str) -> None:
    finite = np.where(np.isfinite(means), means, 0)
    peaks = np.abs(finite).max(axis=1)
    typical, limit, highest = np.quantile(peaks[peaks > 0] if peaks.any() else 1.0, [0.5, 0.9, 1])
    bar: dict[str, Any] = {}
    if highest > _MOST_LINEAR * typical:
        decade = 10 ** np.floor(np.log10(typical))  # so that the ticks are evenly spaced
        norm: Normalize = SymLogNorm(decade, vmin=-highest, vmax=highest)
    else:
        norm = Normalize(-limit, limit)
        below, above = bool(finite.min() < -limit), bool(finite.max() > limit)
        bar["extend"] = _ARROWS[below][above]
        bar["format"] = short_numbers()
    mesh = ax.pcolormesh(x, query_x, means, cmap="RdBu_r", norm=norm, rasterized=True)
    colour_bar(ax, mesh, quantity, **bar)
