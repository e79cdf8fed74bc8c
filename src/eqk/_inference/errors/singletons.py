"""Rows that are alone in a level of a fixed effect, or are left so once such rows have gone.

No row need be kept to find them all. Each level sums its rows' other levels and clusters, and when
one row is left, those sums are that row.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from eqk._inference.errors.effects import FixedEffect
from eqk._labels import Keys
from eqk._numerics.block import Array

_ROUNDING = 1e-9  # of a level's weight


class Singletons(NamedTuple):
    """What goes with those rows."""

    n_rows: int
    dofs: list[int]  # that each fixed effect loses
    clusters: Array  # (ways, rows): the hashes for those that were not alone at first


class Peeling:
    """The rows that are alone at first, and perhaps the sums by level of the others."""

    def __init__(
        self,
        effects: Sequence[FixedEffect],
        lone: Array,
        weights: Array | float,
        codes: Sequence[Array],
        clusters: Sequence[Keys] | None,
    ) -> None:
        """Take some rows, with each effect's codes. Without `clusters`, no sums are kept."""
        self._sizes, rows = [effect.cells.size for effect in effects], np.flatnonzero(lone)
        self._lone = [(np.broadcast_to(weights, len(lone))[rows], *(own[rows] for own in codes))]
        self._heaviest = float(np.max(weights, initial=0))
        self._tables: list[Array] = []  # (1 + effects + ways, levels) each; they may wrap around
        self._rows = None
        if clusters is not None:
            columns = [np.ones(len(lone), np.uint64), *codes, *(own.hashes() for own in clusters)]
            self._rows = np.array(columns, np.uint64)[:, ~lone]

    def _apply(self, operation: np.ufunc, rows: Array) -> None:
        if not self._tables:
            self._tables = [np.zeros((len(rows), size), np.uint64) for size in self._sizes]
        for table, codes in zip(self._tables, rows[1:].astype(np.intp), strict=False):
            for sums, values in zip(table, rows, strict=True):
                operation.at(sums, codes, values)

    def absorb(self, other: Self) -> Self:
        """Add other rows, in place."""
        self._lone += other._lone
        self._heaviest = max(self._heaviest, other._heaviest)
        for rows in (self._rows, other._rows):
            if rows is not None:
                self._apply(np.add, rows)
        self._rows = None
        for table, theirs in zip(self._tables, other._tables, strict=False):
            table += theirs
        return self

    def finished(self, effects: Sequence[FixedEffect], ways: int) -> Singletons | None:
        """Take rows away until none is alone. Return None if that needs sums that were not kept."""
        weights, *codes = map(np.concatenate, zip(*self._lone, strict=True))
        count, clusters = len(weights), np.empty((ways, 0), np.uint64)
        if len(effects) < 2 or not count:
            return Singletons(count, [count] * len(effects), clusters)
        remaining, may_go_on = [], False
        for effect, own in zip(effects, codes, strict=True):
            left = effect.weights - np.bincount(own, weights, len(effect.weights))
            remaining.append(left > _ROUNDING * effect.weights)
            is_light = left <= self._heaviest + _ROUNDING * effect.weights
            may_go_on |= bool((is_light & remaining[-1])[own].any())
        if may_go_on:
            if self._rows is not None:
                self._apply(np.add, self._rows)
            if not self._tables:
                return None
            clusters = np.hstack(self._peeled())[1 + len(effects) :]
            count, remaining = count + clusters.shape[1], [table[0] for table in self._tables]
        dofs: list[int] = []
        for effect, own in zip(effects, remaining, strict=True):
            emptied = np.count_nonzero(effect.weights > 0) - np.count_nonzero(own)
            dofs.append(min(count - sum(dofs), int(emptied)))
        return Singletons(count, dofs, clusters)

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
