"""What the pictures share: colours, ticks and axis names."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, ScalarFormatter

MOST_LABELS = 40
POSITIVE, NEGATIVE = "#b2182b", "#2166ac"  # as in the heat map
GREY = "0.6"


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def short_numbers() -> ScalarFormatter:
    """Return a formatter that takes a power of ten out of very small and very large ticks."""
    formatter = ScalarFormatter(useMathText=True)
    formatter.set_powerlimits((-3, 6))
    return formatter


def mark_axis(axis: Axis, name: str, *, dates: bool = False) -> None:
    """Name an axis, and give it ticks that are few and short enough not to touch."""
    axis.set_label_text(name)
    if dates:
        axis.axis_date()
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))
    elif axis.get_scale() == "linear":
        bins: Any = 6 if axis is axis.axes.xaxis else "auto"
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(short_numbers())


def zero_line(draw: Callable[..., Any]) -> None:
    """Draw a faint line at 0 with `axhline` or `axvline`."""
    draw(0, color=GREY, linewidth=0.8, zorder=0)


def size_in_points(ax: Axes) -> tuple[float, float]:
    """Return the width and height of the axes, as they are laid out so far."""
    return 72 * ax.bbox.width / ax.figure.dpi, 72 * ax.bbox.height / ax.figure.dpi
