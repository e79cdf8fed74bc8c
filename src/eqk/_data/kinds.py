"""What kind of value each column holds."""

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

Column = int | str  # a position in an array, or a name in a table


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
