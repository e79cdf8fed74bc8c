"""Sines and cosines."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from eqk._design.features import Traits
from eqk._design.requests import Survey, SurveyRequest
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._support.errors import positive, whole
from eqk.basis._arguments import as_column, as_columns, as_widths, require_one_a_column
from eqk.basis._basis import Term
from eqk.basis._tabulated import Tabulated

_SAMPLE = 256  # rows, for a lengthscale
_MANY_COLUMNS = 16  # with which it is the whole of the median distance between rows


class Fourier(Term):
    """sin and then cos of 2π·j·x / period, for j = 1 … order.

    Parameters
    ----------
    column : column
        A position, or a name in a table.
    period : float
        In the column's units, which for dates are days. Times in a zone repeat by the clock of
        the training rows' zone.
    order : int
        The number of harmonics.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    def __init__(
        self, column: Any = 0, *, period: float, order: int = 3, alpha: float | None = None
    ) -> None:
        period, order = positive("period", period), whole("order", order)
        super().__init__(_Harmonics((as_column(column),), period, order), alpha)


class _Harmonics(Tabulated):
    period: float
    order: int

    options = ("period", "order")
    traits = Traits(is_smooth=True, is_cyclic=True)

    @property
    def size(self) -> int:
        return 2 * self.order

    def names(self) -> list[str]:
        harmonics = range(1, self.order + 1)
        return [f"{wave}{j}({self.label})" for j in harmonics for wave in ("sin", "cos")]

    def op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.FOURIER, offset, self.size, chunk.on_clock(self.columns[0]), self._params)

    def _table(self) -> tuple[float, Array]:
        return self.period, np.repeat(np.arange(1.0, self.order + 1), 2)[None]


class RandomFourier(Term):
    """√(2/size)·cos(ωⱼᵀx + bⱼ), whose products tend to exp(−‖x − x′‖² / (2·lengthscale²)).

    Parameters
    ----------
    columns : column or list of columns, optional
        By default all, but for those that a `Categorical` term reads.
    size : int
        The number of features.
    lengthscale : float or sequence of float, optional
        That of the RBF kernel, in the columns' units: one for all, or one for each. By default
        each column's is in proportion to its spread, and grows with the number of columns.
    seed : int
        Fixes the frequencies ωⱼ and the phases bⱼ.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    def __init__(
        self,
        columns: Any = None,
        *,
        size: int = 256,
        lengthscale: float | Sequence[float] | None = None,
        seed: int = 0,
        alpha: float | None = None,
    ) -> None:
        size, seed = whole("size", size), whole("seed", seed, least=0)
        scales = None if lengthscale is None else as_widths("lengthscale", lengthscale)
        super().__init__(_Cosines(as_columns(columns), size, scales, seed), alpha)


class _Cosines(Tabulated):
    count: int
    lengthscale: float | tuple[float, ...] | None
    seed: int

    options = ("size", "lengthscale", "seed")
    traits = Traits(takes_many=True, is_smooth=True)
    _kind = Kind.COSINES

    def on(self, columns: Sequence[Column]) -> Self:
        require_one_a_column("lengthscale", self.lengthscale, columns)
        return super().on(columns)

    def request(self) -> SurveyRequest | None:
        return SurveyRequest(self.columns, sample=_SAMPLE) if self.lengthscale is None else None

    def settle(self, found: Survey) -> Self:
        if len(found.points) < 2:
            raise ValueError(
                f"{self.title} takes its lengthscale from the distances between rows, but no two "
                "rows differ. Give lengthscale."
            )
        spreads = found.spreads()
        # The sample is in no order, so its neighbours are pairs of rows at random.
        distance = np.median(np.linalg.norm(np.diff(found.points, axis=0) / spreads, axis=1))
        # In a few dimensions the features can resolve finer detail than that.
        n_varying = np.count_nonzero(np.ptp(found.points, axis=0))
        part = min(1, math.sqrt(n_varying / _MANY_COLUMNS))
        return replace(self, lengthscale=as_widths("lengthscale", part * distance * spreads))

    @property
    def size(self) -> int:
        return self.count

    def names(self) -> list[str]:
        return [f"random_fourier({self.label})[{j}]" for j in range(self.count)]

    def _table(self) -> tuple[float, Array]:
        assert self.lengthscale is not None
        # Saved models keep only the seed, and this is the generator whose stream NumPy has frozen.
        random = np.random.RandomState(np.random.MT19937(self.seed))
        frequencies = random.standard_normal((len(self.columns), self.count))
        frequencies /= np.reshape(self.lengthscale, (-1, 1))
        phases = random.uniform(0, 2 * np.pi, self.count)
        return math.sqrt(2 / self.count), np.vstack([frequencies, phases])
