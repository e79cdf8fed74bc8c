"""A bump or a step at each of some centres."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from eqk._design.features import Traits
from eqk._design.knots import following_breaks, has_gaps
from eqk._design.requests import Survey, SurveyRequest, spreads_of
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._support.cached import cached_property
from eqk._support.errors import positive, whole
from eqk.basis._arguments import (
    as_column,
    as_columns,
    as_widths,
    frozen_array,
    require_one_a_column,
)
from eqk.basis._basis import Term
from eqk.basis._tabulated import Tabulated

_SAMPLE_PER_CENTRE = 4  # rows, for k-means
_LEAST_SAMPLE = 256
_LLOYD_STEPS = 3

# Spreads within these ratios share one width: those of the rows, and of centres that were given.
_ALIKE = 2
_ALIKE_AS_GIVEN = 10

Widths = float | tuple[float, ...]


class _Centred(Tabulated):
    """A bump or a step at each centre."""

    centers: Any  # a count until they are found, and then an array
    width: Widths | None

    options = ("centers", "width")

    @property
    def size(self) -> int:
        return self.centers if isinstance(self.centers, int) else len(self.centers)

    def names(self) -> list[str]:
        return [f"{self.kind.__name__.lower()}({self.label})[{j}]" for j in range(self.size)]

    def on(self, columns: Sequence[Column]) -> Self:
        if not isinstance(self.centers, int) and self.centers.size != self.size * len(columns):
            raise ValueError(
                f"centers has shape {self.centers.shape}, but {self.kind.__name__} reads "
                f"{len(columns):,} columns."
            )
        require_one_a_column("width", self.width, columns)
        return super().on(columns)

    def request(self) -> SurveyRequest | None:
        if not isinstance(self.centers, int):
            return None
        if len(self.columns) == 1:
            return SurveyRequest(self.columns, histogram=self.width is None, if_crowded=True)
        sample = max(_LEAST_SAMPLE, _SAMPLE_PER_CENTRE * self.centers)
        return SurveyRequest(self.columns, sample=sample)

    def settle(self, found: Survey) -> Self:
        spacing: Widths
        if len(self.columns) == 1:
            low, high = found.range_of(self.kind.__name__, self.columns[0])
            spacing = (high - low) / max(1, self.size - 1)
            centers = np.linspace(low, high, self.size) if self.size > 1 else [(low + high) / 2]
            # One width can serve the rows beside a gap, though not those of a long tail.
            if found.histogram and found.is_crowded and has_gaps(found.histogram, self.size - 1):
                centers = np.unique(following_breaks(found.histogram, high, self.size - 1))
                spacing = float(np.quantile(np.diff(centers), 0.75, method="lower"))
        else:
            if len(found.points) < max(2, self.size):
                raise ValueError(
                    f"{self.title} has {self.size:,} centres, but there are only "
                    f"{len(found.points):,} distinct rows. Ask for fewer."
                )
            units = self.width if isinstance(self.width, tuple) else 1.0
            if self.width is None:
                units = _units(found.spreads(), _ALIKE)
            centers = _cluster(found.points / np.array(units), self.size) * units
            spacing = _width(centers if self.size > 1 else found.points, units)
        return replace(self, centers=frozen_array("centers", centers), width=self.width or spacing)

    def _table(self) -> tuple[float, Array]:
        assert isinstance(self.width, float)
        return 1 / self.width, self.centers.reshape(self.size, -1).T


def _checked(centers: Any, width: Widths | None) -> tuple[Any, Widths | None]:
    """Check a count of centres or an array of them, whose spacing gives a width if none is."""
    if isinstance(centers, numbers.Number):
        return whole("centers", centers), width
    centers = frozen_array("centers", centers)
    if centers.ndim not in (1, 2):
        raise ValueError("centers must be a count, or an array with a row for each centre.")
    if width is None:
        points = centers.reshape(len(centers), -1)
        # A grid may be oblong by design.
        units = _units(spreads_of(points, np.zeros(points.shape[1])), _ALIKE_AS_GIVEN)
        width = _width(points, units)
    return centers, width


def _units(spreads: Array, alike: float) -> Widths:
    """Return each column's unit of distance, or one for all if their spreads are alike."""
    return 1.0 if spreads.max() <= alike * spreads.min() else tuple(spreads.tolist())


def _width(points: Array, units: Widths) -> Widths:
    """Return the mean distance from a point to its nearest distinct neighbour, as measured so."""
    from scipy.spatial import KDTree

    points = np.unique(points / np.array(units), axis=0)
    if len(points) < 2:
        raise ValueError("A single centre has no spacing, so it needs a width.")
    spacing = KDTree(points).query(points, k=2)[0][:, 1].mean()
    return as_widths("width", spacing * np.array(units))


def _cluster(points: Array, count: int) -> Array:
    """Spread the first `count` points among the rest, by a few steps of k-means."""
    from scipy.cluster.vq import vq

    origin = points.mean(axis=0)
    points = points - origin
    centers = points[:count].copy()
    for _ in range(_LLOYD_STEPS):
        nearest, sums = vq(points, centers)[0], np.zeros_like(centers)
        np.add.at(sums, nearest, points)
        members = np.bincount(nearest, minlength=count)[:, None]
        np.divide(sums, members, out=centers, where=members > 0)  # one with none stays where it is
    return centers + origin


class Gaussian(Term):
    """exp(−‖x − μⱼ‖² / (2·width²)) for each centre μⱼ.

    Parameters
    ----------
    columns : column or list of columns, optional
        By default all, but for those that a `Categorical` term reads.
    centers : int or array
        A count is spread evenly over one column's range, or by k-means over several columns.
        With no width, far outliers send one column's centres to quantiles, and a few are lost.
    width : float or sequence of float, optional
        One for all columns, or one for each. By default the mean distance from a centre to the
        nearest other. If the columns' spreads are not alike, each column is measured in its own.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    def __init__(
        self,
        columns: Any = None,
        *,
        centers: Any = 20,
        width: float | Sequence[float] | None = None,
        alpha: float | None = None,
    ) -> None:
        widths = None if width is None else as_widths("width", width)
        super().__init__(_Bumps(as_columns(columns), *_checked(centers, widths)), alpha)


class _Bumps(_Centred):
    _kind = Kind.GAUSSIAN

    # The kernels take one width, so with several they get the columns in units of their widths.

    @cached_property
    def traits(self) -> Traits:
        held = len(self.columns) if isinstance(self.width, tuple) else 0
        return Traits(takes_many=True, is_smooth=True, temporaries=held)

    def _in_widths(self, points: Array) -> Array:
        """Rescale in place, about the first centre so that a large offset costs no digits."""
        with np.errstate(over="ignore"):
            points -= self.centers[0]
            points /= self.width
        return points

    def _table(self) -> tuple[float, Array]:
        if not isinstance(self.width, tuple):
            return super()._table()
        return 1.0, self._in_widths(self.centers.reshape(self.size, -1).copy()).T

    def op(self, chunk: Chunk, offset: int) -> Op:
        if not isinstance(self.width, tuple):
            return super().op(chunk, offset)
        # Column by column, since NumPy is slow along short rows.
        points = np.empty((chunk.n, len(self.columns)), order="F")
        np.concatenate([np.atleast_2d(s.T).T for s in chunk.strips(self.columns)], 1, out=points)
        return Op(self._kind, offset, self.size, (self._in_widths(points),), self._params)


class Sigmoid(Term):
    """1 / (1 + exp(−(x − μⱼ) / width)) for each centre μⱼ.

    Parameters
    ----------
    column : column
        A position, or a name in a table.
    centers : int or array
        A count is spread evenly over the column's range. With no width, far outliers send the
        centres to quantiles, and a few are lost.
    width : float, optional
        By default the centres' spacing.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    def __init__(
        self,
        column: Any = 0,
        *,
        centers: Any = 20,
        width: float | None = None,
        alpha: float | None = None,
    ) -> None:
        width = None if width is None else positive("width", width)
        super().__init__(_Steps((as_column(column),), *_checked(centers, width)), alpha)


class _Steps(_Centred):
    traits = Traits(is_smooth=True)
    _kind = Kind.SIGMOID
