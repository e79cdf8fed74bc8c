"""What kind of value each column holds, and the checks of later rows against that."""

import datetime as dt
import decimal
import enum
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._data.values import is_missing
from eqk._errors import DataWarning, warn

Column = int | str  # a position in an array, or a name in a table

_MOST_DAYS = 3e6  # from 1970 to past the year 9999; seconds pass it within five weeks


class Holds(enum.StrEnum):
    """The kind of a column's values. Saved models keep these words."""

    TRUTH = "truth"
    EXACT = "exact"  # integers and decimals
    FLOAT32 = "float32"  # or narrower
    FLOAT64 = "float64"
    TIMES = "times"
    DURATIONS = "durations"  # a time of day is one
    LABELS = "labels"
    UNKNOWN = "unknown"  # nothing but missing values, or not recorded

    @property
    def quantity(self) -> str | None:
        """What arithmetic on it measures. Casts keep this."""
        if self in (Holds.LABELS, Holds.UNKNOWN):
            return None
        return self.value if self in (Holds.TIMES, Holds.DURATIONS) else "numbers"


_OF_NUMPY = {
    "b": Holds.TRUTH,
    "i": Holds.EXACT,
    "u": Holds.EXACT,
    "M": Holds.TIMES,
    "m": Holds.DURATIONS,
    "U": Holds.LABELS,
    "S": Holds.LABELS,
    "T": Holds.LABELS,
}
_OF_OBJECTS: tuple[tuple[Any, Holds], ...] = (
    (bool | np.bool_, Holds.TRUTH),
    (dt.date | np.datetime64, Holds.TIMES),
    (dt.timedelta | dt.time | np.timedelta64, Holds.DURATIONS),
    (numbers.Integral | decimal.Decimal, Holds.EXACT),
    (np.float32 | np.float16, Holds.FLOAT32),
    (numbers.Real, Holds.FLOAT64),
    (str | bytes, Holds.LABELS),
)


def kind_of_dtype(dtype: np.dtype[Any]) -> Holds:
    """Return what a NumPy type holds."""
    if dtype.kind == "f":
        return Holds.FLOAT32 if dtype.itemsize <= 4 else Holds.FLOAT64
    return _OF_NUMPY.get(dtype.kind, Holds.UNKNOWN)


def kind_of_object(value: Any) -> Holds:
    """Return the kind of one Python value."""
    return next((kind for types, kind in _OF_OBJECTS if isinstance(value, types)), Holds.UNKNOWN)


def first_present(values: Iterable[Any]) -> Any:
    """Return the first value that is not missing, or None. It speaks for a column of objects."""
    return next((v for v in values if isinstance(v, np.ndarray) or not is_missing(v)), None)


@dataclass(frozen=True)
class Kinds:
    """The kind of every column: one for most, so that a wide array costs nothing."""

    usual: Holds = Holds.UNKNOWN
    others: Mapping[Column, Holds] = field(default_factory=dict)

    def __getitem__(self, column: Column) -> Holds:
        return self.others.get(column, self.usual)

    @cached_property
    def has_times(self) -> bool:
        """Whether any column holds times or durations."""
        return not {self.usual, *self.others.values()}.isdisjoint((Holds.TIMES, Holds.DURATIONS))

    def of(self, columns: Sequence[Column]) -> "Kinds":
        """Return those of some columns alone."""
        if not self.others:
            return self
        return Kinds(self.usual, {c: self.others[c] for c in columns if c in self.others})

    def filled_from(self, other: "Kinds") -> "Kinds":
        """Return these kinds, with the other's where a column's is unknown."""
        if self == other:
            return self
        usual = other.usual if self.usual is Holds.UNKNOWN else self.usual
        named = dict.fromkeys([*self.others, *other.others])
        return Kinds(usual, {c: other[c] if self[c] is Holds.UNKNOWN else self[c] for c in named})


_UNIFORM = {kind: Kinds(kind) for kind in Holds}


def kinds_of_array(array: Array) -> Kinds:
    """Return the kinds of a 2-D array's columns."""
    if array.dtype.kind != "O":
        return _UNIFORM[kind_of_dtype(array.dtype)]
    firsts = map(first_present, np.asarray(array).T)
    return Kinds(others=dict(enumerate(map(kind_of_object, firsts))))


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
