"""pandas, Polars and Arrow tables, through narwhals. Imported only when one arrives."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from eqk._block import MISSING_CODE, Array
from eqk._cached import cached_property
from eqk._data.frame import ArrayFrame, Frame, Index, Schema
from eqk._data.values import Labels, NotANumber, as_labels, as_numbers, is_native, tidy_labels

# Where pandas and Dask store an unnamed index, in Arrow and Parquet. It is no column of the data.
_STORED_INDEX = ("__index_level_", "__null_dask_index__")

# Arrow's and Polars' names of the types that NumPy shares.
_PLAIN = {"float", "double", "float32", "float64"}
_PLAIN |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class _Table:
    """A whole table, whose columns are fetched once: narwhals is slow to slice many of them."""

    def __init__(self, table: nw.DataFrame[Any]) -> None:
        self.table = table
        self.fetched: dict[str, Any] = {}

    def column(self, name: str) -> Any:
        """Return a NumPy view where one exists, or else the series."""
        if name not in self.fetched:
            view = _view(self.table, name)
            self.fetched[name] = self.table.get_column(name) if view is None else view
        return self.fetched[name]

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
        views = (self.column(str(name)) for name in self.schema.columns)
        return all(isinstance(view, np.ndarray) and is_native(view) for view in views)

    @cached_property
    def schema(self) -> Schema:
        names = tuple(name for name in self.table.columns if not name.startswith(_STORED_INDEX))
        if self.matrix is not None:
            return Schema(names)
        types = self.table.schema
        text = [name for name in names if _is_text(self.table, name, types[name])]
        return Schema(names, frozenset(text))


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
        return TableFrame(_Table(self._table.table[self._index]), range(self.n))

    def numbers(self, columns: Sequence[str]) -> tuple[Array, ...]:
        strips, index = [], self._index
        if self._table.matrix is not None and isinstance(index, slice):
            places = [self._table.places[name] for name in columns]
            return ArrayFrame(self._table.matrix[index]).numbers(places)
        for name in columns:
            try:
                strips.append(as_numbers(_to_numpy(self._table.column(name)[index])))
            except NotANumber as error:
                error.column = name
                raise
        return tuple(strips)

    def labels(self, column: str) -> Labels:
        values = self._table.column(column)[self._index]
        return as_labels(values) if isinstance(values, np.ndarray) else _factorize(values)

    def detached(self, columns: Sequence[str] | None) -> "TableFrame":
        table = copy.copy(self._table)
        table.fetched, table.matrix = {}, None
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
    if type(dtype) is nw.Object:
        first = table.get_column(name).drop_nulls().head(1).to_list()
        return any(isinstance(value, str | bytes) for value in first)
    return type(dtype) in (nw.String, nw.Categorical, nw.Enum, nw.Binary)


def _view(table: nw.DataFrame[Any], name: str) -> Array | None:
    """Return a column as a NumPy array, if that takes no copy. Narwhals is slower at this."""
    native = table.to_native()[name]
    if table.implementation.is_pandas_like():
        is_view = isinstance(native.dtype, np.dtype) and native.dtype.kind in "biufmM"
    elif table.implementation.is_pyarrow():
        is_view = str(native.type) in _PLAIN and native.num_chunks == 1 and not native.null_count
    else:
        is_view = str(native.dtype).lower() in _PLAIN and native.n_chunks() == 1
        is_view = is_view and not native.null_count()
    return native.to_numpy() if is_view else None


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
