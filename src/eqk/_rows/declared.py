"""The order of categories that a column's type declares."""

from collections.abc import Hashable
from typing import Any

from eqk._labels.values import as_level, is_missing
from eqk._rows.libraries import library_of, unwrapped


def declared_levels(column: Any, was_categorical: bool = False) -> list[Hashable] | None:
    """Return the categories of a pandas, Polars or Arrow column, used or not, as levels.

    An Arrow dictionary has an order if it says so, or if it was a pandas Categorical.
    """
    categories = _categories(unwrapped(column), was_categorical)
    levels = (as_level(category) for category in categories if not is_missing(category))
    return list(dict.fromkeys(levels)) or None


def _categories(column: Any, was_categorical: bool) -> list[Any]:
    library = library_of(column)
    if library == "pandas" and column.dtype == "category":
        return column.cat.categories.tolist()
    if library == "polars" and type(column.dtype).__name__ == "Enum":
        return column.dtype.categories.to_list()
    is_dictionary = library == "pyarrow" and hasattr(column.type, "ordered")
    if is_dictionary and (column.type.ordered or was_categorical):
        return [value for chunk in column.chunks for value in chunk.dictionary.to_pylist()]
    return []
