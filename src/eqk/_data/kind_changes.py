"""Columns of later rows that hold another kind of value than they did."""

from collections.abc import Mapping, Sequence

import numpy as np

from eqk._block import Array
from eqk._data.kinds import Column, Kinds
from eqk._errors import DataWarning, warn

_MOST_DAYS = 3e6  # from 1970 to past the year 9999; seconds pass it within five weeks


def changes(
    known: Kinds,
    found: Kinds,
    columns: Sequence[Column],
    aliases: Mapping[Column, Column] | None = None,
) -> list[tuple[Column, str, str]]:
    """Return the columns that now measure another quantity, each with the old and the new one."""
    if not (known.has_times or found.has_times):
        return []
    changed = []
    for column in columns:
        if aliases and column not in aliases:  # derived, and checked as it is computed
            continue
        old, new = known[column].quantity, found[aliases[column] if aliases else column].quantity
        if old and new and old != new:
            changed.append((column, old, new))
    return changed


def doubt_change(name: str, column: Column, old: str, new: str) -> None:
    """Warn that times and numbers are being taken for each other, as days."""
    if "numbers" not in (old, new):
        raise change_error(name, column, old, new)
    unit = "days since 1970" if "times" in (old, new) else "days"
    warn(
        f"Column {column!r} of {name} holds {new}, where the model had {old}. The numbers are "
        f"taken as {unit}. Convert the column, so that both hold the same.",
        DataWarning,
    )


def change_error(name: str, column: Column, old: str, new: str) -> TypeError:
    """Return the error for a column that cannot stand for what it held before."""
    return TypeError(
        f"Column {column!r} of {name} holds {new}, but earlier rows are of another type: {old}. "
        "Convert the column, so that both hold the same."
    )


def require_days(name: str, column: Column, old: str, values: Array) -> None:
    """Refuse numbers that stand for times, if they are too large to be counting days."""
    beyond = values[np.isfinite(values) & (np.abs(values.astype(np.float64)) > _MOST_DAYS)]
    if len(beyond):
        raise TypeError(
            f"Column {column!r} of {name} holds numbers such as {beyond[0]}, where the model had "
            f"{old}. eqk counts {old} in days, and these are too large for that: they may be "
            f"seconds or nanoseconds. Convert the column to {old}."
        )
