"""Telling whether two passes saw their rows in the same order."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Self

import numpy as np

from eqk._data.frame import Column, Frame, SparseFrame, is_native_array

# Every early row, and then one row in each further tenth: under 300 in all.
_POSITIONS = np.unique((1.1 ** np.arange(300)).astype(np.int64)) - 1
_COLUMNS = 4  # of a table


class Landmarks:
    """What a pass found at some fixed positions. Noting them costs next to nothing."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._seen: dict[Hashable, dict[int, Hashable]] = {}  # by column, then by position

    def add(self, frame: Frame, columns: Sequence[Column] | None, target: Frame | None) -> None:
        """Take in the next batch, of which these columns are read."""
        first, last = np.searchsorted(_POSITIONS, [self.n_rows, self.n_rows + frame.n])
        positions = _POSITIONS[first:last]
        rows = positions - self.n_rows
        self.n_rows += frame.n
        if not len(rows):
            return
        found = dict(_values(frame[rows], columns))
        if target is not None:
            found.update((("y", key), values) for key, values in _values(target[rows], None))
        for key, values in found.items():
            self._seen.setdefault(key, {}).update(zip(positions.tolist(), values, strict=True))

    def agree(self, other: Self) -> bool | None:
        """Return whether all that both have seen is the same; None if that is nothing."""
        same = [
            self._seen[key][position] == other._seen[key][position]
            for key in self._seen.keys() & other._seen.keys()
            for position in self._seen[key].keys() & other._seen[key].keys()
        ]
        return all(same) if same else None


def _values(
    frame: Frame, columns: Sequence[Column] | None
) -> Iterator[tuple[Hashable, list[Hashable]]]:
    """Yield a column and each row's value in it; for numbers in an array, one for a whole row."""
    if isinstance(frame, SparseFrame):
        yield None, [hash(row.data.tobytes() + row.indices.tobytes()) for row in frame.matrix]
    elif is_native_array(frame):
        yield None, [hash(row.tobytes()) for row in frame.array]
    else:
        schema = frame.schema
        readable = [column for column in schema.read_for(columns) if column not in schema.refused]
        for column in readable[:_COLUMNS]:
            yield column, frame.keys(column).tolist()
