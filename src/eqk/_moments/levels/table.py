"""A running total of sums by level, to which a part adds at a cost set by its own size."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from eqk._backend import kernels
from eqk._block import Array
from eqk._data.codebook import Codebook
from eqk._engine import one_blas_thread
from eqk._fallback.double_double import add, multiply
from eqk._moments.gram import Gram
from eqk._moments.levels.gram import LevelGram, LevelSums
from eqk.basis._split import Split

Csr = tuple[Array, Array, Array]  # starts, columns and planes of values

_MOST_LOOSE = 1 << 24  # entries that may wait before those of one cell are added up


class Entries(NamedTuple):
    """Products of levels with sparse inputs, in any order, perhaps several for one cell."""

    levels: Array
    columns: Array
    values: Array  # a plane for each slot; and then, if there are any, the low parts of those


def compressed(parts: list[Entries], n_levels: int, width: int, planes: int, precise: bool) -> Csr:
    """Return entries as CSR rows, one for each cell. The list is emptied on the way."""
    starts = np.zeros(n_levels + 1, dtype=np.int64)
    for part in parts:
        kernels().count_codes(part.levels, starts[1:])
    np.cumsum(starts, out=starts)
    cursor, columns = starts[:-1].copy(), np.empty(starts[-1], dtype=np.int32)
    values = np.zeros((planes, len(columns)))
    while parts:
        part = parts.pop(0)
        kernels().file_entries(*part, cursor, columns, values[: len(part.values)])
    kernels().join_entries(starts, columns, values, width, precise)
    count = int(starts[-1])
    if 2 * count < len(columns):
        return starts, columns[:count].copy(), values[:, :count].copy()
    return starts, columns[:count], values[:, :count]


def level_gram(split: Split, rest: Gram, tables: list[Array], csr: Csr) -> LevelGram:
    """Put the parts together. A second table holds low parts."""
    starts, columns, values = csr
    hi, *lo = map(LevelSums, tables, np.split(values, len(tables)))
    return LevelGram(split, rest, hi, lo[0] if lo else None, starts, columns)


def tabled(split: Split, n_targets: int) -> Array:
    """Return a mask of the rest's columns that a table has: the dense inputs, and the targets."""
    return np.append(~split.are_sparse, np.ones(n_targets, dtype=bool))


def _dense_shift(split: Split, rest: Gram) -> Array:
    """Return the shift of each column of a table."""
    return np.append(rest.shift[tabled(split, rest.n_targets)], np.zeros(split.n_slots))


def _reshifted(tables: list[Array], old: Array, new: Array) -> list[Array]:
    """Return tables at another shift: each column gains the constant's, times the step."""
    if (old == new).all():
        return tables
    if len(tables) == 1:
        flat = tables[0].reshape(-1, len(old))
        if not len(flat):
            return tables
        with one_blas_thread:
            return [dger(1.0, old - new, flat[:, 0], a=flat.T).T.reshape(tables[0].shape)]
    hi, lo = tables
    return list(add((hi, lo), multiply((hi[..., :1], lo[..., :1]), add((old, 0.0), (-new, 0.0)))))


class LevelTable:
    """Sums by level, with the levels in the order in which they came."""

    def __init__(self, first: LevelGram) -> None:
        self.book = Codebook()
        self._n_slots, self._shift = first.split.n_slots, _dense_shift(first.split, first.rest)
        self._tables = [first.hi.table[:0]]
        # Each with the split that numbers its columns.
        self._loose: list[tuple[Entries, Split]] = []
        self._n_loose, self._n_joined = 0, 0

    def _make_room(self, is_precise: bool) -> None:
        rows, *shape = self._tables[0].shape
        if is_precise and len(self._tables) == 1:
            self._tables.append(np.zeros((rows, *shape)))
        if len(self.book) > rows:
            for i, table in enumerate(self._tables):
                self._tables[i] = np.zeros((max(len(self.book), 2 * rows), *shape))
                self._tables[i][:rows] = table

    def add(self, gram: LevelGram) -> None:
        """Add a part's sums by level."""
        codes = self.book.add(gram.split.levels.book.keys())
        self._make_room(gram.lo is not None)
        if not len(codes):
            return
        parts = [gram.hi] if gram.lo is None else [gram.hi, gram.lo]
        tables = _reshifted(
            [p.table for p in parts], _dense_shift(gram.split, gram.rest), self._shift
        )
        if len(self._tables) == 1:
            total = self._tables[0]
            flat = np.ascontiguousarray(tables[0]).reshape(len(codes), -1)
            kernels().add_rows(codes, flat, total.reshape(len(total), -1))
        else:
            hi, lo = self._tables
            low = 0.0 if gram.lo is None else tables[1]
            hi[codes], lo[codes] = add((hi[codes], lo[codes]), (tables[0], low))
        values = np.concatenate([part.values for part in parts])
        entries = Entries(np.repeat(codes, np.diff(gram.starts)), gram.columns.copy(), values)
        self._loose.append((entries, gram.split.without_levels()))
        self._n_loose += len(gram.columns)

    def tidy(self, split: Split) -> None:
        """Add up the entries of each cell if many wait, given a split with all their columns."""
        if self._n_loose > max(_MOST_LOOSE, 2 * self._n_joined):
            starts, columns, values = self._csr(split, split, None, len(self.book))
            levels = np.repeat(np.arange(len(self.book), dtype=np.int32), np.diff(starts))
            self._loose = [(Entries(levels, columns, values), split)]
            self._n_loose = self._n_joined = len(columns)

    def _csr(self, every: Split, split: Split, places: Array | None, n_levels: int) -> Csr:
        """Use up the entries. `every` has all their columns, and `split` all that are not zero."""
        kept = split.rest.places_in(every.rest)[split.are_sparse]
        numbers = np.zeros(every.rest.layout.depth, dtype=np.int32)
        numbers[kept] = np.arange(len(kept))
        parts, drops_levels = [], places is not None and (places < 0).any()
        while self._loose:
            (levels, columns, values), own = self._loose.pop(0)
            renumbered = numbers[own.rest.places_in(every.rest)[own.are_sparse]]
            if (renumbered != np.arange(len(renumbered))).any():
                columns = renumbered[columns]
            if places is not None:
                levels = places[levels]
            if drops_levels:  # whose entries are all 0
                stay = levels >= 0
                levels, columns, values = levels[stay], columns[stay], values.compress(stay, axis=1)
            parts.append(Entries(levels, columns, values))
        planes, precise = len(self._tables) * self._n_slots, len(self._tables) > 1
        return compressed(parts, n_levels, len(kept), planes, precise)

    def used(self) -> Array:
        """Return a mask of the book's levels that some row of weight above zero has."""
        blocks = self._tables[0][: len(self.book), :, -self._n_slots :]
        return np.einsum("gii->g", blocks) > 0

    def finished(self, every: Split, split: Split, rest: Gram) -> LevelGram:
        """Return the total for a split that has all the levels in use. This table is spent."""
        count, n_levels = len(self.book), len(split.levels)
        places: Array | None = split.levels.book.find(self.book.keys())
        assert places is not None
        tables = [table[:count] for table in self._tables]
        if count == n_levels and (places == np.arange(count)).all():
            places = None
        csr = self._csr(every, split, places, n_levels)
        self._tables = []
        if places is not None:
            sources = np.full(n_levels, -1)
            sources[places[places >= 0]] = np.flatnonzero(places >= 0)
            for i, table in enumerate(tables):
                tables[i] = (
                    table.take(sources, axis=0) if count else np.zeros((n_levels, *table.shape[1:]))
                )
                tables[i][sources < 0] = 0
        return level_gram(
            split, rest, _reshifted(tables, self._shift, _dense_shift(split, rest)), csr
        )
