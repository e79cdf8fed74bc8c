"""pandas, Polars and Arrow tables, through narwhals. Imported only when one arrives."""

import copy
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from eqk._block import MISSING_CODE, Array
from eqk._data.frame import Frame, Index, Schema
from eqk._data.values import Labels, NotANumber, as_labels, as_numbers, tidy_labels

# Where pandas and Dask store an unnamed index, in Arrow and Parquet. It is no column of the data.
_STORED_INDEX = ("__index_level_", "__null_dask_index__")


class _Table:
    """A whole table, whose columns are fetched once: narwhals is slow to slice many of them."""

    def __init__(self, table: nw.DataFrame[Any]) -> None:
        self.table = table
        self.fetched: dict[str, Any] = {}

    def column(self, name: str) -> Any:
        """Return a NumPy view where one exists, or else the series."""
        if name not in self.fetched:
            series = self.table.get_column(name)
            self.fetched[name] = series.to_numpy() if _is_viewable(series) else series
        return self.fetched[name]

    @cached_property
    def schema(self) -> Schema:
        types = {k: v for k, v in self.table.schema.items() if not k.startswith(_STORED_INDEX)}
        text = [name for name, dtype in types.items() if _is_text(self.table, name, dtype)]
        return Schema(tuple(types), frozenset(text))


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

    @property
    def _index(self) -> Any:
        rows = self._rows
        return slice(rows.start, rows.stop) if isinstance(rows, range) else rows

    def _values(self, name: str) -> Any:
        return self._table.column(name)[self._index]

    def compact(self) -> "TableFrame":
        return TableFrame(_Table(self._table.table[self._index]), range(self.n))

    def numbers(self, columns: Sequence[str]) -> tuple[Array, ...]:
        strips = []
        for name in columns:
            values = self._values(name)
            try:
                strips.append(as_numbers(_to_numpy(values)))
            except NotANumber as error:
                error.column = name
                raise
        return tuple(strips)

    def labels(self, column: str) -> Labels:
        values = self._values(column)
        return as_labels(values) if isinstance(values, np.ndarray) else _factorize(values)

    def detached(self, columns: Sequence[str] | None) -> "TableFrame":
        table = copy.copy(self._table)
        table.fetched = {}
        for name in self.schema.columns if columns is None else columns:
            values = self._table.column(str(name))
            if isinstance(values, np.ndarray):
                values = values.copy()
            elif values.implementation.is_pandas_like():  # the others are immutable
                values = nw.from_native(values.to_native().copy(), series_only=True)
            table.fetched[str(name)] = values
        return TableFrame(table, self._rows)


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
    return TableFrame(_Table(table), range(len(table))) if isinstance(table, nw.DataFrame) else None


def _is_text(table: nw.DataFrame[Any], name: str, dtype: Any) -> bool:
    if dtype == nw.Object:
        first = table.get_column(name).drop_nulls().head(1).to_list()
        return any(isinstance(value, str | bytes) for value in first)
    return dtype in (nw.String, nw.Categorical, nw.Enum, nw.Binary)


def _is_viewable(series: nw.Series[Any]) -> bool:
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return isinstance(native.dtype, np.dtype) and native.dtype.kind in "biufmM"
    pieces = native.num_chunks if series.implementation.is_pyarrow() else native.n_chunks()
    plain = series.dtype.is_float() or series.dtype.is_integer()
    wide = series.dtype in (nw.Int128, nw.UInt128)
    return bool(plain and not wide and pieces == 1 and series.null_count() == 0)


def _to_numpy(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    if values.dtype in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128):
        values = values.cast(nw.Float64)
    return np.asarray(values.to_numpy())


def _factorize(series: nw.Series[Any]) -> Labels:
    """Use each library's own hash table, since narwhals has no word for this."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        codes, distinct = native.factorize()
        return tidy_labels(distinct.tolist(), codes)
    if series.implementation.is_pyarrow():
        encoded = native.combine_chunks().dictionary_encode()
        codes = encoded.indices.cast("int32").fill_null(MISSING_CODE).to_numpy()
        return tidy_labels(encoded.dictionary.to_pylist(), codes)
    if series.dtype in (nw.Categorical, nw.Enum):
        native = native.cast(str)
    distinct = native.drop_nulls().unique()
    codes = np.full(len(native), MISSING_CODE)
    if len(distinct):
        places = np.arange(len(distinct))
        codes = native.replace_strict(distinct, places, default=MISSING_CODE).to_numpy()
    return tidy_labels(distinct.to_list(), codes)
