"""From a list of products with sparse inputs to CSR rows, one for each level."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.threads import run_all

Csr = tuple[Array, Array, Array]  # starts, columns and planes of values

_SLAB_ENTRIES = 1 << 17  # that one task puts in order, within its cache


class Entries(NamedTuple):
    """Products of levels with sparse inputs, in any order, perhaps several for one cell."""

    levels: Array
    columns: Array
    values: Array  # a plane for each slot; and then, if there are any, the low parts of those

    def part(self, span: slice) -> "Entries":
        return Entries(self.levels[span], self.columns[span], self.values[:, span])


class Ledger:
    """Entries of many parts, end to end in large arrays, which go back to the system when freed."""

    def __init__(self, room: int, planes: int) -> None:
        levels, columns = np.empty(room, np.int32), np.empty(room, np.int32)
        self._all = Entries(levels, columns, np.zeros((planes, room)))
        self.ends = [0]

    @property
    def room(self) -> int:
        return len(self._all.levels)

    @property
    def planes(self) -> int:
        return len(self._all.values)

    def parts(self) -> list[Entries]:
        """Return views of what was appended."""
        return [self._all.part(slice(*span)) for span in pairwise(self.ends)]

    def append(self, part: Entries) -> None:
        """Copy in a part, which may lack the low planes."""
        self.ends.append(self.ends[-1] + len(part.levels))
        levels, columns, values = self._all.part(slice(*self.ends[-2:]))
        levels[:], columns[:], values[: len(part.values)] = part

    def compressed(self, n_levels: int, width: int, precise: bool) -> Csr:
        """Do as the function does. The ledger is spent."""
        entries, parts = self._all, self.parts()
        del self._all
        if (rows := in_place(entries, self.ends[-1], n_levels, width, precise)) is not None:
            return rows
        planes = len(entries.values)
        del entries
        return compressed(parts, n_levels, width, planes, precise)


def _trimmed(starts: Array, columns: Array, values: Array) -> Csr:
    count = int(starts[-1])
    if 2 * count < len(columns):
        return starts, columns[:count].copy(), values[:, :count].copy()
    return starts, columns[:count], values[:, :count]


def in_place(entries: Entries, count: int, n_levels: int, width: int, precise: bool) -> Csr | None:
    """Make rows of the first entries where they lie, if their levels rise."""
    levels = entries.levels[:count]
    if (levels[1:] < levels[:-1]).any():
        return None
    starts = np.zeros(n_levels + 1, dtype=np.int64)
    kernels().count_codes(levels, starts[1:])
    np.cumsum(starts, out=starts)
    kernels().join_entries(starts, entries.columns, entries.values, width, precise)
    return _trimmed(starts, entries.columns, entries.values)


def _at_once(parts: list[Entries], n_levels: int, width: int, planes: int, precise: bool) -> Csr:
    """Return the rows, in arrays that may have entries to spare."""
    starts = np.zeros(n_levels + 1, dtype=np.int64)
    is_sorted, last = True, 0
    for part in parts:
        is_sorted &= kernels().count_codes(part.levels, starts[1:])
        if len(part.levels):
            is_sorted, last = is_sorted and last <= part.levels[0], part.levels[-1]
    np.cumsum(starts, out=starts)
    cursor, columns = starts[:-1].copy(), np.empty(starts[-1], dtype=np.int32)
    values, done = np.zeros((planes, len(columns))), 0
    while parts:
        part = parts.pop(0)
        if is_sorted:  # quicker than filing; `in_place` would spoil parts that others still hold
            span = slice(done, done := done + len(part.columns))
            columns[span], values[: len(part.values), span] = part.columns, part.values
        else:
            kernels().file_entries(*part, cursor, columns, values[: len(part.values)])
    kernels().join_entries(starts, columns, values, width, precise)
    return starts, columns, values


def _by_slab(parts: list[Entries], n_levels: int, width: int, planes: int, precise: bool) -> Csr:
    """Do the same for parts whose levels each rise, a range of levels to a task."""
    total = sum(len(part.levels) for part in parts)
    edges = np.linspace(0, n_levels, total // max(_SLAB_ENTRIES, width) + 2).astype(np.int32)
    cuts = np.array([np.searchsorted(part.levels, edges) for part in parts])
    firsts = cuts.sum(axis=0)  # of each slab's entries, before those of one cell are added up
    starts, columns = np.zeros(n_levels + 1, dtype=np.int64), np.empty(total, dtype=np.int32)
    values = np.empty((planes, total))

    def task(slab: int) -> int:
        (low, high), spans = edges[slab : slab + 2].tolist(), cuts[:, slab : slab + 2].tolist()
        own = [part.part(slice(a, b)) for part, (a, b) in zip(parts, spans, strict=True) if a < b]
        own = [part._replace(levels=part.levels - low) for part in own]
        rows = _at_once(own, high - low, width, planes, precise)
        starts[low + 1 : high + 1], count = rows[0][1:], int(rows[0][-1])
        span = slice(firsts[slab], firsts[slab] + count)
        columns[span], values[:, span] = rows[1][:count], rows[2][:, :count]
        return count

    counts, done = run_all(partial(task, slab) for slab in range(len(edges) - 1)), 0
    parts.clear()
    for (low, high), first, count in zip(pairwise(edges), firsts, counts, strict=False):
        starts[low + 1 : high + 1] += done
        if done < first:
            old, new = slice(first, first + count), slice(done, done + count)
            columns[new], values[:, new] = columns[old], values[:, old]
        done += count
    return starts, columns, values


def compressed(parts: list[Entries], n_levels: int, width: int, planes: int, precise: bool) -> Csr:
    """Return entries as CSR rows, one for each cell. The list is emptied on the way."""
    is_large = len(parts) > 1 and sum(len(part.levels) for part in parts) > _SLAB_ENTRIES
    is_cut = is_large and all((part.levels[1:] >= part.levels[:-1]).all() for part in parts)
    method = _by_slab if is_cut else _at_once
    return _trimmed(*method(parts, n_levels, width, planes, precise))
