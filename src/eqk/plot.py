"""Pictures of terms, kernels, influence and explanations. Needs the extra ``plot``.

Each function draws on `ax`, or on a new figure, and returns the axes. Many rows are binned, so
that a picture's size does not depend on their number.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from eqk import TopK
from eqk._errors import listing, one_of, require, whole
from eqk.basis import Categorical, Spline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from eqk import Posterior
    from eqk._block import Array

plt = require("matplotlib.pyplot", extra="plot")

__all__ = ["explanation", "influence", "kernel", "term"]

_BINS = 400
_MOST_CURVES = 10  # the length of matplotlib's colour cycle
_MOST_LABELS = 40
_MOST_MARKERS = 5_000
_POSITIVE, _NEGATIVE = "#b2182b", "#2166ac"  # as in the heat map


def term(
    post: Posterior, term: int | str, Xq: Any = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw a term's curve with its credible band, or a categorical term's levels with error bars.

    Parameters
    ----------
    post : Posterior
    term : int or str
        The position of a term of one column, or the name of that column.
    Xq : array or table, optional
        Rows in memory, or just the column; the picture covers their range or their levels. A
        spline or a categorical term knows its own.
    level : float
        The probability inside the band, at each point.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    index = _term_index(post, term)
    chosen = post.basis.terms[index]
    if len(chosen.columns or ()) != 1:
        raise ValueError(f"{chosen!r} does not read exactly one column, so it has no curve.")
    (column,) = chosen.columns or ()
    values = None if Xq is None else _column(Xq, column, "Xq")

    if isinstance(chosen, Categorical):
        x = np.array(chosen.levels, dtype=object) if values is None else _distinct(values)
    elif values is not None:
        x = np.linspace(*_range(_numbers(values)), _BINS)
    elif isinstance(chosen, Spline) and chosen.knots is not None:
        x = np.linspace(chosen.knots[3], chosen.knots[-4], _BINS)
    else:
        raise ValueError(f"{chosen!r} has no range of its own. Pass Xq, such as the training rows.")

    curve = post.predictive(post.term(index, x))
    low, high = curve.interval(level)
    ax = _axes(ax)
    if isinstance(chosen, Categorical):
        places = np.arange(len(x))
        ax.errorbar(places, curve.mean, [curve.mean - low, high - curve.mean], fmt="o")
        named = places[:: -(-len(x) // _MOST_LABELS)]
        ax.set_xticks(named, [str(x[i]) for i in named], rotation=90 if len(x) > 8 else 0)
    else:
        (line,) = ax.plot(x, curve.mean)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.set_ylabel("effect")
    _name_axis(ax.xaxis, column, None if isinstance(chosen, Categorical) else values)
    _zero_line(ax.axhline)
    return ax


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

    Rows of `X` that share a value of the column are averaged; past 400 values, so are those in
    each of 400 equal bins. A heat map shows one query from each such value or bin of `Xq`.

    Parameters
    ----------
    post : Posterior
    Xq : rows
        The queries: at most 10 for curves, and an array or table in memory for a heat map.
    X : array or table, optional
        Rows in memory, such as the training rows or a grid. By default `Xq`.
    column : int or str, optional
        A column of numbers or dates. It may be left out if the model reads only one.
    kind : {"curves", "heatmap"}
        A curve for each query, or a map whose colours diverge from zero.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    one_of("kind", kind, ("curves", "heatmap"))
    column = _only_column(post) if column is None else column
    values = _column(Xq if X is None else X, column, "Xq" if X is None else "X")
    rows, bins, x = _binned(_numbers(values))
    matrix = post.kernel(Xq, X)
    if len(rows) < len(values):
        matrix = matrix[:, rows]

    if kind == "heatmap":
        query_values = _numbers(_column(Xq, column, "Xq"))
        queries, query_bins, _ = _binned(query_values)
        queries = queries[np.unique(query_bins, return_index=True)[1]]
        matrix = matrix[queries, :]
    elif matrix.shape[0] > _MOST_CURVES:
        raise ValueError(
            f"Xq has {matrix.shape[0]:,} rows, and curves show at most {_MOST_CURVES}. Choose a "
            'few, or pass kind="heatmap".'
        )
    means = matrix.sum_by(bins)[1] / np.bincount(bins)

    ax = _axes(ax)
    if kind == "heatmap":
        limit = np.nanmax(np.abs(means))
        colours: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        mesh = ax.pcolormesh(x, query_values[queries], means, rasterized=True, **colours)
        ax.figure.colorbar(mesh, ax=ax, label="k(x, x′)")
        _name_axis(ax.yaxis, column, values, " of the query")
    else:
        ax.plot(x, means.T, label=[f"query {i}" for i in range(len(means))])
        if len(means) > 1:
            ax.legend(frameon=False)
        ax.set_ylabel("k(x, x′)" if len(x) == len(rows) else "mean of k(x, x′)")
        _zero_line(ax.axhline)
    _name_axis(ax.xaxis, column, values)
    return ax


def influence(diagnostics: Any, *, k: int = 5, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw standardized residual against leverage, and label the rows of most Cook's distance.

    Past 5,000 rows the cloud is drawn as counts in bins. Rows whose residual is NaN are left out.

    Parameters
    ----------
    diagnostics : Diagnostics
        The result of `eqk.diagnose`.
    k : int
        How many rows to label.
    labels : sequence or dict, optional
        A name for each row, by row number. By default the number.
    ax : Axes, optional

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
    rows = np.flatnonzero(np.isfinite(residual))
    worst = rows[np.argsort(-np.asarray(diagnostics.cooks_distance)[rows])[:k]]

    ax = _axes(ax)
    if len(rows) <= _MOST_MARKERS:
        ax.scatter(leverage[rows], residual[rows], s=14, alpha=0.6, linewidths=0)
    else:
        cloud = ax.hexbin(leverage[rows], residual[rows], gridsize=70, bins="log", mincnt=1)
        ax.figure.colorbar(cloud, ax=ax, label="rows")
    ax.scatter(leverage[worst], residual[worst], s=60, facecolors="none", edgecolors=_POSITIVE)
    for row, name in zip(worst, _names(worst, labels), strict=True):
        side = -1 if leverage[row] > np.mean(ax.get_xlim()) else 1  # towards the middle
        ax.annotate(
            name,
            (leverage[row], residual[row]),
            xytext=(7 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
        )
    ax.set(xlabel="leverage", ylabel="standardized residual")
    _zero_line(ax.axhline)
    return ax


def explanation(result: Any, *, query: int = 0, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw one query's explanation as signed bars, by row or by group.

    Past 40 bars, the smallest are added up into one.

    Parameters
    ----------
    result : TopK or tuple
        The rows from `eqk.explain` or `LazyMatrix.top_k`, or the (labels, sums) of
        `LazyMatrix.sum_by`.
    query : int
        Which of the result's queries to draw.
    labels : sequence or dict, optional
        A name for each training row, by row number; for groups, a dict from their labels.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if isinstance(result, TopK):
        keys, values = result.index[query], result.value[query]
        title = f"These rows hold {100 * result.share[query]:.3g}% of the sum of squares"
    elif isinstance(result, tuple) and len(result) == 2:
        keys, values = result[0], np.asarray(result[1])[query]
        title = f"The groups add up to {values.sum():.4g}"
    else:
        raise TypeError(
            f"result must come from eqk.explain, top_k or sum_by, not be a {type(result).__name__}."
        )
    names = _names(keys, labels)
    if len(names) > _MOST_LABELS:
        kept, rest = np.split(np.argsort(-np.abs(values), kind="stable"), [_MOST_LABELS - 1])
        names = [*(names[i] for i in kept), f"{len(rest):,} others"]
        values = np.append(values[kept], values[rest].sum())

    ax = _axes(ax)
    ax.barh(np.arange(len(names)), values, color=np.where(values < 0, _NEGATIVE, _POSITIVE))
    ax.set_yticks(np.arange(len(names)), names, fontsize="small" if len(names) <= 20 else "x-small")
    ax.set(title=title, ylim=(len(names) - 0.5, -0.5))
    _zero_line(ax.axvline)
    return ax


def _term_index(post: Posterior, term: int | str) -> int:
    terms = post.basis.terms
    if not isinstance(term, str):
        if not -len(terms) <= term < len(terms):
            raise IndexError(f"There is no term {term}: the basis is {post.basis!r}.")
        return term % len(terms)
    found = [i for i, candidate in enumerate(terms) if term in (candidate.columns or ())]
    if len(found) != 1:
        raise ValueError(
            f"{len(found)} terms read column {term!r}. Give the position of one of {post.basis!r}."
        )
    return found[0]


def _only_column(post: Posterior) -> int | str:
    columns = list(dict.fromkeys(c for term in post.basis.terms for c in term.columns or ()))
    if len(columns) != 1:
        raise ValueError(f"Pass column=, to draw along one of {listing(columns)}.")
    return columns[0]


def _column(rows: Any, column: int | str, name: str) -> Array:
    """Return one column of an array or a table; a 1-D array is that column."""
    table = nw.from_native(rows, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        if isinstance(column, str) and column not in table.columns:
            raise ValueError(f"{name} has no column {column!r}. It has {listing(table.columns)}.")
        return table[:, column].to_numpy()
    array = np.asarray(rows)
    if array.ndim == 1:
        return array
    if array.ndim != 2 or isinstance(column, str):
        raise TypeError(f"To be drawn, {name} must be in memory and have a column {column!r}.")
    return array[:, column]


def _distinct(values: Array) -> Array:
    """Return the levels among some values, sorted, without the missing ones."""
    return np.array(sorted(v for v in set(values.tolist()) if v is not None and v == v), object)


def _numbers(values: Array) -> Array:
    """Return floats. Dates become days since 1970, as they do in both eqk and matplotlib."""
    if values.dtype.kind == "M":
        values = values - np.datetime64("1970-01-01")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    try:
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError("The column to draw along must hold numbers or dates.") from error


def _range(x: Array) -> tuple[float, float]:
    x = x[np.isfinite(x)]
    if not len(x):
        raise ValueError("The column to draw along has no values.")
    return x.min(), x.max()


def _binned(x: Array) -> tuple[Array, Array, Array]:
    """Return the rows that have a value, the bin of each, and each bin's mean, ascending."""
    edges = np.linspace(*_range(x), _BINS + 1)
    rows = np.flatnonzero(np.isfinite(x))
    distinct, bins = np.unique(x[rows], return_inverse=True)
    if len(distinct) > _BINS:
        bins = np.unique(np.digitize(distinct, edges[1:-1]), return_inverse=True)[1][bins]
    return rows, bins, np.bincount(bins, x[rows]) / np.bincount(bins)


def _names(keys: Any, labels: Any) -> list[str]:
    if labels is not None and not isinstance(labels, dict):
        labels = np.asarray(labels)  # by position, whatever a pandas Series' index
    return [str(key if labels is None else labels[key]) for key in keys]


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _name_axis(axis: Any, column: int | str, values: Array | None, suffix: str = "") -> None:
    axis.set_label_text((column if isinstance(column, str) else f"x{column}") + suffix)
    if values is not None and values.dtype.kind == "M":
        axis.axis_date()


def _zero_line(draw: Any) -> None:
    draw(0, color="0.6", linewidth=0.8, zorder=0)
