"""The rows or groups behind one prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eqk import TopK
from eqk.plot._axes import (
    GREY,
    MOST_LABELS,
    NEGATIVE,
    POSITIVE,
    axes_or_new,
    mark_signed,
    size_in_points,
)
from eqk.plot._columns import names_of


def explanation(result: Any, *, query: int = 0, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw one query's explanation as signed bars, by row or by group.

    Past 40 bars, the smallest are added up into a grey one.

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
        Where to draw. By default a new figure.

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
    if np.isnan(values).all():
        raise ValueError(f"Query {query} has a missing value, so there is nothing to explain.")
    names, colours = names_of(keys, labels), np.where(values < 0, NEGATIVE, POSITIVE)
    if len(names) > MOST_LABELS:
        kept, rest = np.split(np.argsort(-np.abs(values), kind="stable"), [MOST_LABELS - 1])
        names = [*(names[i] for i in kept), f"{len(rest):,} others"]
        values = np.append(values[kept], values[rest].sum())
        colours = np.append(colours[kept], GREY)

    ax = axes_or_new(ax)
    places = np.arange(len(names))
    ax.barh(places, values, color=colours)
    ax.set_yticks(places, names, fontsize=min(9, 0.9 * size_in_points(ax)[1] / len(names)))
    ax.set(title=title, ylim=(len(names) - 0.5, -0.5))
    if isinstance(result, TopK) and labels is None:
        ax.set_ylabel("row")
    mark_signed(ax.xaxis, None)
    return ax
