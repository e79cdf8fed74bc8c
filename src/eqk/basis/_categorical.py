"""Indicators of a column's levels."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from eqk._block import MISSING_CODE, UNSEEN_CODE, Array, Kind, Op
from eqk._cached import cached_property
from eqk._data import Chunk
from eqk._data.kinds import Holds
from eqk._data.levels import disguised, refuse_disjoint
from eqk._data.values import as_level, is_missing, sort_levels
from eqk.basis._basis import Term, as_column
from eqk.basis._survey import Survey, SurveyRequest


class Categorical(Term):
    """One indicator for each level, shrunk towards zero by the term's α: a random effect.

    A level that the fit did not see has mean 0 and variance 1/α, which its rows share. With
    `alpha=0` the effects are fixed: an unseen level is an error, and beside an intercept the first
    level is pinned to 0.

    Parameters
    ----------
    column : column
        A position, or a name in a table.
    levels : sequence, optional
        The levels in order; `fit` then refuses any other. By default those found, sorted.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    _options = ("levels",)
    _reads_labels = True
    _sums_to_one = True
    _nonzeros = 1
    _temporaries = 2

    def __init__(self, column: Any, *, levels: Any = None, alpha: float | None = None) -> None:
        super().__init__((as_column(column),), alpha)
        self._is_closed = levels is not None  # whether the user listed the levels
        self._levels: tuple[Any, ...] | None = None
        if levels is not None:
            if isinstance(levels, str) or not isinstance(levels, Iterable):
                raise TypeError(f"levels must be a sequence, not {type(levels).__name__}.")
            given = list(levels)
            self._levels = tuple(map(as_level, given))
            if not given or len(set(self._levels)) < len(given) or any(map(is_missing, given)):
                raise ValueError("levels must be distinct values, none of them missing.")

    @property
    def levels(self) -> tuple[Any, ...] | None:
        """The levels, once they are known."""
        return self._levels

    @property
    def _size(self) -> int:
        return len(self._levels or ())

    @cached_property
    def _params(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self._levels or ())}

    def _names(self) -> list[str]:
        return [f"{self._label}[{level}]" for level in self._levels or ()]

    def _request(self) -> SurveyRequest | None:
        return SurveyRequest(self._inputs, levels=True) if self._levels is None else None

    def _settle(self, found: Survey) -> Self:
        return self._widened(found.levels)

    def _widened(self, levels: Iterable[Any]) -> Self:
        """Add levels: in sorted order, or after those that the user listed."""
        new = [level for level in levels if level not in self._params]
        if not new and self._levels is not None:
            return self
        old = list(self._levels or ())
        return self._with(
            levels=tuple(old + sort_levels(new) if self._is_closed else sort_levels(old + new))
        )

    def _union(self, other: Self) -> Self | None:
        if type(other) is not type(self) or self._alpha != other._alpha:
            return None
        if self._inputs[0] != other._inputs[0]:
            return None
        return self._widened(other._levels or ())

    def _spelled_as(self, other: Self, name: str, old: Holds, new: Holds) -> Self:
        """Return the term with the other's names for the levels that only a cast has changed."""
        column, own = self._inputs[0], self._levels or ()
        refuse_disjoint(name, column, other._levels or (), own)
        originals = disguised(column, other._params, own, old, new)
        levels = tuple(originals.get(level, level) for level in own)
        if not originals or len(set(levels)) < len(own):  # sums that are apart must stay so
            return self
        return self._with(levels=levels)

    def _places_in(self, wider: Self) -> Array:
        return np.array([wider._params[level] for level in self._levels or ()], dtype=np.intp)

    def _op(self, chunk: Chunk, offset: int) -> Op:
        found, codes = chunk.labels(self._inputs[0])
        recode = [self._params.get(level, UNSEEN_CODE) for level in found]
        codes = np.array([*recode, MISSING_CODE], dtype=np.int32)[codes]
        return Op(Kind.INDICATOR, offset, self._size, (codes,))
