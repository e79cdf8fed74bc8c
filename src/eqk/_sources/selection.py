"""Selecting rows by slices, indices and masks."""

import numbers
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eqk._labels import Codebook, Keys
from eqk._labels.keys import CodedKeys
from eqk._labels.values import NotANumber
from eqk._numerics.block import Array
from eqk._rows.chunk import Chunk, Named
from eqk._rows.frame import Frame, Index, Schema, SparseFrame

Selection = slice | Array

_GATHERED_ENTRIES = 1 << 21  # in a chunk of chosen rows, which is a copy


def as_selection(key: Any) -> Selection:
    """Return a slice, or a 1-D array of integers or booleans that nobody else holds."""
    if key is Ellipsis:
        return slice(None)
    if isinstance(key, slice):
        key.indices(0)  # raises for a step of 0 or a bound that is no integer
        return key
    is_integer = isinstance(key, numbers.Integral) and not isinstance(key, bool)
    array = np.array([key] if is_integer else key)
    if array.ndim == 1 and not array.size and array.dtype.kind != "b":
        return array.astype(np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iub":
        raise IndexError(
            f"An index must be an integer, a slice, or a 1-D array of integers or booleans, not "
            f"{key!r}."
        )
    return array if array.dtype.kind == "b" else array.astype(np.int64)


def resolve(selections: Sequence[Selection], n: int) -> range | Array:
    """Return the row numbers left after applying each selection in turn to `n` rows."""
    index: Any = range(n)
    for key in selections:
        if isinstance(key, slice):
            index = index[key]
            continue
        size = len(index)
        if key.dtype.kind == "b":
            if len(key) != size:
                raise IndexError(f"A mask of length {len(key):,} does not fit an axis of {size:,}.")
            key = np.flatnonzero(key)
        if (outside := key[(key < -size) | (key >= size)]).size:
            raise IndexError(f"Index {outside[0]:,} is out of range for an axis of {size:,}.")
        key = np.where(key < 0, key + size, key)
        index = index.start + key * index.step if isinstance(index, range) else index[key]
    return index


def _as_array(index: range | Array) -> Array:
    return np.arange(index.start, index.stop, index.step) if isinstance(index, range) else index


def pick(chunks: Iterator[Chunk], index: range | Array, in_memory: bool) -> Iterator[Chunk]:
    """Yield the rows that `index` names, in its order."""
    if not len(index):
        return
    if isinstance(index, range) and index.step == 1:
        yield from _ascending(chunks, index)
    elif in_memory:
        yield from _gathered(next(chunks), index)
    elif (np.diff(index := _as_array(index)) >= 0).all():
        yield from _ascending(chunks, index)
    else:
        yield from _reordered(chunks, index)


def _gathered(whole: Chunk, index: range | Array) -> Iterator[Chunk]:
    step = max(256, _GATHERED_ENTRIES // max(1, len(whole.frame.schema.columns)))
    for start in range(0, len(index), step):
        yield whole.part(_as_array(index[start : start + step]), start)


def _ascending(chunks: Iterator[Chunk], index: range | Array) -> Iterator[Chunk]:
    """Neighbouring rows, which come as a range, are views of their chunks."""
    for chunk in chunks:
        first, last = bisect_left(index, chunk.start), bisect_left(index, chunk.start + chunk.n)
        if first < last:
            own = index[first:last]
            if isinstance(own, range):
                part = chunk.part(slice(own.start - chunk.start, own.stop - chunk.start), first)
            else:
                part = chunk.part(own - chunk.start, first)
            part.borrowed = chunk.borrowed
            yield part
        if last == len(index):
            return


def _reordered(chunks: Iterator[Chunk], index: Array) -> Iterator[Chunk]:
    """A stream cannot go back, so hold the chosen rows in memory."""
    distinct, places = np.unique(index, return_inverse=True)
    held = [part.detached(None) for part in _ascending(chunks, distinct)]
    sides = {
        name: side if isinstance(side, Named) else _end_to_end([part.sides[name] for part in held])  # type: ignore[misc]
        for name, side in held[0].sides.items()
    }
    frame = _end_to_end([part.frame for part in held])
    whole = Chunk(frame, sides, 0, distinct, held[0].name, held[0].aliases)
    whole.outcomes = held[0].outcomes
    yield from _gathered(whole, places)


class _JoinedFrame(Frame):
    """Any rows of several detached frames, numbered from the first part's first."""

    def __init__(self, parts: Sequence[Frame], starts: Array, rows: Array) -> None:
        self._parts, self._starts, self._rows, self.n = parts, starts, rows, len(rows)

    @property
    def schema(self) -> Schema:
        return self._parts[0].schema

    def __getitem__(self, rows: Index) -> "_JoinedFrame":
        return _JoinedFrame(self._parts, self._starts, self._rows[rows])

    def _pieces(self) -> Iterator[tuple[Array, Frame]]:
        """Yield each part's places among these rows, and what goes there."""
        order = np.argsort(self._rows, kind="stable")
        groups = np.split(order, np.searchsorted(self._rows[order], self._starts[1:]))
        for part, start, places in zip(self._parts, self._starts, groups, strict=True):
            if len(places):
                yield places, part[self._rows[places] - start]

    def numbers(self, columns: Sequence[Any]) -> tuple[Array, ...]:
        out = np.empty((self.n, len(columns)))
        if not columns:
            return (out,)
        for places, piece in self._pieces():
            try:
                out[places] = np.column_stack(piece.numbers(columns))
            except NotANumber as error:
                error.row = int(places[error.row])
                raise
        return (out,)

    def keys(self, column: Any) -> Keys:
        book, codes = Codebook(), np.empty(self.n, dtype=np.int32)
        for places, piece in self._pieces():
            codes[places] = book.add(piece.keys(column))
        return CodedKeys.of(codes, book.keys())

    def detached(self, columns: Sequence[Any] | None) -> "_JoinedFrame":
        return self


def _end_to_end(parts: Sequence[Frame]) -> Frame:
    """Return the rows of one or more frames that have the same columns, end to end."""
    if len(matrices := [p.matrix for p in parts if isinstance(p, SparseFrame)]) == len(parts):
        from scipy import sparse

        return SparseFrame(sparse.vstack(matrices, format="csr"))
    edges = np.cumsum([0, *(part.n for part in parts)])
    return _JoinedFrame(parts, edges[:-1], np.arange(edges[-1]))
