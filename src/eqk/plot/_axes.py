"""What the pictures share: colours, ticks and axis names."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from eqk._numerics.block import Array

MOST_LABELS = 40
MOST_COLOURS = 10  # the length of matplotlib's colour cycle
POSITIVE, NEGATIVE = "#b2182b", "#2166ac"  # as in the heat map
GREY = "0.6"
THIN_BARS: dict[str, Any] = {"markersize": 2, "elinewidth": 0.5}  # for many estimates


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def plain(text: str) -> str:
    """Escape a user's text, in which matplotlib would take dollar signs for mathematics."""
    return text.replace("$", r"\$") if plt.rcParams["text.parse_math"] else text


def short_numbers() -> ScalarFormatter:
    """Return a formatter that takes a power of ten out of very small and very large ticks."""
    formatter = ScalarFormatter(useMathText=True)
    formatter.set_powerlimits((-3, 6))
    return formatter


def mark_axis(axis: Axis, name: str | None, *, dates: bool = False) -> None:
    """Name an axis, and give it ticks that are few and short enough not to touch."""
    if name is not None:
        axis.set_label_text(plain(name))
    if dates:
        axis.axis_date()
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))
    elif axis.get_scale() == "linear":
        bins: Any = 6 if axis is axis.axes.xaxis else "auto"
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(short_numbers())


def mark_signed(axis: Axis, name: str | None) -> None:
    """Mark an axis of values that have a sign, and draw a faint line at its 0."""
    mark_axis(axis, name)
    draw = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
    draw(0, color=GREY, linewidth=0.8, zorder=0)


def mark_values(axis: Axis, name: str, is_signed: bool) -> None:
    """Mark an axis of effects, which have a sign, or of means."""
    (mark_signed if is_signed else mark_axis)(axis, name)


def size_in_points(ax: Axes) -> tuple[float, float]:
    """Return the width and height of the axes, as they are laid out so far."""
    return 72 * ax.bbox.width / ax.figure.dpi, 72 * ax.bbox.height / ax.figure.dpi


def legend_above(ax: Axes, lines: list[Line2D], names: list[str], title: str) -> None:
    """Put a legend at the top of the axes, and raise their limit until it covers no curve."""
    width, height = size_in_points(ax)
    entry = 22 + 5.5 * max(map(len, names))  # in points
    depth = math.ceil(len(lines) / max(1, int(0.9 * width / entry)))
    legend = ax.legend(
        handles=lines,
        labels=[""] * len(lines),  # matplotlib would hide a name that starts with "_"
        title=plain(title),
        loc="upper center",
        ncols=math.ceil(len(lines) / depth),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        handlelength=1,
        handletextpad=0.4,
        columnspacing=1,
    )
    for line, text, name in zip(lines, legend.get_texts(), names, strict=True):
        line.set_label(plain(name))
        text.set_text(plain(name))
    covered = min(0.6, (72 * legend.get_window_extent().height / ax.figure.dpi + 6) / height)
    low, high = ax.get_ylim()
    ax.update_datalim([(0, low + (high - low) / (1 - covered))], updatex=False)
    ax.autoscale_view()


def effect_map(ax: Axes, x: Array, y: Array, effect: Array, name: str, is_signed: bool) -> None:
    """Draw values, (y, x); if signed, in colours that diverge from a white 0. NaN is grey."""
    limit = np.abs(effect[np.isfinite(effect)]).max(initial=0) or 1.0
    low, high = (-limit, limit) if is_signed else (None, None)
    colours = plt.colormaps["RdBu_r" if is_signed else "viridis"].with_extremes(bad="0.8")
    edges = []
    for centres in (x, y):
        half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
        edges.append(np.append(centres - half, centres[-1] + half))
    mesh = ax.pcolormesh(*edges, effect, cmap=colours, vmin=low, vmax=high, rasterized=True)
    colour_bar(ax, mesh, plain(name), format=short_numbers())


def colour_bar(ax: Axes, mesh: Any, label: str, **options: Any) -> None:
    """Put a map's scale beside it."""
    colorbar = ax.figure.colorbar(mesh, ax=ax, label=label, pad=0.03, **options)
    colorbar.ax.yaxis.set_offset_position("left")
