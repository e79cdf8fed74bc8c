"""Queries so small that opening them, and a pass, would cost far more than their arithmetic.

Nothing is refused here. Rows that are in any way unusual are left to the pass and its checks.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._numerics.block import Array
from eqk._rows import Chunk, Column
from eqk._rows.derived import underlying
from eqk._rows.expression import EXACT_BELOW
from eqk._rows.frame import ArrayFrame, Frame, Index, Schema
from eqk._rows.kinds import Holds, Kinds

_FEW = 1 << 16  # rows × columns²
_FLOATS = frozenset((float, np.float64))
_LABELS = frozenset((str, int, np.str_, np.int64))
_SINGLE = _FLOATS | _LABELS | {bool, type(None)}
_MOST_REMEMBERED = 1 << 12  # labels of one category


def are_few(count: int, design: Design) -> bool:
    """Return whether they are. BLAS runs products this small on one thread of its own accord."""
    return 0 < count * design.layout.order**2 <= _FEW


def few_rows(Xq: Any, design: Design) -> Chunk | None:
    """Return a small array as one chunk."""
    if type(Xq) is not np.ndarray or type(design.columns) is not range:
        return None
    width = len(design.columns)
    if Xq.ndim == 1:
        Xq = Xq[:, None] if width == 1 else Xq[None]
    if Xq.ndim != 2 or Xq.shape[1] != width or Xq.dtype.kind not in "biuf":
        return None
    if not are_few(len(Xq), design):
        return None
    return Chunk(ArrayFrame(Xq), {}, 0, range(len(Xq)), "Xq")


class _Record(Frame):
    """One row of Python's numbers and text."""

    n = 1

    def __init__(self, values: dict[Any, Any], schema: Schema) -> None:
        self._values, self._schema = values, schema

    @property
    def schema(self) -> Schema:
        return self._schema

    def __getitem__(self, rows: Index) -> Frame:
        return self

    def numbers(self, columns: Sequence[Any]) -> tuple[Array, ...]:
        return (np.array([[self._values[column] for column in columns]], np.float64),)

    def keys(self, column: Any) -> Keys:
        return keys_of_levels([self._values[column]])

    def detached(self, columns: Sequence[Any] | None) -> Frame:
        return self


class RecordReader:
    """Reads a dict of one row, if its numbers are finite and its labels are the design's levels."""

    def __init__(self, design: Design) -> None:
        self._design, kinds = design, design.kinds
        self._is_plain = not (
            isinstance(design.columns, range)
            or kinds.has_times
            or kinds.lengths
            or design.derived.intersection(design.labelled)
        )
        self._numeric = underlying(design.numeric, set(design.columns)) if self._is_plain else ()
        self._schema = Schema(design.columns, kinds=Kinds(Holds.FLOAT64))
        self._codes: list[dict[Any, Array]] = [{} for _ in design.categories]

    def _has_plain_values(self, row: dict[Any, Any]) -> bool:
        design = self._design
        if not _SINGLE.issuperset(map(type, row.values())) or set(map(type, row)) != {str}:
            return False
        if design.derived and len(row) != len(design.columns):  # another may have a derived name
            return False
        for column in self._numeric:
            value = row.get(column, math.nan)
            if type(value) in _FLOATS:
                if not math.isfinite(value):
                    return False
            elif type(value) is not int or design.derived or abs(value) >= EXACT_BELOW:
                return False
        return True

    def chunk(self, row: dict[Any, Any]) -> Chunk | None:
        if not (self._is_plain and self._has_plain_values(row)):
            return None
        coded: dict[Column, tuple[Codebook, Array]] = {}
        for levels, remembered in zip(self._design.categories, self._codes, strict=True):
            if type(label := row.get(levels.column)) not in _LABELS:
                return None
            if (code := remembered.get(label)) is None:
                own = label.item() if isinstance(label, np.generic) else label
                if (code := levels.book.find(keys_of_levels([own])))[0] < 0:
                    return None
                if len(remembered) < _MOST_REMEMBERED:  # the book of a design never grows
                    remembered[label] = code
            coded[levels.column] = levels.book, code
        frame = _Record(row, self._schema)
        return Chunk(frame, {}, 0, range(1), "Xq", coded=coded, has_known_levels=True)
