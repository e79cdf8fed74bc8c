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
    mark_signed,
    plain,
    size_in_points,
)
from eqk.plot._term_inputs import Evaluate, Labels

_LETTER, _LINE = 6.3, 13  # the room that a tick label takes, in points
_MOST_BARS = 80  # side by side in groups; more become a map
_MOST_CELLS = 100_000  # about one a pixel


def draw_levels(evaluate: Evaluate, labels: Labels, ax: Axes | None) -> Axes:
    """Draw each level's effect with an error bar."""
    levels = labels.levels
    mean, reach = evaluate({labels.column: levels})
    places, crowded = np.arange(len(levels)), len(levels) > MOST_LABELS
    ranked = crowded and isinstance(levels[0], str)  # numbers and dates have an order of their own
    order = np.argsort(mean, kind="stable") if ranked else places
    style = THIN_BARS if crowded else {}

    ax = axes_or_new(ax)
    bars = ax.errorbar(places, mean[order], reach[order], fmt="o", **style)
    if crowded:
        bars.lines[2][0].set_alpha(0.4)
    else:
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if ranked:
        ax.set(xticks=[], xlabel=plain(f"{labels.name}: {len(levels):,} levels, ranked by effect"))
    else:
        name_across(ax, labels.names(), labels.name)
    mark_signed(ax.yaxis, "effect")
    return ax


def draw_pairs(evaluate: Evaluate, first: Labels, second: Labels, ax: Axes | None) -> Axes:
    """Draw pairs of levels as groups of error bars, or if they are many as a map."""
    across, by = (first, second) if len(first.levels) >= len(second.levels) else (second, first)
    mean, reach = _cells(evaluate, across, by)
    places, groups = np.arange(len(across.levels)), np.arange(len(by.levels))

    ax = axes_or_new(ax)
    if mean.size > _MOST_BARS or len(groups) > MOST_COLOURS:
        effect_map(ax, places, groups, mean)
        step = int(np.ceil(len(groups) * _LINE / size_in_points(ax)[1]))
        ax.set_yticks(groups[::step], [plain(name) for name in by.names()[::step]])
        ax.set(ylabel=plain(by.name), ylim=(len(groups) - 0.5, -0.5))
    else:
        offsets = 0.6 * (groups - groups.mean()) / len(groups)
        bars = [
            ax.errorbar(places + offsets[j], mean[j], reach[j], fmt="o", markersize=4).lines[0]
            for j in groups
        ]
        ax.set_xlim(-0.5, len(places) - 0.5)
        mark_signed(ax.yaxis, "effect")
        legend_above(ax, bars, by.names(), by.name)
    name_across(ax, across.names(), across.name)
    return ax


def _cells(evaluate: Evaluate, across: Labels, by: Labels) -> tuple[Array, Array]:
    """Return the mean and reach of each pair, (by, across); NaN for those that the rows lack."""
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
    mean, reach = np.full((2, *shape), np.nan)
    mean[j, i], reach[j, i] = evaluate({across.column: across.levels[i], by.column: by.levels[j]})
    return mean, reach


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
