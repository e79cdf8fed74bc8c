"""A running total of sums by level, to which a part adds at a cost set by its own size."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dger

from eqk._forms.levels.entries import Csr, Entries, Ledger
from eqk._forms.levels.level_gram import LevelArrays, LevelGram, require_level_room
from eqk._forms.levels.split import Split
from eqk._labels import Codebook
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram
from eqk._numerics.threads import one_blas_thread
from eqk._numerics.twins.double_double import add, multiply
from eqk._support.machine import fits

_MOST_LOOSE = 1 << 24  # entries that may wait before those of one cell are added up
_SPARE = 1.05  # times what the rows so far lead one to expect
_SLAB_ENTRIES = 1 << 16  # of a table, worked on at a time, since double-double makes many copies


def level_gram(split: Split, rest: Gram, tables: list[Array], csr: Csr) -> LevelGram:
    """Put the parts together. A second table holds low parts."""
    starts, columns, values = csr
    hi, *lo = map(LevelArrays, tables, np.split(values, len(tables)))
    return LevelGram(split, rest, hi, lo[0] if lo else None, starts, columns)


def tabled(split: Split, n_targets: int) -> Array:
    """Return a mask of the rest's columns that a table has: the dense inputs, and the targets."""
    return np.append(~split.are_sparse, np.ones(n_targets, dtype=bool))


def level_bytes(split: Split, n_targets: int) -> int:
    """Return the size of one level's part of a table."""
    return 8 * split.n_slots * (int(np.count_nonzero(tabled(split, n_targets))) + split.n_slots)


def slabs_of(table: Array) -> Iterator[slice]:
    step = max(1, _SLAB_ENTRIES // (math.prod(table.shape[1:])))
    return (slice(first, first + step) for first in range(0, len(table), step))


def _dense_shift(split: Split, rest: Gram) -> Array:
    """Return the shift of each column of a table."""
    return np.append(rest.shift[tabled(split, rest.n_targets)], np.zeros(split.n_slots))


def reshifted(tables: list[Array], old: Array, new: Array) -> list[Array]:
    """Return tables at another shift: each column gains the constant's, times the step."""
    if (old == new).all():
        return tables
    if len(tables) == 1:
        flat = tables[0].reshape(-1, len(old))
        with one_blas_thread:
            return [dger(1.0, old - new, flat[:, 0], a=flat.T).T.reshape(tables[0].shape)]
    hi, lo = tables
    return list(add((hi, lo), multiply((hi[..., :1], lo[..., :1]), add((old, 0.0), (-new, 0.0)))))


def add_tables(
    totals: list[Array], codes: Array, tables: list[Array], old: Array, new: Array
) -> None:
    """Add each row of a table, from an old shift, to another of the totals at theirs.

    A second table holds low parts.
    """
    if len(totals) == 1:
        flat, total = np.ascontiguousarray(tables[0]), totals[0]
        width = math.prod(flat.shape[1:])
        kernels().add_rows(codes, flat.reshape(-1, width), total.reshape(-1, width), old - new)
        return
    hi, lo = totals
    for slab in slabs_of(tables[0]):
        top, *low = reshifted([table[slab] for table in tables], old, new)
        own, part = codes[slab], (top, low[0] if low else 0.0)
        before = hi.take(own, axis=0)
        hi[own], lo[own] = add((before, lo.take(own, axis=0)), part) if before.any() else part


class LevelTable:
    """Sums by level, with the levels in the order in which they came."""

    def __init__(self, first: LevelGram, n_rows: int | None = None) -> None:
        """Take the shape of a first part. If the rows in all are known, room is made for them."""
        self.book, self._n_rows, self._n_seen = Codebook(), n_rows or 0, 0
        self._n_slots, self._shift = first.split.n_slots, _dense_shift(first.split, first.rest)
        self._tables = [first.hi.table[:0].copy()]
        self._split = first.split.without_levels()
        self._level_bytes = level_bytes(first.split, first.n_targets)
        self._loose, self._n_joined = Ledger(0, self._n_slots), 0
        self._splits: list[Split] = []  # which number the columns of each part of that

    def _require_room(self, size: int) -> None:
        require_level_room(size, self._split, len(self.book))

    def _room_for(self, count: int, size: int) -> int:
        """Return how many things of a size to make room for. What stays unused is never touched."""
        expected = int(_SPARE * count * self._n_rows / max(self._n_seen, 1))
        for room in (expected, 2 * count):
            if room > count and fits(4 * room * size):
                return room
        return count * 9 // 8

    def _make_room(self, is_precise: bool) -> None:
        (rows, *shape), count = self._tables[0].shape, len(self.book)
        if is_precise and len(self._tables) == 1:
            self._require_room(rows * self._level_bytes)
            self._tables.append(np.zeros((rows, *shape)))
        if count > rows:
            room = self._room_for(count, self._level_bytes * len(self._tables))
            for i, table in enumerate(self._tables):
                self._require_room(room * self._level_bytes)
                self._tables[i] = np.zeros((room, *shape))
                self._tables[i][:rows] = table

    def _append(self, entries: Entries, split: Split) -> None:
        count = self._loose.ends[-1] + len(entries.levels)
        planes = len(self._tables) * self._n_slots
        if count > self._loose.room or planes > self._loose.planes:
            room = self._room_for(count, size := 8 + 8 * planes)
            self._require_room((room + count) * size)  # they may be copied, to put them in order
            old, self._loose = self._loose, Ledger(room, planes)
            for part in old.parts():
                self._loose.append(part)
        self._loose.append(entries)
        self._splits.append(split)

    def add(self, gram: LevelGram) -> None:
        """Add a part's sums by level."""
        self._n_seen += gram.count
        codes = self.book.add(gram.split.levels.book.keys())
        self._make_room(gram.lo is not None)
        parts = [gram.hi] if gram.lo is None else [gram.hi, gram.lo]
        shift = _dense_shift(gram.split, gram.rest)
        add_tables(self._tables, codes, [part.table for part in parts], shift, self._shift)
        values = gram.hi.values if gram.lo is None else np.vstack([p.values for p in parts])
        entries = Entries(np.repeat(codes, np.diff(gram.starts)), gram.columns, values)
        self._append(entries, gram.split.without_levels())

    def tidy(self, split: Split) -> None:
        """Add up the entries of each cell if many wait, given a split with all their columns."""
        if self._loose.ends[-1] > max(_MOST_LOOSE, 2 * self._n_joined):
            starts, columns, values = self._csr(split, split, None, len(self.book))
            levels = np.repeat(np.arange(len(self.book), dtype=np.int32), np.diff(starts))
            self._append(Entries(levels, columns, values), split)
            self._n_joined = len(columns)

    def _csr(self, every: Split, split: Split, places: Array | None, n_levels: int) -> Csr:
        """Use up the entries. `every` has all their columns, and `split` all that are not zero."""
        kept = split.rest.places_in(every.rest)[split.are_sparse]
        numbers = np.zeros(every.rest.layout.depth, dtype=np.int32)
        numbers[kept] = np.arange(len(kept))
        loose, splits = self._loose, self._splits
        self._loose, self._splits = Ledger(0, loose.planes), []
        for (levels, columns, _), own in zip(loose.parts(), splits, strict=True):
            renumbered = numbers[own.rest.places_in(every.rest)[own.are_sparse]]
            if (renumbered != np.arange(len(renumbered))).any():
                columns[:] = renumbered.take(columns)
            if places is not None:
                levels[:] = places.take(levels)
        if places is not None and (places < 0).any():  # the entries of such levels are all 0
            parts, loose = loose.parts(), Ledger(loose.ends[-1], loose.planes)
            for part in parts:
                loose.append(Entries(*(own.compress(part.levels >= 0, axis=-1) for own in part)))
        return loose.compressed(n_levels, len(kept), len(self._tables) > 1)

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
            if 2 * count < len(self._tables[0]):  # so that a model does not keep the spare room
                tables = [table.copy() for table in tables]
        csr = self._csr(every, split, places, n_levels)
        self._tables = []
        if places is not None:
            sources = np.full(n_levels, -1)
            sources[places[places >= 0]] = np.flatnonzero(places >= 0)
            for i, table in enumerate(tables):
                require_level_room(n_levels * self._level_bytes, split, n_levels)
                tables[i] = (
                    table.take(sources, axis=0) if count else np.zeros((n_levels, *table.shape[1:]))
                )
                tables[i][sources < 0] = 0
        if (self._shift != (shift := _dense_shift(split, rest))).any():
            for slab in slabs_of(tables[0]):
                own = [table[slab] for table in tables]
                for old, new in zip(own, reshifted(own, self._shift, shift), strict=True):
                    old[:] = new
        return level_gram(split, rest, tables, csr)
