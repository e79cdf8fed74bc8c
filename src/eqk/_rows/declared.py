"""The order of categories that a column's type declares."""

from collections.abc import Hashable
from typing import Any

from eqk._labels.values import as_level, is_missing
from eqk._rows.convert import library_of


def declared_levels(column: Any, was_categorical: bool = False) -> list[Hashable] | None:
    """Return the categories of a pandas, Polars or Arrow column, used or not, as levels.

    An Arrow dictionary has an order if it says so, or if it was a pandas Categorical.
    """
    library = library_of(column)
    if library == "pyarrow":
        categories = _of_arrow(column, was_categorical)
    else:
        read = {"pandas": _of_pandas, "polars": _of_polars}
        categories = read[library](column) if library in read else []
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


def _of_arrow(column: Any, has_order: bool = False) -> list[Any]:
    if not hasattr(column.type, "ordered") or not (column.type.ordered or has_order):
        return []
    return [value for chunk in column.chunks for value in chunk.dictionary.to_pylist()]
