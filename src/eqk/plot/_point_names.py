"""Labels that keep clear of each other and of the points that they name."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text

from eqk._numerics.block import Array

_RADIUS = 5  # of a marked point, in points
_ANGLES = np.radians([0, 180, *range(15, 180, 15), *range(195, 360, 15)])  # in order of choice
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_GAPS = _RADIUS + 1 + 7 * np.arange(16)  # from a point to the edge of its label


def label_points(ax: Axes, points: Array, names: list[str]) -> None:
    """Name points, the most important first. A label that has to move away gets a line."""
    line = {"arrowstyle": "-", "color": "0.4", "linewidth": 0.6, "shrinkA": 0, "shrinkB": _RADIUS}
    notes = [
        ax.annotate(
            name,
            tuple(point),
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="small",
            arrowprops=line,
            path_effects=[withStroke(linewidth=2, foreground=ax.get_facecolor())],
            in_layout=False,
        )
        for point, name in zip(points, names, strict=True)
    ]
    if notes:
        ax.add_artist(_Placer(ax, notes))


class _Placer(Artist):
    """Moves the labels just before they are drawn: only then is the axes' size known."""

    zorder = 0

    def __init__(self, ax: Axes, notes: list[Annotation]) -> None:
        super().__init__()
        self._ax, self._notes = ax, notes
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        pixels = renderer.points_to_pixels(1)
        points = self._ax.transData.transform([note.xy for note in self._notes]) / pixels
        sizes = np.array([Text.get_window_extent(note, renderer).size for note in self._notes])
        ups = np.array([-1 if note.xy[1] < 0 else 1 for note in self._notes])  # away from the crowd
        frame = self._ax.bbox.get_points() / pixels
        offsets = _offsets(points, sizes / pixels / 2 + 1, ups, frame)
        for note, offset in zip(self._notes, offsets, strict=True):
            note.xyann = tuple(offset)


def _offsets(points: Array, halves: Array, ups: Array, frame: Array) -> Array:
    """Give each label in turn the nearest free place, or else the one that is least covered.

    `points` and the labels' half sizes are (labels, 2); `frame` holds two corners. A label
    tries the sides, then above if its `up` is 1 or below if it is −1, and then the rest.
    """
    centres, reaches = points, np.full_like(points, _RADIUS)  # the boxes that are taken
    for point, half, up in zip(points, halves, ups, strict=True):
        directions = _DIRECTIONS * [1, up]
        to_edge = 1 / np.abs(directions / half).max(axis=1)
        places = point + ((_GAPS[:, None] + to_edge)[..., None] * directions).reshape(-1, 2)
        shared = np.maximum(half + reaches - np.abs(places[:, None] - centres), 0)
        outside = np.maximum(np.maximum(frame[0] + half - places, places + half - frame[1]), 0)
        covered = shared.prod(axis=2).sum(axis=1) + 2 * outside @ half[::-1]
        best = places[np.argmin(covered)]  # the first of equals, and so the nearest
        centres, reaches = np.vstack([centres, best]), np.vstack([reaches, half])
    return centres[len(points) :] - points
