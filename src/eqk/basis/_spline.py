"""Cubic P-splines."""

import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import linalg

from eqk._design.features import Curve, Traits
from eqk._design.knots import following_breaks, quantile_breaks
from eqk._design.prior import Context, Prior
from eqk._design.requests import Survey, SurveyRequest
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind, Op
from eqk._numerics.lapack import svd
from eqk._rows import Chunk
from eqk._support.cached import cached_property
from eqk._support.errors import one_of, positive, whole
from eqk.basis._arguments import as_column, frozen_array
from eqk.basis._basis import Term

SPACINGS = ("even", "quantile")

# The mean distance beyond an end, over all rows and as a part of the range. Evenly spread rows
# reach this once they run a tenth of the range past the end.
_MOST_OVERSHOOT = 0.005
_MOST_STRAGGLERS = 10  # rows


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

    def __init__(
        self,
        column: Any = 0,
        *,
        size: int = 20,
        knots: Any = None,
        period: float | None = None,
        alpha: float | None = None,
    ) -> None:
        count = whole("size", size, least=4)
        period = None if period is None else positive("period", period)
        if period is not None and knots is not None:
            raise ValueError(
                "A spline with a period has even knots. Give period or knots, not both."
            )
        spacing = "auto" if knots is None and period is None else None
        if isinstance(knots, str):
            knots, spacing = None, one_of("knots", knots, SPACINGS)
        elif knots is not None:
            knots = _checked_knots(knots)
            if count not in (20, len(knots) - 4):  # the default yields to the knots
                raise ValueError(
                    f"A spline of size {size} takes {size + 4} knots, not {len(knots)}."
                )
            count = len(knots) - 4
        super().__init__(_BSplines((as_column(column),), count, knots, period, spacing), alpha)


class _BSplines(Curve):
    count: int
    knots: Array | None
    period: float | None
    spacing: str | None  # how the knots are found from the rows, if they are

    options = ("size", "knots", "period")

    @cached_property
    def traits(self) -> Traits:
        extent = None if self.knots is None else (self.knots[3], self.knots[-4])
        return Traits(
            sums_to_one=True,
            is_smooth=True,
            is_cyclic=self.period is not None,
            extent=extent if self.period is None else (0.0, self.period),
            nonzeros=4 if self.size == self.count else None,
            temporaries=0 if self.walk is None else 2 * self.size,
        )

    @property
    def size(self) -> int:
        return self.count + (0 if self.walk is None else self.walk.size)

    def names(self) -> list[str]:
        return [f"spline({self.label})[{j}]" for j in range(self.count)]

    def request(self) -> SurveyRequest | None:
        if self.knots is not None or self.period is not None:
            return None
        return SurveyRequest(
            self.columns, histogram=self.spacing != "even", if_crowded=self.spacing == "auto"
        )

    def settle(self, found: Survey) -> Self:
        low, high = found.range_of("Spline", self.columns[0])
        spacing, pieces = self.spacing, self.count - 3
        if spacing == "auto":
            spacing = "quantile" if found.is_crowded else "even"
        if found.histogram is None or spacing == "even":
            knots = low + np.arange(-3, self.count + 1) * ((high - low) / pieces)
            knots[-4] = high
            are_apart = (np.diff(knots) > 0).all()
        else:
            breaks = following_breaks if self.spacing == "auto" else quantile_breaks
            knots, are_apart = _continued(breaks(found.histogram, high, pieces)), np.True_
        if not (np.isfinite(knots).all() and are_apart):
            raise ValueError(
                f"Column {self.columns[0]!r} runs from {low!r} to {high!r}, which float64 cannot "
                f"cut into {pieces} pieces. Centre or rescale it."
            )
        return replace(self, knots=_checked_knots(knots), count=len(knots) - 4, spacing=spacing)

    @cached_property
    def _params(self) -> Array:
        if self.period is not None:
            return np.array([self.period])
        assert self.knots is not None
        return _piece_table(self.knots)

    def op(self, chunk: Chunk, offset: int) -> Op:
        if self.period is not None:
            return Op(
                Kind.CYCLIC, offset, self.count, chunk.on_clock(self.columns[0]), self._params
            )
        op = Op(Kind.SPLINE, offset, self.count, chunk.strips(self.columns), self._params)
        if self.walk is None:
            return op
        if (further := self.walk.features(self.distances(chunk))) is None:
            raise ValueError(
                f"{chunk.name} has rows beyond the range of {self.title}, whose covariances take "
                "a pass of their own. Pass rows that can be read twice, and are the same each time."
            )
        if not self.walk.size:
            return op
        own = np.empty((chunk.n, self.count))
        block = Block(chunk.n, (op._replace(offset=1),), np.zeros(self.count + 2), drop=True)
        if kernels().features(block, own).status:
            own[:] = np.inf  # so that the pass itself reports the fault
        return Op(Kind.COPY, offset, self.size, (own, further))

    @np.errstate(over="ignore")
    def distances(self, chunk: Chunk) -> Array:
        """In pieces as wide as the last on that side, and negative below."""
        assert self.knots is not None
        x = chunk.strips(self.columns)[0].reshape(-1)
        low, high = self.knots[3:4], self.knots[-4:-3]  # arrays, so as to compare in float64
        distances = np.zeros(chunk.n)
        if len(rows := np.flatnonzero((x < low) | (x > high))):
            breaks, x = np.unique(self.knots[3:-3]), x[rows].astype(np.float64)
            below, above = (x - low) / (breaks[1] - low), (x - high) / (high - breaks[-2])
            distances[rows] = np.minimum(below, 0) + np.maximum(above, 0)
        return distances

    def prior(self, context: Context) -> Prior:
        """Diagonalise DᵀD; beside an intercept, on the curves that sum to zero."""
        wraps = self.period is not None
        differences, allowed = _second_differences(self.count, wraps), None
        if context.intercept:
            sums = context.spread.sums[: self.count, None]
            allowed = linalg.qr(sums, check_finite=False)[0][:, 1:]
            differences = differences @ allowed
        _, values, vectors = svd(differences, full=True)
        rotation = vectors[::-1].T  # the flat directions first
        penalty = np.append(np.zeros(len(rotation) - len(values)), values[::-1] ** 2)
        if allowed is not None:
            rotation = allowed @ rotation
        if self.walk is not None and self.walk.size:
            rotation = linalg.block_diag(rotation, self.walk.root())
            penalty = np.append(penalty, np.ones(self.walk.size))
        return Prior(penalty[None], rotation)

    def doubt(self, sums: Array, mean_squares: Array, n_rows: int) -> None:
        if self.spacing is None or self.knots is None or not sums.sum() > 0:
            return
        means = sums / sums.sum()
        is_above = _overshoots(self.knots, means, mean_squares[-1], n_rows)
        if not (is_above or _overshoots(-self.knots[::-1], means[::-1], mean_squares[0], n_rows)):
            return
        raise ValueError(
            f"{self.title} was settled on {self.knots[3]:.6g} to {self.knots[-4]:.6g}, but many "
            "rows lie well beyond that, where it can only be a straight line. Fit all the rows "
            "again. To leave room for rows to come, use basis.settle(rows) with rows that reach "
            "as far, or give knots."
        )

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments() | {"size": self.count}
        if self.spacing in SPACINGS and self.knots is None:
            arguments["knots"] = self.spacing
        return arguments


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


def _overshoots(knots: Array, means: Array, last_square: float, n_rows: int) -> bool:
    """Return whether many rows lie well above the range, to judge by the B-splines' means.

    Let r be the ratio of the last two at its end. B₋₁ − r·B₋₂ is at most 0 within the range, and in
    proportion to the distance beyond it. The knots must be evenly spaced from the last piece on.
    """
    before, piece = np.diff(knots[-6:-3]) / (knots[-4] - knots[3])
    # Values and slopes at the end. The three B-splines there sum to 1.
    last, last_slope = 1 / 6, 1 / (2 * piece)
    third, third_slope = piece / (2 * (before + 2 * piece)), -3 / (2 * (before + 2 * piece))
    ratio = last / (1 - last - third)
    excess = means[-1] - ratio * means[-2]
    slope = last_slope + ratio * (last_slope + third_slope)
    # By Cauchy–Schwarz, at least excess² / last_square of the rows lie beyond.
    are_many = n_rows * excess**2 > _MOST_STRAGGLERS * last_square
    return bool(are_many and excess > _MOST_OVERSHOOT * slope)
