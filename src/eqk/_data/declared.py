"""The order of categories that a column's type declares."""

from collections.abc import Hashable
from typing import Any

from eqk._data.convert import library_of
from eqk._data.values import as_level, is_missing


def declared_levels(column: Any) -> list[Hashable] | None:
    """Return the categories of a pandas, Polars or Arrow column, used or not, as levels."""
    read = {"pandas": _of_pandas, "polars": _of_polars, "pyarrow": _of_arrow}
    categories = read[library_of(column)](column) if library_of(column) in read else []
    levels = (as_level(category) for category in categories if not is_missing(category))
    return list(dict.fromkeys(levels)) or None


def _of_pandas(column: Any) -> list[Any]:
    import pandas as pd

    if isinstance(column.dtype, pd.ArrowDtype):
        return _of_arrow(column.array.__arrow_array__())
    return column.cat.categories.tolist() if isinstance(column.dtype, pd.CategoricalDtype) else []


def _of_polars(column: Any) -> list[Any]:
    import polars as pl

    return column.dtype.categories.to_list() if isinstance(column.dtype, pl.Enum) else []


def _of_arrow(column: Any) -> list[Any]:
    if not getattr(column.type, "ordered", False):
        return []
    return [value for chunk in column.chunks for value in chunk.dictionary.to_pylist()]
