"""Telling whether two passes over a stream saw the same rows: in any order, or in the same."""

import contextlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from eqk._labels.hashing import combined
from eqk._labels.values import NotANumber
from eqk._numerics.block import Array
from eqk._rows.frame import Column, Frame, SparseFrame, is_native_array

_COLUMNS = 4  # of a table
_TOLERANCE = 1e-9  # relative; well above the rounding of a sum taken in another order


class Fingerprint:
    """The count, sum and sum of squares of an array's values, or of a table's first columns."""

    def __init__(self) -> None:
        self._sums: dict[Any, Array] = {}

    def add(self, frame: Frame, columns: Sequence[Any] | None) -> None:
        """Take in a batch, of which these columns are read."""
        schema = frame.schema
        if isinstance(frame, SparseFrame):
            self._add(None, frame.matrix.data)
            return
        parts: dict[Any, Any] = {None: schema.columns}
        if schema.named:
            numeric = [name for name in schema.read_for(columns) if schema.kinds[name].quantity]
            parts = {name: [name] for name in numeric[:_COLUMNS]}
        for key, part in parts.items():
            with contextlib.suppress(NotANumber):
                for values in frame.numbers(part):
                    self._add(key, values)

    @np.errstate(all="ignore")
    def _add(self, key: Any, values: Array) -> None:
        flat = values.astype(np.float64, copy=False).ravel(order="K")
        if not np.isfinite(total := np.einsum("i->", flat)):
            flat = flat[np.isfinite(flat)]
            total = flat.sum()
        sums = np.array([len(flat), total, np.einsum("i,i", flat, flat)])
        self._sums[key] = self._sums.get(key, 0) + sums

    @np.errstate(all="ignore")
    def differs(self, other: Self) -> bool:
        """Return whether the columns that both have seen differ by more than rounding."""
        for key in self._sums.keys() & other._sums.keys():
            count, _, squares = mine = self._sums[key]
            sizes = np.array([0, np.sqrt(count * squares), squares])
            if (np.abs(mine - other._sums[key]) > _TOLERANCE * sizes).any():
                return True
        return False


def checksum(
    frame: Frame, columns: Sequence[Column] | None, sides: Iterable[Frame], start: int
) -> int:
    """Carry on a checksum of every value that is read, which depends on the order of the rows."""
    parts = [*_hashes(frame, columns), *(part for side in sides for part in _hashes(side, None))]
    return zlib.crc32(combined(parts, frame.n).data, start)


def _hashes(frame: Frame, columns: Sequence[Column] | None) -> Iterator[Array]:
    """Yield a uint64 for each row: of a whole matrix, or of one column after another."""
    if isinstance(frame, SparseFrame):
        matrix = frame.matrix
        bits = type(matrix)((_bits(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        yield bits @ _factors(matrix.shape[1])
    elif is_native_array(frame):
        yield np.einsum("ij,j->i", _bits(frame.array), _factors(frame.array.shape[1]))
    else:
        for column in frame.schema.read_for(columns):
            if column not in frame.schema.refused:
                try:
                    yield _bits(frame.numbers([column])[0].reshape(-1)).astype(np.uint64)
                except NotANumber:
                    yield frame.keys(column).hashes()


def _bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _factors(width: int) -> Array:
    """Return an irregular odd number for each column."""
    return combined([np.arange(1, width + 1, dtype=np.uint64)], width) | np.uint64(1)
