"""Columns of later rows that hold another kind of value than they did."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from eqk._numerics.block import Array
from eqk._rows.kinds import Column, Kinds
from eqk._rows.zones import NAIVE

_MOST_DAYS = 3e6  # from 1970 to past the year 9999; seconds pass it within five weeks


def _times_in(zone: str) -> str:
    return "times without a zone" if zone == NAIVE else f"times in the zone {zone!r}"


def changes(
    known: Kinds,
    found: Kinds,
    columns: Sequence[Column],
    aliases: Mapping[Column, Column] | None = None,
) -> list[tuple[Column, str, str]]:
    """Return the columns that now measure another quantity, each with the old and the new one.

    Times in any zone are instants, and those without one are not.
    """
    if not (known.has_times or found.has_times):
        return []
    changed = []
    for column in columns:
        if aliases and column not in aliases:  # derived, and checked as it is computed
            continue
        own = aliases[column] if aliases else column
        old, new = known[column].quantity, found[own].quantity
        old_zone, new_zone = known.zones.get(column), found.zones.get(own)
        if old and new and old != new:
            changed.append((column, old, new))
        elif old_zone is not None and new_zone is not None and bool(old_zone) != bool(new_zone):
            changed.append((column, _times_in(old_zone), _times_in(new_zone)))
    return changed


def change_error(name: str, column: Column, old: str, new: str) -> TypeError:
    """Return the error for a column that cannot stand for what it held before."""
    advice = "Convert the column, so that both hold the same."
    if _times_in(NAIVE) in (old, new):
        advice = (
            "Give both a zone or neither, with dt.tz_localize in pandas or dt.replace_time_zone "
            "in Polars."
        )
    return TypeError(
        f"Column {column!r} of {name} holds {new}, but earlier rows are of another type: {old}. "
        f"{advice}"
    )


def refuse_other_lengths(name: str, known: Kinds, found: Kinds) -> None:
    """Raise if a column of lists has more items than it had, or fewer."""
    for column, length in known.lengths.items():
        if found.lengths.get(column, length) != length:
            raise ValueError(
                f"Column {column!r} of {name} starts with a list of {found.lengths[column]:,} "
                f"numbers, but earlier rows have {length:,}. Give lists of one length."
            )


def refuse_other_clocks(one: Kinds, other: Kinds, cyclic: Iterable[Column]) -> None:
    """Raise if the cycles of two parts of a model would follow different clocks."""
    for column in cyclic if one.zones != other.zones else ():
        if one.clock(column) != other.clock(column):
            raise ValueError(
                f"The cycles of column {column!r} follow the clock of {one.clock(column)} in one "
                f"part, and of {other.clock(column)} in another. Settle one basis, with "
                "basis.settle(X), and use it for every part."
            )


def require_days(name: str, column: Column, old: str, values: Array) -> None:
    """Refuse an array's numbers that stand for times, if they are too large to be counting days."""
    beyond = values[np.isfinite(values) & (np.abs(values.astype(np.float64)) > _MOST_DAYS)]
    if len(beyond):
        raise TypeError(
            f"Column {column!r} of {name} holds numbers such as {beyond[0]}, where the model had "
            f"{old}. eqk counts {old} in days, and these are too large for that: they may be "
            f"seconds or nanoseconds. Convert the column to {old}."
        )
