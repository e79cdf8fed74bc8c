"""The one map from the types of pandas, Polars and Arrow to what eqk reads."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from eqk._labels.values import as_level, is_missing
from eqk._rows.frame import Column, Schema
from eqk._rows.from_pandas import CATEGORICAL
from eqk._rows.kinds import (
    Holds,
    Kinds,
    first_present,
    kind_of_dtype,
    kind_of_object,
    zone_of_objects,
)
from eqk._rows.libraries import library_of, unwrapped
from eqk._rows.zones import NAIVE, zone_name


class ColumnType(NamedTuple):
    """How a stored column is read."""

    holds: Holds = Holds.UNKNOWN
    categorical: bool = False  # whether it is read as labels when no basis says otherwise
    width: int | None = None  # of a list, which is that many columns; 0 if no row shows it
    refused: str | None = None  # the type's name, if it cannot be read
    is_fixed: bool = False  # whether its type gives every list that width
    zone: str = NAIVE  # of times
    declared: bool = False  # whether the type itself says that the values are categories


_TEXT = ColumnType(Holds.LABELS, categorical=True)

# By the start of the type's name, in lower case: Arrow and Polars mostly use the same words.
_BY_NAME = (
    (("bool",), ColumnType(Holds.TRUTH)),
    (("int8", "int16", "int32", "int64", "int128", "uint", "decimal"), ColumnType(Holds.EXACT)),
    (("double", "float64"), ColumnType(Holds.FLOAT64)),
    (("float", "halffloat"), ColumnType(Holds.FLOAT32)),
    (("date", "timestamp"), ColumnType(Holds.TIMES)),
    (("duration", "time"), ColumnType(Holds.DURATIONS)),
    (("string", "large_string", "binary", "large_binary", "fixed_size_binary"), _TEXT),
    (("categorical", "enum"), _TEXT._replace(declared=True)),
    (("null",), ColumnType()),
)


def _by_name(dtype: Any) -> ColumnType:
    name = str(dtype).lower()
    for starts, found in _BY_NAME:
        if name.startswith(starts):
            return found
    return ColumnType(refused=str(dtype))


def _holding(holds: Holds) -> ColumnType:
    return ColumnType(holds, categorical=holds is Holds.LABELS)


def _categories_of(values: ColumnType) -> ColumnType:
    return values._replace(categorical=True, declared=True)


def _list_of(item: ColumnType, width: int, dtype: Any, is_fixed: bool = False) -> ColumnType:
    is_numeric = item.holds.quantity == "numbers" and not item.categorical
    if not is_numeric or item.width is not None:
        return ColumnType(refused=str(dtype))
    return ColumnType(item.holds, False, width, None if width else str(dtype), is_fixed)


def _first_length(lists: Iterable[Any]) -> int:
    return next((len(items) for items in lists if items is not None), 0)


def _of_objects(values: Any) -> ColumnType:
    first = first_present(values)
    if isinstance(first, list | dict | set | np.ndarray):
        name = f"object ({type(first).__name__})"
        if isinstance(first, dict | set) or not getattr(first, "ndim", 1):
            return ColumnType(refused=name)
        holds = kind_of_object(next((item for item in first if item is not None), 0.0))
        if holds is Holds.EXACT and isinstance(first, list):  # which mix integers with floats
            holds = Holds.FLOAT64
        return _list_of(ColumnType(holds), len(first), name)
    holds = kind_of_object(first)
    if holds is Holds.TIMES:
        if len({getattr(v, "tzinfo", None) is None for v in values if not is_missing(v)}) > 1:
            return ColumnType(refused="object (times with a zone and without)")
        return ColumnType(holds, zone=zone_of_objects(values))
    return _holding(holds)


def numpy_type(dtype: np.dtype[Any], table: Any, name: str) -> ColumnType:
    """Return how an array is read. One of two dimensions is a list in each row."""
    found = _holding(kind_of_dtype(dtype))
    if table[name].ndim == 2:
        return _list_of(found, table[name].shape[1], dtype, is_fixed=True)
    return _of_objects(table[name]) if dtype.kind == "O" else found


def arrow_type(dtype: Any, table: Any = None, name: str = "") -> ColumnType:
    """Return how an Arrow column is read. Only a table shows how long its lists are."""
    import pyarrow as pa

    if isinstance(dtype, pa.BaseExtensionType):
        return arrow_type(dtype.storage_type)
    if pa.types.is_dictionary(dtype) or pa.types.is_run_end_encoded(dtype):
        values = arrow_type(dtype.value_type)
        if values.width is not None or values.refused:
            return ColumnType(refused=str(dtype))
        return _categories_of(values) if pa.types.is_dictionary(dtype) else values
    if pa.types.is_timestamp(dtype):
        return ColumnType(Holds.TIMES, zone=zone_name(dtype.tz))
    if pa.types.is_fixed_size_list(dtype):
        return _list_of(arrow_type(dtype.value_type), dtype.list_size, dtype, is_fixed=True)
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        lists = () if table is None else (items.values for items in table[name])
        return _list_of(arrow_type(dtype.value_type), _first_length(lists), dtype)
    return _by_name(dtype)


def polars_type(dtype: Any, table: Any, name: str) -> ColumnType:
    """Return how a Polars column is read."""
    import polars as pl

    if isinstance(dtype, pl.Array):
        return _list_of(_by_name(dtype.inner), dtype.size, dtype, is_fixed=True)
    if isinstance(dtype, pl.List):
        return _list_of(_by_name(dtype.inner), _first_length(table[name].drop_nulls()[:1]), dtype)
    if isinstance(dtype, pl.Datetime):
        return ColumnType(Holds.TIMES, zone=zone_name(dtype.time_zone))
    if isinstance(dtype, pl.Object):
        return _of_objects(table[name])
    if hasattr(dtype, "ext_storage"):
        return polars_type(dtype.ext_storage(), table, name)
    return _by_name(dtype)


def pandas_type(dtype: Any, table: Any, name: str) -> ColumnType:
    """Return how a pandas column is read."""
    import pandas as pd

    if isinstance(dtype, np.dtype):
        if dtype.kind == "O":
            return _of_objects(table[name].to_numpy())
        return _holding(kind_of_dtype(dtype))
    if isinstance(dtype, pd.ArrowDtype):
        return arrow_type(dtype.pyarrow_dtype, {name: unwrapped(table[name])}, name)
    if isinstance(dtype, pd.CategoricalDtype):
        levels = pandas_type(dtype.categories.dtype, {name: dtype.categories}, name)
        return _categories_of(ColumnType(levels.holds, zone=levels.zone))
    if isinstance(dtype, pd.StringDtype | pd.IntervalDtype | pd.PeriodDtype):
        return _TEXT
    if isinstance(dtype, pd.DatetimeTZDtype):
        return ColumnType(Holds.TIMES, zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.SparseDtype):
        return pandas_type(dtype.subtype, table, name)
    if hasattr(dtype, "numpy_dtype"):  # the nullable numbers and truth values
        return ColumnType(kind_of_dtype(dtype.numpy_dtype))
    return _of_objects(table[name])


# By library. Each takes a column's type, and the table and name by which to look at its values.
TYPE_READERS: dict[str, Callable[[Any, Any, str], ColumnType]] = {
    "numpy": numpy_type,
    "pandas": pandas_type,
    "polars": polars_type,
    "pyarrow": arrow_type,
}


def noted_type(stored: ColumnType, note: str) -> ColumnType:
    """Return how a column is read that had a type of pandas' own, before it was stored."""
    if note != CATEGORICAL:
        return _TEXT
    return stored if stored.refused or stored.width else _categories_of(stored)


def table_schema(types: Mapping[str, ColumnType]) -> Schema:
    """Return the columns that eqk sees in a table whose stored columns have these types."""
    kinds: dict[Column, Holds] = {}
    items: dict[Column, tuple[str, int]] = {}
    for name, found in types.items():
        if not found.width:
            kinds[name] = found.holds
            continue
        for place in range(found.width):
            item = f"{name}[{place}]"
            if item in types:
                raise ValueError(
                    f"Column {item!r} has the name of an item of the list column {name!r}. "
                    "Rename one of them."
                )
            kinds[item], items[item] = found.holds, (name, place)
    text = frozenset(name for name, found in types.items() if found.categorical)
    refused = frozenset(name for name, found in types.items() if found.refused)
    every = Kinds(
        others=kinds,
        zones={name: found.zone for name, found in types.items() if found.holds is Holds.TIMES},
        lengths={name: found.width for name, found in types.items() if found.width},
        declared=frozenset(name for name, found in types.items() if found.declared),
    )
    return Schema(tuple(kinds), text, kinds=every, refused=refused, items=items)


def declared_levels(column: Any, was_categorical: bool) -> list[Hashable] | None:
    """Return the categories of a pandas, Polars or Arrow column, used or not, as levels.

    An Arrow dictionary has an order if it says so, or if it was a pandas Categorical.
    """
    column = unwrapped(column)
    library, categories = library_of(column), []
    is_dictionary = library == "pyarrow" and hasattr(column.type, "ordered")
    if library == "pandas" and column.dtype == "category":
        categories = column.cat.categories.tolist()
    elif library == "polars" and type(column.dtype).__name__ == "Enum":
        categories = column.dtype.categories.to_list()
    elif is_dictionary and (column.type.ordered or was_categorical):
        categories = [value for chunk in column.chunks for value in chunk.dictionary.to_pylist()]
    levels = (as_level(category) for category in categories if not is_missing(category))
    return list(dict.fromkeys(levels)) or None
