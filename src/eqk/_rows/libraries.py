"""Which library a value is of, and what each has its own words for. None is imported to ask."""

from typing import Any

from eqk._rows.frame import Index


def library_of(value: Any) -> str:
    """Return the package that defines a value's type, or "" if eqk does not know it."""
    for base in type(value).__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("numpy", "scipy", "pandas", "polars", "pyarrow", "dask", "narwhals"):
            return package
    return ""


def rows_of(values: Any, rows: Index) -> Any:
    """Return some rows of any library's column or table, by position."""
    if not isinstance(rows, slice) and library_of(values) == "pyarrow":
        return values.take(rows)
    return getattr(values, "iloc", values)[rows]


def unwrapped(column: Any) -> Any:
    """Return the Arrow column behind a pandas series of an Arrow type, and any other as it is."""
    is_wrapped = hasattr(getattr(column, "dtype", None), "pyarrow_dtype")
    return column.array.__arrow_array__() if is_wrapped else column
