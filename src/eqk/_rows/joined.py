"""Several frames, read as one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eqk._labels import Codebook, Keys
from eqk._labels.keys import CodedKeys
from eqk._labels.values import NotANumber
from eqk._numerics.block import Array
from eqk._rows.frame import Frame, Index, Schema, SparseFrame


class _JoinedFrame(Frame):
    """Any rows of the parts, numbered from the first part's first."""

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
        parts = [part.detached(columns) for part in self._parts]
        return _JoinedFrame(parts, self._starts, self._rows)


def joined(parts: Sequence[Frame]) -> Frame:
    """Return the rows of one or more frames that have the same columns, end to end."""
    if len(matrices := [p.matrix for p in parts if isinstance(p, SparseFrame)]) == len(parts):
        from scipy import sparse

        return SparseFrame(sparse.vstack(matrices, format="csr"))
    edges = np.cumsum([0, *(part.n for part in parts)])
    return _JoinedFrame(parts, edges[:-1], np.arange(edges[-1]))
