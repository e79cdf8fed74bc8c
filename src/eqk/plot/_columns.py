"""One column of rows in memory: its values, their bins and their names."""

import datetime as dt
from typing import Any

import narwhals as nw
import numpy as np

from eqk._labels.values import NotANumber, as_numbers
from eqk._numerics.block import Array
from eqk._rows import Chunk, Column
from eqk._rows.convert import as_frame, is_records
from eqk._rows.derived import hint, recipe
from eqk._rows.expression import CROSS
from eqk._rows.kinds import first_present
from eqk._rows.records import records_columns
from eqk._support.errors import listing
from eqk.plot._axes import plain

BINS = 400


def column_of(rows: Any, column: Column, name: str) -> Array:
    """Return one column of an array or a table; a 1-D array is that column."""
    table = nw.from_native(rows, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame) or is_records(rows):
        frame = as_frame(rows, name)
        if column in frame.schema.items:
            return frame.numbers([column])[0][:, 0]
        if found := recipe(column, frame.schema.names):
            chunk = Chunk(frame, {}, 0, range(frame.n), name)
            if found.function != CROSS:
                return chunk.matrix([column])[:, 0]
            return np.fromiter(chunk.keys(column).tolist(), dtype=object)
        stored = records_columns(rows, name) if is_records(rows) else table.to_dict()
        names = list(map(str, stored))
        if isinstance(column, str) and column not in names:
            advice = hint(column, names)
            raise ValueError(f"{name} has no column {column!r}.{advice} It has {listing(names)}.")
        values = list(stored.values())[names.index(column) if isinstance(column, str) else column]
        return values.to_numpy() if isinstance(values, nw.Series) else np.asarray(values)
    array = np.asarray(rows)
    if array.ndim == 1:
        return array
    if array.ndim != 2 or isinstance(column, str):
        raise TypeError(f"To be drawn, {name} must be in memory and have a column {column!r}.")
    return array[:, column]


def holds_dates(values: Array) -> bool:
    """Return whether the values are dates, as NumPy's or as Python's."""
    if values.dtype.kind != "O":
        return values.dtype.kind == "M"
    return isinstance(first_present(values), dt.date | np.datetime64)


def positions(values: Array) -> Array:
    """Return floats. Dates become days since 1970, as they do in both eqk and matplotlib."""
    try:
        return as_numbers(values).astype(np.float64, copy=False)
    except NotANumber as error:
        raise TypeError("The column to draw along must hold numbers or dates.") from error


def extent(x: Array) -> tuple[float, float]:
    """Return the least and the greatest finite value."""
    x = x[np.isfinite(x)]
    if not len(x):
        raise ValueError("The column to draw along has no values.")
    return x.min(), x.max()


def binned(x: Array) -> tuple[Array, Array, Array]:
    """Return the rows that have a value, the bin of each, and each bin's mean, ascending."""
    edges = np.linspace(*extent(x), BINS + 1)
    rows = np.flatnonzero(np.isfinite(x))
    distinct, bins = np.unique(x[rows], return_inverse=True)
    if len(distinct) > BINS:
        bins = np.unique(np.digitize(distinct, edges[1:-1]), return_inverse=True)[1][bins]
    return rows, bins, np.bincount(bins, x[rows]) / np.bincount(bins)


def names_of(keys: Any, labels: Any) -> list[str]:
    """Return the label of each key, or without labels the key itself, ready to draw."""
    if labels is not None and not isinstance(labels, dict):
        labels = np.asarray(labels)  # by position, whatever a pandas Series' index
    return [plain(str(key if labels is None else labels[key])) for key in keys]
