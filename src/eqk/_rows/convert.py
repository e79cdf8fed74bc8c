"""From a user's in-memory object to a `Frame`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqk._numerics.csr import require_sound
from eqk._rows.frame import ArrayFrame, Column, Frame, SparseFrame
from eqk._rows.libraries import library_of
from eqk._rows.records import as_array, records_frame
from eqk._rows.table import TableFrame, as_table

_LISTS = (list, np.ndarray)


def is_table_row(value: Any, columns: Sequence[Column] = ()) -> bool:
    """Return whether this is a pandas Series whose index names columns, as `table.iloc[0]` is."""
    if not hasattr(value, "iloc") or library_of(value) != "pandas" or value.ndim != 1:
        return False
    if value.index.inferred_type == "string":
        return len(columns) != 1 or columns[0] in value.index  # or else it is that one column
    return len(columns) > 1 and set(columns) <= set(map(str, value.index))


def is_records(value: Any) -> bool:
    """Return whether this is a dict, or a list of dicts."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, Mapping)


def table_if_empty(value: Any, columns: Sequence[Column]) -> Any:
    """Return an empty list as a table with a model's columns, if they have names."""
    if type(value) not in (list, tuple) or value or isinstance(columns, range):
        return value
    return dict.fromkeys(columns, np.empty(0, dtype=object))


def as_frame(value: Any, name: str) -> Frame:
    """Wrap an array, a sparse matrix or a table. A 1-D array becomes one column."""
    if type(value) is not np.ndarray:
        if hasattr(value, "tocsr"):
            if value.dtype.kind == "c":
                raise TypeError(f"{name} holds complex numbers, but must be real.")
            require_sound(value, name)
            return SparseFrame((value if value.ndim == 2 else value.reshape(-1, 1)).tocsr())
        if is_records(value):
            return records_frame(value, name)
        is_of_library = library_of(value) not in ("", "numpy")
        if is_of_library and (table := as_table(value, name)) is not None:
            return TableFrame(table, range(table.n))
        value = as_array(value, name)
    if value.dtype.kind == "O" and value.ndim == 1 and isinstance(next(iter(value), 0), _LISTS):
        value = as_array(value.tolist(), name)
    if value.dtype.names:
        raise TypeError(f"{name} is a structured array. Pass a table made from it.")
    if value.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions, but has shape {value.shape}.")
    return ArrayFrame(value if value.ndim == 2 else value.reshape(-1, 1))


def is_labels(side: str) -> bool:
    """Return whether a side holds labels, as "groups", "groups[1]" and "time" do."""
    return side.startswith("groups") or side == "time"


def as_side(value: Any, name: str) -> Frame:
    """Wrap what goes beside the rows: one value for each, or for V and y one row."""
    if is_labels(name) and isinstance(value, list) and value and isinstance(value[0], tuple):
        value = np.fromiter(value, dtype=object, count=len(value))
    frame = as_frame(value, name)
    width = len(frame.schema.columns)
    if name == "y" and not width:
        raise ValueError("y has no columns.")
    if width != 1 and name not in ("V", "y"):
        raise ValueError(f"{name} must be one column, but has shape ({frame.n:,}, {width:,}).")
    return frame
