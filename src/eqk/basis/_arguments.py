"""Checks of the arguments that terms share."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqk._numerics.block import Array
from eqk._rows import Column
from eqk._support.errors import positive


def as_column(column: Any) -> Column:
    """Check a reference to one column."""
    if isinstance(column, bool) or not isinstance(column, str | numbers.Integral):
        raise TypeError(f"A column is a name or a position, not {column!r}.")
    return str(column) if isinstance(column, str) else int(column)


def as_columns(columns: Any) -> Sequence[Column]:
    """Check a reference to one column or several; None, which stands for all, gives none yet."""
    if columns is None:
        return ()
    chosen = tuple(map(as_column, [columns] if np.ndim(columns) == 0 else columns))
    if not chosen:
        raise ValueError("columns is empty.")
    return chosen


def as_widths(name: str, value: Any) -> float | tuple[float, ...]:
    """Check one positive number, or one for each column."""
    if np.ndim(value) == 0:
        return positive(name, value)
    return tuple(positive(name, item) for item in value)


def require_one_a_column(name: str, widths: object, columns: Sequence[Column]) -> None:
    """Refuse several widths that do not pair off with the columns."""
    if isinstance(widths, tuple) and len(widths) != len(columns):
        raise ValueError(
            f"{name} has length {len(widths):,}, but the term reads {len(columns):,} columns. "
            "Give one number, or one for each column."
        )


def frozen_array(name: str, values: Any) -> Array:
    """Return a read-only float64 copy of a term's parameter."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers.") from error
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, and not empty.")
    array.flags.writeable = False
    return array
