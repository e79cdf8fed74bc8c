"""Scores summed by the levels of one of the model's categories, which are numbered already."""

from typing import Self

import numpy as np

from eqk._inference.errors.scores import Pulls
from eqk._matrix.grouping import require_group_room
from eqk._numerics.block import Array

_ROWS_A_LEVEL = 2  # from which a table of the levels in a chunk's range is smaller than its rows


class LevelScores:
    """Some rows' sums for a range of levels; or, where they scatter, the rows as they are.

    A row of a negative code is left out. The fit had no such row, so the pass's audit refuses it.
    """

    def __init__(self, n_levels: int, codes: Array, pulls: Pulls, counts: Array) -> None:
        self._n_levels, self._first = n_levels, max(0, int(codes.min(initial=n_levels)))
        self._rows: tuple[Array, Pulls, Array] | None = None
        span = max(0, int(codes.max(initial=0)) + 1 - self._first)
        if _ROWS_A_LEVEL * span > len(codes):
            self._rows, span = (codes, pulls, counts), 0
        self._sums = np.zeros((span, pulls.n_sums))
        if span:
            pulls.add_to(self._sums, codes - np.int32(self._first), counts)

    def _add_to(self, table: Array) -> None:
        table[self._first : self._first + len(self._sums)] += self._sums
        if self._rows is not None:
            codes, pulls, counts = self._rows
            pulls.add_to(table, codes, counts)

    def table(self) -> Array:
        """Return a row of sums for every level."""
        if len(self._sums) < self._n_levels:
            require_group_room(self._n_levels, self._sums.shape[1])
            table = np.zeros((self._n_levels, self._sums.shape[1]))
            self._add_to(table)
            self._first, self._sums, self._rows = 0, table, None
        return self._sums

    def absorb(self, other: Self, expected: int = 0) -> Self:
        """Add other rows, in place. `expected` is for `GroupTotals`, whose size is not known."""
        other._add_to(self.table())
        return self
