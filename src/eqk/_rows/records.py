"""Rows in plain Python: lists of values, a dict of columns, and one or more dicts of a row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqk._rows.column_types import TYPE_READERS, ColumnType
from eqk._rows.frame import Index
from eqk._rows.libraries import library_of, rows_of
from eqk._rows.table import Table, TableFrame
from eqk._support.cached import cached_property


class _Columns(Table):
    """NumPy arrays and the series of any library, by name."""

    def __init__(self, columns: dict[str, Any], argument: str) -> None:
        super().__init__(list(columns), argument)
        self._columns = columns

    def native(self, name: str) -> Any:
        return self._columns[name]

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        types = {}
        for name, column in self._columns.items():
            library = library_of(column)
            dtype = column.type if library == "pyarrow" else column.dtype
            types[name] = TYPE_READERS[library](dtype, self._columns, name)
        return types

    def select(self, rows: Index, names: Sequence[str]) -> dict[str, Any]:
        return {name: rows_of(self._columns[name], rows) for name in names}

    def part(self, rows: Index) -> "_Columns":
        return _Columns(self.select(rows, self.names), self.argument)


def is_single(value: Any) -> bool:
    """Return whether this is one value, and no column."""
    return isinstance(value, str | bytes) or not getattr(value, "ndim", hasattr(value, "__len__"))


def as_array(value: Any, name: str) -> Any:
    """Return the array of some values, in a type that changes none of them."""
    if np.ma.isMaskedArray(value):
        return value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths.") from error
    if array.ndim == 0 and array.dtype.kind not in "biufmM":
        raise TypeError(f"{name} must be an array or a table, not {type(value).__name__}.")
    if array.dtype.kind == "U" and isinstance(value, list | tuple):
        return np.array(value, dtype=object)  # or NumPy would turn its numbers into text too
    if array.dtype.kind == "f" and isinstance(value, list | tuple) and (abs(array) > 2**53).any():
        return np.array(value, dtype=object)  # or it would round large integers
    return array


def _as_column(values: Any, name: str) -> Any:
    library = library_of(values)
    if library == "pandas" and values.ndim == 1:
        import pandas as pd

        return pd.Series(values)
    if library == "pyarrow":
        import pyarrow as pa

        return pa.table({"": values}).column(0)
    if library == "polars" and not hasattr(values, "columns"):
        return values
    if isinstance(values, Mapping):
        raise TypeError(f"{name} is a dict, but a column is a list, an array or a series.")
    if isinstance(values, list | tuple) and not all(map(is_single, values)):
        return np.fromiter(values, dtype=object, count=len(values))
    array = as_array(values, name)
    if array.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions, but has shape {array.shape}.")
    return array


def _as_columns(rows: Sequence[Any], argument: str) -> dict[Any, list[Any]]:
    """A row that lacks a key has a missing value there."""
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"{argument} is a list of dicts, but row {number:,} is no dict.")
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key) for row in rows] for key in keys}


def records_columns(value: Mapping[Any, Any] | Sequence[Any], argument: str) -> dict[str, Any]:
    """Read a dict or a list of dicts. A single value beside columns stands for every row."""
    given = value if isinstance(value, Mapping) else _as_columns(value, argument)
    if len(set(map(str, given))) < len(given):
        raise ValueError(f"{argument} has two keys that are the same as text. Rename one.")
    n = next((len(values) for values in given.values() if not is_single(values)), 1)
    columns = {}
    for key, values in given.items():
        name = f"Column {key!r} of {argument}"
        column = columns[str(key)] = _as_column([values] * n if is_single(values) else values, name)
        if len(column) != n:
            raise ValueError(f"{name} has {len(column):,} rows, but an earlier one has {n:,}.")
    indexes: list[Any] = [values.index for values in given.values() if hasattr(values, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError(
            f"The series in {argument} have different indexes, so their rows may not belong "
            "together. Make a DataFrame of them, which aligns them, or pass their to_numpy()."
        )
    return columns


def records_frame(value: Mapping[Any, Any] | Sequence[Any], argument: str) -> TableFrame:
    """Wrap those columns."""
    columns = records_columns(value, argument)
    n = next(map(len, columns.values()), 1)
    return TableFrame(_Columns(columns, argument), range(n))
