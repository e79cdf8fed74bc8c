"""pandas, Polars and Arrow tables, through narwhals. Imported only when one arrives."""

import copy
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._data import column_types
from eqk._data.codebook import Keys, keys_of
from eqk._data.column_types import ColumnType
from eqk._data.declared import declared_levels
from eqk._data.frame import ArrayFrame, Frame, Index, Schema
from eqk._data.kinds import Kinds, kind_of_dtype
from eqk._data.series import Series, arrow_series, pandas_series, polars_series
from eqk._data.values import NotANumber, as_numbers, is_native

# Where pandas and Dask store an unnamed index, in Arrow and Parquet. It is no column of the data.
_STORED_INDEX = ("__index_level_", "__null_dask_index__")


class _Table:
    """A whole table, whose columns are fetched once: narwhals is slow to slice many of them."""

    def __init__(self, table: nw.DataFrame[Any], argument: str) -> None:
        self.table, self.argument = table, argument
        self.fetched: dict[str, Series] = {}

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        """The type of each stored column."""
        native = self.table.to_native()
        if self.table.implementation.is_pyarrow():
            return {field.name: column_types.arrow_type(field.type) for field in native.schema}
        is_pandas = self.table.implementation.is_pandas_like()
        find = column_types.pandas_type if is_pandas else column_types.polars_type
        pairs = zip(self.table.columns, native.dtypes, strict=True)
        return {name: find(dtype, native, name) for name, dtype in pairs}

    def column(self, name: str) -> Series:
        """Return a stored column, or refuse its type."""
        if name not in self.fetched:
            if self.types[name].refused:
                raise column_types.refusal(self.argument, name, self.types[name])
            native = self.table.to_native()[name]
            if self.table.implementation.is_pandas_like():
                self.fetched[name] = pandas_series(native)
            elif self.table.implementation.is_pyarrow():
                self.fetched[name] = arrow_series(native)
            else:
                self.fetched[name] = polars_series(native)
        return self.fetched[name]

    def readable(self, columns: Sequence[str] | None) -> list[str]:
        """Return the stored columns behind these, or behind all, but for those that are refused."""
        stored = self.schema.stored(self.schema.columns if columns is None else columns)
        return [name for name in map(str, stored) if not self.types[name].refused]

    @cached_property
    def matrix(self) -> Array | None:
        """The one array of numbers that a pandas frame wraps, if that is how it was made."""
        if not self.table.implementation.is_pandas() or len(self.table.columns) < 2:
            return None
        native = self.table.to_native()
        dtype, *others = set(native.dtypes)
        if others or not isinstance(dtype, np.dtype) or dtype.kind not in "iuf":
            return None
        is_view = np.shares_memory(native.iloc[:1].to_numpy(), native.iloc[:1, 0].to_numpy())
        return native.to_numpy() if is_view else None

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.table.columns)}

    @cached_property
    def is_plain(self) -> bool:
        """Whether every column is real numbers that the kernels read in place."""
        if self.matrix is not None:
            return is_native(self.matrix)
        if any(self.types[name].holds.quantity != "numbers" for name in self.readable(None)):
            return False
        return all(self.column(name).is_in_place for name in self.readable(None))

    @cached_property
    def schema(self) -> Schema:
        names = tuple(name for name in self.table.columns if not name.startswith(_STORED_INDEX))
        if self.matrix is not None:
            return Schema(names, kinds=Kinds(kind_of_dtype(self.matrix.dtype)))
        return column_types.table_schema({name: self.types[name] for name in names})


class TableFrame(Frame):
    """Some rows of a table."""

    def __init__(self, table: _Table, rows: range | Array) -> None:
        self._table, self._rows, self.n = table, rows, len(rows)

    @property
    def schema(self) -> Schema:
        return self._table.schema

    def __getitem__(self, rows: Index) -> "TableFrame":
        if isinstance(self._rows, range) and not isinstance(rows, slice):
            return TableFrame(self._table, self._rows.start + rows)
        index: Any = self._rows
        return TableFrame(self._table, index[rows])

    def converts(self, columns: int) -> bool:
        is_worth_asking = isinstance(self._rows, range) and 2 * columns >= len(self.schema.columns)
        return not (is_worth_asking and self._table.is_plain)

    @property
    def _index(self) -> Any:
        rows = self._rows
        return slice(rows.start, rows.stop) if isinstance(rows, range) else rows

    def compact(self) -> "TableFrame":
        table = _Table(self._table.table[self._index], self._table.argument)
        return TableFrame(table, range(self.n))

    def numbers(self, columns: Sequence[str]) -> tuple[Array, ...]:
        strips: list[Array] = []
        index = self._index
        if self._table.matrix is not None and isinstance(index, slice):
            places = [self._table.places[name] for name in columns]
            return ArrayFrame(self._table.matrix[index]).numbers(places)
        for name, items in _by_stored_column(self.schema, columns):
            values = self._table.column(name).values(index)
            try:
                strips += ArrayFrame(values).numbers(items) if items else [as_numbers(values)]
            except NotANumber as error:
                error.column = name
                raise
        return tuple(strips)

    def keys(self, column: str) -> Keys:
        if column in self.schema.items:
            return keys_of(self.numbers([column])[0][:, 0])
        return self._table.column(column).keys(self._index)

    def declared_levels(self, column: str) -> list[Hashable] | None:
        return declared_levels(self._table.table.to_native()[column])

    def select(self, columns: Sequence[Any]) -> Any:
        return self._table.table[self._index, list(map(str, self.schema.stored(columns)))]

    def detached(self, columns: Sequence[str] | None) -> "TableFrame":
        fetched = {name: self._table.column(name).copy() for name in self._table.readable(columns)}
        table = copy.copy(self._table)
        table.fetched, table.matrix = fetched, None
        return TableFrame(table, self._rows)


def _by_stored_column(schema: Schema, columns: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Return stored columns in turn; a list column once for each run of its items, with those."""
    runs: list[tuple[str, list[int]]] = []
    for column in columns:
        name, place = schema.items.get(column, (column, None))
        if place is None or not runs or runs[-1][0] != name:
            runs.append((name, []))
        if place is not None:
            runs[-1][1].append(place)
    return runs


def table_frame(native: Any, name: str) -> TableFrame | None:
    """Wrap a table or a series; return None for anything else."""
    if nw.dependencies.is_pandas_like_series(native):
        native = native.to_frame()
    if nw.dependencies.is_pandas_like_dataframe(native):
        names = [str(column) for column in native.columns]
        if repeated := [column for column, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{name} has more than one column named {repeated[0]!r}.")
        if names != list(native.columns):
            native = native.copy(deep=False)
            native.columns = names
    if type(native).__module__.startswith("pyarrow"):
        import pyarrow as pa

        if isinstance(native, pa.RecordBatch):
            native = pa.Table.from_batches([native])
        elif isinstance(native, pa.Array | pa.ChunkedArray):
            native = pa.table({"": native})
    table = nw.from_native(native, allow_series=True, pass_through=True)
    if isinstance(table, nw.Series):
        table = table.to_frame()
    if not isinstance(table, nw.DataFrame):
        return None
    return TableFrame(_Table(table, name), range(len(table)))
