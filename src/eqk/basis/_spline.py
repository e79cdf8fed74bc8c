"""Cubic P-splines."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import linalg

from eqk._design.codec import Decoder, Json
from eqk._design.knots import following_breaks, quantile_breaks
from eqk._design.prior import Context, Prior
from eqk._design.survey import Survey, SurveyRequest
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind, Op
from eqk._numerics.lapack import svd
from eqk._rows import Chunk, Column
from eqk._support.cached import cached_property
from eqk._support.errors import one_of, positive, whole
from eqk.basis._arguments import as_column, frozen_array
from eqk.basis._coverage import overshoots
from eqk.basis._term import Term

_SPACINGS = ("even", "quantile")


class Spline(Term):
    """Cubic B-splines, with a prior on the second differences of their coefficients.

    The curve is linear beyond its range, unless it has a period, and its variance grows there as
    the prior's random walk goes on. Beside an intercept it sums to zero over the training rows, by
    weight.

    Parameters
    ----------
    column : column
        A position, or a name in a table.
    size : int
        The number of B-splines, at least 4. The prior, not this, sets how smooth the curve is.
    knots : array, "even" or "quantile", optional
        All size + 4 knots; the range is from the fourth to the fourth last. Otherwise the range is
        the column's. By default the knots are even, unless outliers or skew would crowd the rows
        into a few pieces: then they lie at quantiles that follow the tails and the gaps. With
        "quantile", each piece holds about as many rows, whatever their weights, and the two at
        the ends half as many. Ties may give fewer pieces.
    period : float, optional
        Makes the curve repeat, with even knots from 0 to this. It is in the column's units, which
        for dates are days. Times in a zone repeat by the clock of the training rows' zone.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    _options = ("size", "knots", "period", "spacing")
    _is_smooth = True
    _sums_to_one = True

    def __init__(
        self,
        column: Any = 0,
        *,
        size: int = 20,
        knots: Any = None,
        period: float | None = None,
        alpha: float | None = None,
    ) -> None:
        super().__init__((as_column(column),), alpha)
        count = whole("size", size, least=4)
        self._period = None if period is None else positive("period", period)
        if period is not None and knots is not None:
            raise ValueError(
                "A spline with a period has even knots. Give period or knots, not both."
            )
        self._knots = None if knots is None or isinstance(knots, str) else _checked_knots(knots)
        self._spacing = _spacing_for(knots, period)
        if self._knots is not None:
            if count not in (20, len(self._knots) - 4):  # the default yields to the knots
                raise ValueError(
                    f"A spline of size {size} takes {size + 4} knots, not {len(self._knots)}."
                )
            count = len(self._knots) - 4
        self._count = count

    @property
    def _size(self) -> int:
        return self._count + (0 if self._walk is None else self._walk.size)

    def _names(self) -> list[str]:
        return [f"spline({self._label})[{j}]" for j in range(self._count)]

    def _request(self) -> SurveyRequest | None:
        if self._knots is not None or self._period is not None:
            return None
        return SurveyRequest(
            self._inputs, histogram=self._spacing != "even", if_crowded=self._spacing == "auto"
        )

    def _settle(self, found: Survey) -> Self:
        low, high = found.range_of("Spline", self._inputs[0])
        spacing, pieces = self._spacing, self._count - 3
        if spacing == "auto":
            spacing = "quantile" if found.is_crowded else "even"
        if found.histogram is None or spacing == "even":
            knots = low + np.arange(-3, self._count + 1) * ((high - low) / pieces)
            knots[-4] = high
            are_apart = (np.diff(knots) > 0).all()
        else:
            breaks = following_breaks if self._spacing == "auto" else quantile_breaks
            knots, are_apart = _continued(breaks(found.histogram, high, pieces)), np.True_
        if not (np.isfinite(knots).all() and are_apart):
            raise ValueError(
                f"Column {self._inputs[0]!r} runs from {low!r} to {high!r}, which float64 cannot "
                f"cut into {pieces} pieces. Centre or rescale it."
            )
        return self._with(knots=_checked_knots(knots), count=len(knots) - 4, spacing=spacing)

    @cached_property
    def _params(self) -> Array:
        if self._period is not None:
            return np.array([self._period])
        assert self._knots is not None
        return _piece_table(self._knots)

    def _op(self, chunk: Chunk, offset: int) -> Op:
        if self._period is not None:
            return Op(
                Kind.CYCLIC, offset, self._count, chunk.on_clock(self._inputs[0]), self._params
            )
        op = Op(Kind.SPLINE, offset, self._count, chunk.strips(self._inputs), self._params)
        if self._walk is None:
            return op
        if (further := self._walk.features(self._distances(chunk))) is None:
            raise ValueError(
                f"{chunk.name} has rows beyond the range of {self._title}, whose covariances take "
                "a pass of their own. Pass rows that can be read twice, and are the same each time."
            )
        if not self._walk.size:
            return op
        own = np.empty((chunk.n, self._count))
        block = Block(chunk.n, (op._replace(offset=1),), np.zeros(self._count + 2), drop=True)
        if kernels().features(block, own).status:
            own[:] = np.inf  # so that the pass itself reports the fault
        return Op(Kind.COPY, offset, self._size, (own, further))

    def _nonzeros(self, sparse_rows: bool) -> int | None:
        return 4 if self._size == self._count else None

    @property
    def _temporaries(self) -> int:
        return 0 if self._walk is None else 2 * self._size

    @property
    def _can_walk(self) -> bool:
        return self._period is None

    @np.errstate(over="ignore")
    def _distances(self, chunk: Chunk) -> Array:
        """In pieces as wide as the last on that side, and negative below."""
        assert self._knots is not None
        x = chunk.strips(self._inputs)[0].reshape(-1)
        low, high = self._knots[3:4], self._knots[-4:-3]  # arrays, so as to compare in float64
        distances = np.zeros(chunk.n)
        if len(rows := np.flatnonzero((x < low) | (x > high))):
            breaks, x = np.unique(self._knots[3:-3]), x[rows].astype(np.float64)
            below, above = (x - low) / (breaks[1] - low), (x - high) / (high - breaks[-2])
            distances[rows] = np.minimum(below, 0) + np.maximum(above, 0)
        return distances

    def _places_in(self, wider: Self) -> Array:
        if self._walk is None or wider._walk is None:
            return np.arange(self._count)
        further = np.searchsorted(wider._walk.points, self._walk.points)
        return np.append(np.arange(self._count), self._count + further)

    @property
    def _is_cyclic(self) -> bool:
        return self._period is not None

    @property
    def _extent(self) -> tuple[float, float] | None:
        if self._period is not None:
            return 0.0, self._period
        return None if self._knots is None else (self._knots[3], self._knots[-4])

    def _prior(self, context: Context) -> Prior:
        """Diagonalise DᵀD; beside an intercept, on the curves that sum to zero."""
        wraps = self._period is not None
        differences, allowed = _second_differences(self._count, wraps), None
        if context.intercept:
            sums = context.spread.sums[: self._count, None]
            allowed = linalg.qr(sums, check_finite=False)[0][:, 1:]
            differences = differences @ allowed
        _, values, vectors = svd(differences, full=True)
        rotation = vectors[::-1].T  # the flat directions first
        penalty = np.append(np.zeros(len(rotation) - len(values)), values[::-1] ** 2)
        if allowed is not None:
            rotation = allowed @ rotation
        if self._walk is not None and self._walk.size:
            rotation = linalg.block_diag(rotation, self._walk.root())
            penalty = np.append(penalty, np.ones(self._walk.size))
        return Prior(penalty[None], rotation)

    def _doubt(self, context: Context) -> None:
        if self._spacing is None or self._knots is None or not overshoots(self._knots, context):
            return
        raise ValueError(
            f"{self._title} was settled on {self._knots[3]:.6g} to {self._knots[-4]:.6g}, but many "
            "rows lie well beyond that, where it can only be a straight line. Fit all the rows "
            "again. To leave room for rows to come, use basis.settle(rows) with rows that reach "
            "as far, or give knots."
        )

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments() | {"size": self._count}
        if (spacing := arguments.pop("spacing")) in _SPACINGS and self._knots is None:
            arguments["knots"] = spacing
        return arguments

    @classmethod
    def _from_json(
        cls, options: dict[str, Json], columns: Sequence[Column], codec: Decoder
    ) -> Self:
        if (spacing := options.pop("spacing", None)) is not None:
            one_of("spacing", spacing, _SPACINGS)
        term = super()._from_json(options, columns, codec)
        return term._with(spacing=spacing)


def _spacing_for(knots: Any, period: float | None) -> str | None:
    """Return how the knots are to be found from the rows, if they are."""
    if isinstance(knots, str):
        return one_of("knots", knots, _SPACINGS)
    return "auto" if knots is None and period is None else None


@np.errstate(over="ignore", invalid="ignore")
def _continued(breaks: Array) -> Array:
    """Add three knots beyond each end, as far apart as the two at that end."""
    steps = np.arange(1, 4)
    before = breaks[0] - steps[::-1] * (breaks[1] - breaks[0])
    return np.concatenate([before, breaks, breaks[-1] + steps * (breaks[-1] - breaks[-2])])


@functools.lru_cache(maxsize=8)
def _second_differences(size: int, wraps: bool) -> Array:
    if wraps:
        # A root of DᵀD with as many rows as its rank, so that the constant's penalty is exactly 0.
        around = np.diff(np.eye(size)[np.arange(-2, size)], 2, axis=0)
        _, values, vectors = svd(around, full=True)
        return values[:-1, None] * vectors[:-1]
    return np.diff(np.eye(size), 2, axis=0)


def _checked_knots(values: Any) -> Array:
    knots = frozen_array("knots", values)
    if knots.ndim != 1 or len(knots) < 8 or (np.diff(knots) < 0).any() or knots[3] == knots[-4]:
        raise ValueError("knots must be at least 8 numbers in increasing order.")
    return knots


def _piece_table(knots: Array) -> Array:
    """Return the parameters of `Kind.SPLINE`: each piece's four B-splines as polynomials."""
    left = 3 + np.flatnonzero(np.diff(knots[3:-3]))  # the knot that opens each piece
    density = len(left) / (knots[-4] - knots[3])
    near = (knots[left[:, None] + np.arange(-2, 4)] - knots[left, None]) * density

    # De Boor's recurrence, on coefficients of u; axes are piece, power, B-spline.
    cubic = np.zeros((len(left), 4, 4))
    cubic[:, 0, 0] = 1
    for degree in range(1, 4):
        lower, cubic = cubic, np.zeros_like(cubic)
        for j in range(degree):
            start, end = near[:, [3 - degree + j]], near[:, [3 + j]]
            share = lower[:, :, j] / (end - start)
            times_u = np.roll(share, 1, axis=1)
            cubic[:, :, j] += end * share - times_u
            cubic[:, :, j + 1] += times_u - start * share

    # Beyond each end, the tangent there.
    u, (before, after) = near[-1, 3], np.zeros((2, 1, 4, 4))
    before[0, :2] = cubic[0, :2]
    after[0, :2] = np.array([[1, u, u**2, u**3], [0, 1, 2 * u, 3 * u**2]]) @ cubic[-1]
    powers = np.concatenate([before, cubic, after])[:, ::-1].reshape(-1, 16)

    breaks = np.append(knots[left], knots[-4])
    low, high = np.append(-np.inf, breaks), np.append(breaks, np.inf)
    origin, column = np.append(breaks[0], breaks), np.pad(left - 3, 1, mode="edge")
    table = np.column_stack([low, high, origin, column, powers])
    return np.concatenate([[knots[3], density], table.ravel()])
