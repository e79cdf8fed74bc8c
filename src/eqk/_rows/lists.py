"""Columns of lists whose type does not say how long they are, though all must be as long."""

from typing import Any

import numpy as np

from eqk._labels import Keys
from eqk._labels.values import NotANumber, Ragged, is_missing
from eqk._numerics.block import Array
from eqk._rows.frame import Index
from eqk._rows.libraries import library_of, rows_of, unwrapped
from eqk._rows.series import Series, in_common_type

_NULL = -1  # the length of a list that is missing


def _of_arrow(part: Any) -> tuple[Array, Array]:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_null(part.type):
        return np.full(len(part), _NULL), np.empty(0)
    items = pc.list_flatten(part)
    if not pa.types.is_floating(items.type):
        items = in_common_type(items).cast(pa.float64(), safe=False)
    return pc.list_value_length(part).fill_null(_NULL).to_numpy(), items.to_numpy()


def _of_polars(part: Any) -> tuple[Array, Array]:
    import polars as pl

    part = part.cast(pl.List(pl.Float64))
    lengths = part.list.len().cast(pl.Int64).fill_null(_NULL)
    return lengths.to_numpy(), part.filter(lengths > 0).explode().to_numpy()


def _of_objects(cells: Array) -> tuple[Array, Array]:
    lengths = np.full(len(cells), _NULL)
    for row, cell in enumerate(cells):
        if isinstance(cell, list | tuple) or np.ndim(cell) == 1:
            lengths[row] = len(cell)
        elif np.ndim(cell) or not is_missing(cell):
            raise NotANumber(cell, row)
    lists = cells[lengths > 0].tolist()
    items = np.concatenate(lists) if lists else np.empty(0)
    return lengths, items if items.dtype.kind in "biuf" else np.concatenate(lists, dtype=object)


class ListSeries(Series):
    """An Arrow or Polars column of lists, or an array of objects, read as so many columns."""

    def __init__(self, native: Any, width: int) -> None:
        native = unwrapped(native)
        super().__init__(native.to_numpy() if library_of(native) == "pandas" else native)
        self._width = width

    def values(self, rows: Index) -> Array:
        read = {"pyarrow": _of_arrow, "polars": _of_polars, "numpy": _of_objects}
        lengths, items = read[library_of(self.native)](rows_of(self.native, rows))
        present = lengths != _NULL
        if (is_odd := present & (lengths != self._width)).any():
            row = int(is_odd.argmax())
            raise Ragged(int(lengths[row]), self._width, row)
        if present.all():
            return items.reshape(-1, self._width)
        lists = np.full((len(lengths), self._width), np.nan, np.result_type(items, np.float32))
        lists[present] = items.reshape(-1, self._width)
        return lists

    def keys(self, rows: Index) -> Keys:
        raise TypeError("A column of lists holds no labels. Name one of its items.")
