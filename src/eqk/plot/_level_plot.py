"""A term's levels, or the pairs of levels of two categories."""

import numpy as np
from matplotlib.axes import Axes

from eqk._numerics.block import Array
from eqk.plot._axes import (
    MOST_COLOURS,
    MOST_LABELS,
    THIN_BARS,
    axes_or_new,
    effect_map,
    legend_above,
    mark_values,
    plain,
    size_in_points,
)
from eqk.plot._term_inputs import Labels
from eqk.plot._term_values import Values

_LETTER, _LINE = 6.3, 13  # the room that a tick label takes, in points
_MOST_BARS = 80  # side by side in groups; more become a map
_MOST_CELLS = 100_000  # about one a pixel


def draw_levels(evaluate: Values, labels: Labels, ax: Axes | None) -> Axes:
    """Draw each level's effect with an error bar."""
    levels = labels.levels
    values = evaluate({labels.column: levels})
    places, crowded = np.arange(len(levels)), len(levels) > MOST_LABELS
    ranked = crowded and isinstance(levels[0], str)  # numbers and dates have an order of their own
    order = np.argsort(values[0], kind="stable") if ranked else places
    style = THIN_BARS if crowded else {}

    ax = axes_or_new(ax)
    bars = ax.errorbar(places, *_bars(values[:, order]), fmt="o", **style)
    if crowded:
        bars.lines[2][0].set_alpha(0.4)
    else:
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if ranked:
        ax.set(xticks=[], xlabel=plain(f"{labels.name}: {len(levels):,} levels, ranked by effect"))
    else:
        name_across(ax, labels.names(), labels.name)
    mark_values(ax.yaxis, evaluate.name, evaluate.is_effect)
    return ax


def draw_pairs(evaluate: Values, first: Labels, second: Labels, ax: Axes | None) -> Axes:
    """Draw pairs of levels as groups of error bars, or if they are many as a map."""
    across, by = (first, second) if len(first.levels) >= len(second.levels) else (second, first)
    values = _cells(evaluate, across, by)
    places, groups = np.arange(len(across.levels)), np.arange(len(by.levels))

    ax = axes_or_new(ax)
    if values[0].size > _MOST_BARS or len(groups) > MOST_COLOURS:
        effect_map(ax, places, groups, values[0], evaluate.name, evaluate.is_effect)
        step = int(np.ceil(len(groups) * _LINE / size_in_points(ax)[1]))
        ax.set_yticks(groups[::step], [plain(name) for name in by.names()[::step]])
        ax.set(ylabel=plain(by.name), ylim=(len(groups) - 0.5, -0.5))
    else:
        offsets = 0.6 * (groups - groups.mean()) / len(groups)
        bars = [
            ax.errorbar(places + offsets[j], *_bars(values[:, j]), fmt="o", markersize=4).lines[0]
            for j in groups
        ]
        ax.set_xlim(-0.5, len(places) - 0.5)
        mark_values(ax.yaxis, evaluate.name, evaluate.is_effect)
        legend_above(ax, bars, by.names(), by.name)
    name_across(ax, across.names(), across.name)
    return ax


def _bars(values: Array) -> tuple[Array, Array]:
    """Return the middles, and how far the bars reach below and above them."""
    return values[0], np.abs(values[1:] - values[0])


def _cells(evaluate: Values, across: Labels, by: Labels) -> Array:
    """Return the values of each pair, (3, by, across); NaN for those that the rows lack."""
    shape = len(by.levels), len(across.levels)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise ValueError(
            f"{across.name!r} and {by.name!r} make {shape[0] * shape[1]:,} pairs of levels, and a "
            f"picture shows at most {_MOST_CELLS:,}. Pass as Xq the rows of the levels to draw."
        )
    present = np.ones(shape, dtype=bool)
    if across.rows is not None and by.rows is not None:
        complete = (across.rows >= 0) & (by.rows >= 0)
        if not complete.any():
            raise ValueError(f"No row of Xq has both {across.name!r} and {by.name!r}.")
        present[:] = False
        present[by.rows[complete], across.rows[complete]] = True
    j, i = np.nonzero(present)
    values = np.full((3, *shape), np.nan)
    values[:, j, i] = evaluate({across.column: across.levels[i], by.column: by.levels[j]})
    return values


def name_across(ax: Axes, names: list[str], title: str) -> None:
    """Name as many levels as fit along the x axis, on end if need be."""
    width = size_in_points(ax)[0]
    step = int(np.ceil(len(names) * _LINE * (2 if len(names) > MOST_LABELS else 1) / width))
    shown = names[::step]
    lengths = np.array([len(name) for name in shown])
    widest = (lengths[1:] + lengths[:-1]).max(initial=0) / 2  # between two neighbours' centres
    fits = (widest + 1) * _LETTER * len(shown) <= width
    places = range(0, len(names), step)
    ax.set_xticks(places, [plain(name) for name in shown], rotation=0 if fits else 90)
    ax.set_xlabel(plain(title))
