"""Rows that are alone in a level of a fixed effect, or are left so once such rows have gone.

No row need be kept to find them all. Each level sums its rows' other levels and clusters, and when
one row is left, those sums are that row.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from eqk._block import Array
from eqk._inference.errors.effects import FixedEffect


class Singletons(NamedTuple):
    """What goes with those rows."""

    n_rows: int
    dofs: list[int]  # that each fixed effect loses
    clusters: Array  # (ways, rows): the hashes for those that were not alone at first


class Peeling:
    """The count of the rows that are alone at first, and the sums by level of the others."""

    def __init__(self, lone: Array, sizes: Sequence[int], columns: Sequence[Array]) -> None:
        """`columns` are each effect's codes and then each way's hashes; none, to keep no sums."""
        self.count, self._sizes = int(np.count_nonzero(lone)), sizes
        self._tables: list[
            Array
        ] = []  # (1 + columns, levels) for each effect; they may wrap around
        self._rows = None
        if columns:
            self._rows = np.array([np.ones(len(lone), np.uint64), *columns], np.uint64)[:, ~lone]

    @property
    def has_sums(self) -> bool:
        return self._rows is not None or bool(self._tables)

    def _apply(self, operation: np.ufunc, rows: Array) -> None:
        if not self._tables:
            self._tables = [np.zeros((len(rows), size), np.uint64) for size in self._sizes]
        for table, codes in zip(self._tables, rows[1:].astype(np.intp), strict=False):
            for sums, values in zip(table, rows, strict=True):
                operation.at(sums, codes, values)

    def absorb(self, other: Self) -> Self:
        """Add other rows, in place."""
        self.count += other.count
        for rows in (self._rows, other._rows):
            if rows is not None:
                self._apply(np.add, rows)
        self._rows = None
        for table, theirs in zip(self._tables, other._tables, strict=False):
            table += theirs
        return self

    def finished(self, effects: Sequence[FixedEffect], ways: int) -> Singletons:
        """Take rows away until none is alone. With several effects, that needs the sums."""
        if len(effects) < 2 or not self.count:
            return Singletons(
                self.count, [self.count] * len(effects), np.empty((ways, 0), np.uint64)
            )
        if self._rows is not None:
            self._apply(np.add, self._rows)
        gone = np.hstack(self._peeled())
        count = left = self.count + gone.shape[1]
        dofs = []
        for effect, table in zip(effects, self._tables, strict=True):
            emptied = np.count_nonzero(effect.weights > 0) - np.count_nonzero(table[0])
            dofs.append(min(left, int(emptied)))
            left -= dofs[-1]
        return Singletons(count, dofs, gone[1 + len(effects) :])

    def _peeled(self) -> list[Array]:
        tables, gone = self._tables, [self._tables[0][:, :0]]
        touched = [[np.flatnonzero(table[0] == 1)] for table in tables]
        while any(touched):
            for place, table in enumerate(tables):
                if not touched[place]:
                    continue
                rows = table[:, np.unique(np.concatenate(touched[place]))]
                touched[place] = []
                if (rows := rows[:, rows[0] == 1]).size:
                    gone.append(rows)
                    self._apply(np.subtract, rows)
                    for other, codes in zip(touched, rows[1:], strict=False):
                        other.append(codes.astype(np.intp))
        return gone
