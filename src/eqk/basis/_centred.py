"""A bump or a step at each of some centres."""

import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from eqk._design.knots import following_breaks, has_gaps
from eqk._design.spreads import spreads_of
from eqk._design.survey import Survey, SurveyRequest
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._support.errors import positive, whole
from eqk.basis._arguments import (
    as_column,
    as_columns,
    as_widths,
    frozen_array,
    require_one_a_column,
)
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

    _options = ("centers", "width")

    def __init__(
        self, columns: Sequence[Column] | None, centers: Any, width: Any, alpha: float | None
    ) -> None:
        super().__init__(columns, alpha)
        if width is not None:
            width = as_widths("width", width) if self._takes_many else positive("width", width)
        if isinstance(centers, numbers.Number):
            centers = whole("centers", centers)
        else:
            centers = frozen_array("centers", centers)
            if centers.ndim not in (1, 2):
                raise ValueError("centers must be a count, or an array with a row for each centre.")
            if width is None:
                points = centers.reshape(len(centers), -1)
                # A grid may be oblong by design.
                units = _units(spreads_of(points, np.zeros(points.shape[1])), _ALIKE_AS_GIVEN)
                width = _width(points, units)
        self._centers, self._width = centers, width

    @property
    def _size(self) -> int:
        return self._centers if isinstance(self._centers, int) else len(self._centers)

    def _names(self) -> list[str]:
        return [f"{type(self).__name__.lower()}({self._label})[{j}]" for j in range(self._size)]

    def _on(self, columns: Sequence[Column]) -> Self:
        if not isinstance(self._centers, int) and self._centers.size != self._size * len(columns):
            raise ValueError(
                f"centers has shape {self._centers.shape}, but {type(self).__name__} reads "
                f"{len(columns):,} columns."
            )
        require_one_a_column("width", self._width, columns)
        return super()._on(columns)

    def _request(self) -> SurveyRequest | None:
        if not isinstance(self._centers, int):
            return None
        if len(self._inputs) == 1:
            return SurveyRequest(self._inputs, histogram=self._width is None, if_crowded=True)
        sample = max(_LEAST_SAMPLE, _SAMPLE_PER_CENTRE * self._centers)
        return SurveyRequest(self._inputs, sample=sample)

    def _settle(self, found: Survey) -> Self:
        spacing: Widths
        if len(self._inputs) == 1:
            low, high = found.range_of(type(self).__name__, self._inputs[0])
            spacing = (high - low) / max(1, self._size - 1)
            centers = np.linspace(low, high, self._size) if self._size > 1 else [(low + high) / 2]
            # One width can serve the rows beside a gap, though not those of a long tail.
            if found.histogram and found.is_crowded and has_gaps(found.histogram, self._size - 1):
                centers = np.unique(following_breaks(found.histogram, high, self._size - 1))
                spacing = float(np.quantile(np.diff(centers), 0.75, method="lower"))
        else:
            if len(found.points) < max(2, self._size):
                raise ValueError(
                    f"{self._title} has {self._size:,} centres, but there are only "
                    f"{len(found.points):,} distinct rows. Ask for fewer."
                )
            units = self._width if isinstance(self._width, tuple) else 1.0
            if self._width is None:
                units = _units(found.spreads(), _ALIKE)
            centers = _cluster(found.points / np.array(units), self._size) * units
            spacing = _width(centers if self._size > 1 else found.points, units)
        return self._with(centers=frozen_array("centers", centers), width=self._width or spacing)

    def _table(self) -> tuple[float, Array]:
        assert self._width is not None
        return 1 / self._width, self._centers.reshape(self._size, -1).T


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
        nearest = vq(points, centers, check_finite=False)[0]
        sums, members = np.zeros_like(centers), np.bincount(nearest, minlength=count)[:, None]
        np.add.at(sums, nearest, points)
        np.divide(sums, members, out=centers, where=members > 0)
    return centers + origin


class Gaussian(_Centred):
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

    _kind = Kind.GAUSSIAN
    _takes_many = True

    def __init__(
        self,
        columns: Any = None,
        *,
        centers: Any = 20,
        width: float | Sequence[float] | None = None,
        alpha: float | None = None,
    ) -> None:
        super().__init__(as_columns(columns), centers, width, alpha)

    @property
    def _has_one_width(self) -> bool:
        return not isinstance(self._width, tuple)

    # The kernels take one width, so with several they get the columns in units of their widths.

    @property
    def _temporaries(self) -> int:
        return 0 if self._has_one_width else len(self._inputs)

    def _in_widths(self, points: Array) -> Array:
        """Rescale in place, about the first centre so that a large offset costs no digits."""
        with np.errstate(over="ignore"):
            points -= self._centers[0]
            points /= self._width
        return points

    def _table(self) -> tuple[float, Array]:
        if self._has_one_width:
            return super()._table()
        return 1.0, self._in_widths(self._centers.reshape(self._size, -1).copy()).T

    def _op(self, chunk: Chunk, offset: int) -> Op:
        if self._has_one_width:
            return super()._op(chunk, offset)
        # Column by column, since NumPy is slow along short rows.
        points = np.empty((chunk.n, len(self._inputs)), order="F")
        np.concatenate([np.atleast_2d(s.T).T for s in chunk.strips(self._inputs)], 1, out=points)
        return Op(self._kind, offset, self._size, (self._in_widths(points),), self._params)


class Sigmoid(_Centred):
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

    _kind = Kind.SIGMOID

    def __init__(
        self,
        column: Any = 0,
        *,
        centers: Any = 20,
        width: float | None = None,
        alpha: float | None = None,
    ) -> None:
        super().__init__((as_column(column),), centers, width, alpha)
