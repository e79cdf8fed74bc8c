"""One stored column of a table, in each library's own words."""

import pickle
import uuid
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from eqk._labels import Keys, keys_of
from eqk._labels.keys import CodedKeys, TextKeys
from eqk._labels.reading import coded_keys
from eqk._labels.values import is_native
from eqk._numerics.block import MISSING_CODE, Array
from eqk._rows.frame import Index
from eqk._rows.libraries import library_of, rows_of
from eqk._support.cached import cached_property

# Arrow's and Polars' names of the types that NumPy shares.
_PLAIN = {"float", "double", "float32", "float64"}
_PLAIN |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}

_PROBED_ROWS = 256


class Series(ABC):
    """A column whose type `column_types` accepts."""

    def __init__(self, native: Any) -> None:
        self.native = native

    @property
    def is_in_place(self) -> bool:
        """Whether the kernels read any slice of it without a copy."""
        return isinstance(self.native, np.ndarray) and is_native(self.native)

    @abstractmethod
    def values(self, rows: Index) -> Array:
        """Return rows for `as_numbers`, in place if possible. Those of a list column are 2-D."""

    @abstractmethod
    def keys(self, rows: Index) -> Keys:
        """Return rows as labels, in place if possible."""

    def copy(self) -> Self:
        """Return the column in memory that it shares with nothing, as Polars' `clone` does not."""
        return pickle.loads(pickle.dumps(self))


class _NumpySeries(Series):
    """A view of a column of any library, which is the quickest to slice."""

    def values(self, rows: Index) -> Array:
        return self.native[rows]

    def keys(self, rows: Index) -> Keys:
        return keys_of(self.native[rows])

    def copy(self) -> Self:
        return type(self)(self.native.copy())


class _PandasSeries(Series):
    def values(self, rows: Index) -> Array:
        import narwhals as nw

        series = nw.from_native(self.native.iloc[rows], series_only=True)
        if series.dtype == nw.Boolean:
            series = series.cast(nw.Float64)
        return np.asarray(series.to_numpy())

    def keys(self, rows: Index) -> Keys:
        import pandas as pd

        array, dtype = self.native.array, self.native.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return CodedKeys.of(array.codes[rows], self._categories)
        part = array[rows]
        if isinstance(dtype, pd.DatetimeTZDtype):
            return keys_of(part.tz_convert(None).to_numpy())
        if isinstance(part, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
            return keys_of(part.to_numpy(dtype.numpy_dtype, na_value=0)).lacking(part.isna())
        codes, distinct = self.native.iloc[rows].factorize()
        return coded_keys(distinct.tolist(), codes)

    @cached_property
    def _categories(self) -> Keys:
        import pandas as pd

        return pandas_series(pd.Series(self.native.array.categories)).keys(slice(None))

    def copy(self) -> Self:
        copied = self.native.copy()
        if copied.dtype == "category":  # pandas copies the codes alone
            copied = copied.cat.rename_categories(copied.cat.categories.copy(deep=True))
        return type(self)(copied)


class _PolarsSeries(Series):
    def values(self, rows: Index) -> Array:
        import polars as pl

        series = self.native[rows]
        if isinstance(series.dtype, pl.Array):
            if str(series.dtype.inner).lower() not in _PLAIN:
                series = series.cast(pl.Array(pl.Float64, series.dtype.size))
            lists = series.to_numpy()
            return _blanked(lists, series.is_null().to_numpy()) if series.null_count() else lists
        if str(series.dtype).startswith(("Boolean", "Decimal", "Int128", "UInt128")):
            series = series.cast(pl.Float64)
        return series.to_numpy()

    def keys(self, rows: Index) -> Keys:
        import polars as pl

        series = self.native[rows]
        dtype = series.dtype
        if dtype == pl.Enum:
            codes = series.to_physical().cast(pl.Int32).fill_null(MISSING_CODE)
            return CodedKeys.of(codes.to_numpy(), self._categories)
        absent = series.is_null().to_numpy() if series.null_count() else None
        if dtype in (pl.String, pl.Categorical):
            return _polars_text(series.cast(pl.String)).lacking(absent)
        if dtype == pl.Boolean or str(dtype).lower() in _PLAIN:
            return keys_of(series.fill_null(strategy="zero").to_numpy()).lacking(absent)
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            return keys_of(series.to_numpy())
        distinct = series.drop_nulls().unique()
        codes = np.full(len(series), MISSING_CODE)
        if len(distinct):
            places = np.arange(len(distinct))
            codes = series.replace_strict(distinct, places, default=MISSING_CODE).to_numpy()
        return coded_keys(distinct.to_list(), codes)

    @cached_property
    def _categories(self) -> Keys:
        return _polars_text(self.native.dtype.categories)


def _polars_text(series: Any) -> Keys:
    """Polars lends its buffers only through Arrow, which may not be installed."""
    import polars as pl

    lengths = series.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    data, stops = series.str.join("").cast(pl.Binary).item(), np.cumsum(lengths)
    return TextKeys(np.frombuffer(data, dtype=np.uint8), stops - lengths, stops)


class _ArrowSeries(Series):
    _dictionary: tuple[Any, Keys] | None = None  # the last one met, which many chunks may share

    def _array(self, rows: Index) -> Any:
        part = rows_of(self.native, rows)
        return part.chunk(0) if part.num_chunks == 1 else part.combine_chunks()

    def values(self, rows: Index) -> Array:
        return _arrow_values(self._array(rows))

    def keys(self, rows: Index) -> Keys:
        array = self._array(rows)
        if _has_few_texts(array):
            array = array.dictionary_encode()
        if not hasattr(array, "dictionary"):
            return _arrow_keys(array)
        known = self._dictionary
        if known is None or _address(known[0]) != _address(array.dictionary):
            known = self._dictionary = array.dictionary, _arrow_keys(array.dictionary)
        return CodedKeys.of(_arrow_codes(array), known[1])

    def copy(self) -> Self:
        import pyarrow as pa

        # Arrow's other ways to copy share a dictionary, or copy all that a slice was cut from.
        table, sink = pa.table({"": self.native}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return type(self)(pa.ipc.open_stream(sink.getvalue()).read_all().column(0))


class _UuidSeries(_ArrowSeries):
    def keys(self, rows: Index) -> Keys:
        encoded = self._array(rows).dictionary_encode()
        levels = [uuid.UUID(bytes=level) for level in encoded.dictionary.to_pylist()]
        return coded_keys(levels, _arrow_codes(encoded))


def _has_few_texts(array: Any) -> bool:
    """Arrow's own table is the quicker while it stays in the cache. The first rows tell."""
    if len(array) < 8 * _PROBED_ROWS or str(array.type) not in ("string", "large_string"):
        return False
    return 2 * len(array[:_PROBED_ROWS].unique()) < _PROBED_ROWS


def _address(array: Any) -> tuple[int, ...]:
    return array.offset, len(array), *(part.address for part in array.buffers() if part)


def _arrow_codes(encoded: Any) -> Array:
    codes = encoded.indices.cast("int32")
    return (codes.fill_null(MISSING_CODE) if codes.null_count else codes).to_numpy()


def _arrow_keys(array: Any) -> Keys:
    import pyarrow as pa

    dtype, types = array.type, pa.types
    absent = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if len(array) and (types.is_string(dtype) or types.is_large_string(dtype)):
        _, edges, data = array.buffers()
        width = np.int32 if types.is_string(dtype) else np.int64
        edges = np.frombuffer(edges, width, array.offset + len(array) + 1)[array.offset :]
        return TextKeys(np.frombuffer(data or b"", np.uint8), edges[:-1], edges[1:]).lacking(absent)
    if types.is_boolean(dtype) or str(dtype) in _PLAIN:
        filled = array if absent is None else array.fill_null(pa.scalar(0).cast(dtype))
        return keys_of(filled.to_numpy(zero_copy_only=False)).lacking(absent)
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return keys_of(array.to_numpy(zero_copy_only=False))
    encoded = array.dictionary_encode()
    return coded_keys(encoded.dictionary.to_pylist(), _arrow_codes(encoded))


def _blanked(lists: Array, absent: Array) -> Array:
    """A null list still has items in memory, which may be anything."""
    return np.where(absent[:, None], np.nan, lists)


def _arrow_values(array: Any) -> Array:
    import pyarrow as pa

    if pa.types.is_fixed_size_list(array.type):
        width = array.type.list_size
        items = array.values.slice(array.offset * width, len(array) * width)
        lists = _arrow_values(items).reshape(len(array), width)
        return _blanked(lists, _arrow_values(array.is_null()) > 0) if array.null_count else lists
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_boolean(array.type) or pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    return array.to_numpy(zero_copy_only=False)


def in_common_type(column: Any) -> Any:
    """Return an Arrow column in a type that Arrow itself can take rows of, join and factorise."""
    import pyarrow as pa
    import pyarrow.compute as pc

    dtype = column.type
    if isinstance(dtype, pa.BaseExtensionType):
        chunks = [chunk.storage for chunk in column.chunks]
        return in_common_type(pa.chunked_array(chunks, dtype.storage_type))
    if pa.types.is_run_end_encoded(dtype):
        return in_common_type(pc.run_end_decode(column))
    if pa.types.is_dictionary(dtype):
        has_nulls = any(chunk.dictionary.null_count for chunk in column.chunks)
        if str(dtype.value_type) in ("string", "large_string") and not has_nulls:
            return column
        values = pa.chunked_array([chunk.dictionary for chunk in column.chunks], dtype.value_type)
        values, start, chunks = in_common_type(values), 0, []
        for chunk in column.chunks:
            chunks += values.slice(start, len(chunk.dictionary)).take(chunk.indices).chunks
            start += len(chunk.dictionary)
        return pa.chunked_array(chunks, values.type)
    if pa.types.is_decimal(dtype) and dtype.bit_width < 128:
        return column.cast(pa.decimal128(dtype.precision, dtype.scale))
    wider = {"string_view": "large_string", "binary_view": "large_binary", "halffloat": "float32"}
    return column.cast(wider[str(dtype)]) if str(dtype) in wider else column


def arrow_series(column: Any) -> Series:
    """Wrap a chunked array."""
    if column.num_chunks == 1 and not column.null_count:
        array = column.chunk(0)
        items = array.values if hasattr(column.type, "list_size") else array
        if str(items.type) in _PLAIN and not items.null_count:
            return _NumpySeries(_arrow_values(array))
    is_uuid = getattr(column.type, "extension_name", None) == "arrow.uuid"
    return (_UuidSeries if is_uuid else _ArrowSeries)(in_common_type(column))


def polars_series(column: Any) -> Series:
    """Wrap a Polars series."""
    if hasattr(column.dtype, "ext_storage"):
        return polars_series(column.ext.storage())
    if str(column.dtype) == "Object":
        return _NumpySeries(np.fromiter(column, dtype=object, count=len(column)))
    if column.n_chunks() == 1 and not column.null_count():
        items = column.reshape((-1,)) if hasattr(column.dtype, "shape") and len(column) else column
        if str(items.dtype).lower() in _PLAIN and not items.null_count():
            return _NumpySeries(column.to_numpy())
    return _PolarsSeries(column)


def series_of(column: Any) -> Series:
    """Wrap a column of any library."""
    wrap = {"pandas": pandas_series, "polars": polars_series, "pyarrow": arrow_series}
    return wrap.get(library_of(column), _NumpySeries)(column)


def pandas_series(column: Any) -> Series:
    """Wrap a pandas series."""
    import pandas as pd

    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return _NumpySeries(column.to_numpy())
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        return arrow_series(column.array.__arrow_array__())
    return _PandasSeries(column)
