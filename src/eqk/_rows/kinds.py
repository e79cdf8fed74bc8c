"""What kind of value each column holds."""

import datetime as dt
import decimal
import enum
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqk._labels.values import is_missing
from eqk._numerics.block import Array
from eqk._rows.zones import MIXED, NAIVE, zone_name
from eqk._support.cached import cached_property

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
    if type(value).__name__ in ("Period", "Interval"):  # of pandas
        return Holds.LABELS
    return next((kind for types, kind in _OF_OBJECTS if isinstance(value, types)), Holds.UNKNOWN)


def first_present(values: Iterable[Any]) -> Any:
    """Return the first value that is not missing, or None. It speaks for a column of objects."""
    return next((v for v in values if isinstance(v, np.ndarray) or not is_missing(v)), None)


def zone_of_objects(times: Iterable[Any]) -> str:
    """Return the zone of some dates or times, the first of which says whether they have one."""
    zones = (zone_name(getattr(time, "tzinfo", None)) for time in times if not is_missing(time))
    first = next(zones, NAIVE)
    return MIXED if first and any(zone != first for zone in zones) else first


@dataclass(frozen=True)
class Kinds:
    """The kind of every column: one for most, so that a wide array costs nothing."""

    usual: Holds = Holds.UNKNOWN
    others: Mapping[Column, Holds] = field(default_factory=dict)
    # Of the columns of times. One that is absent, as from an old file, may have had any or none.
    zones: Mapping[Column, str] = field(default_factory=dict)
    lengths: Mapping[str, int] = field(default_factory=dict)  # of the stored columns of lists
    declared: frozenset[Column] = frozenset()  # those whose type says that they are categories

    def __getitem__(self, column: Column) -> Holds:
        return self.others.get(column, self.usual)

    @cached_property
    def has_times(self) -> bool:
        """Whether any column holds times or durations."""
        return not {self.usual, *self.others.values()}.isdisjoint((Holds.TIMES, Holds.DURATIONS))

    def clock(self, column: Column) -> str:
        """Return the zone whose clock a column's cycles follow."""
        return self.zones.get(column) or "UTC"

    def of(self, columns: Sequence[Column]) -> "Kinds":
        """Return those of some columns alone."""
        if not self.others:
            return self
        lists = {str(c).rpartition("[")[0] for c in columns} if self.lengths else ()
        return Kinds(
            self.usual,
            {c: self.others[c] for c in columns if c in self.others},
            {c: self.zones[c] for c in columns if c in self.zones},
            {name: length for name, length in self.lengths.items() if name in lists},
            self.declared.intersection(columns),
        )

    def filled_from(self, other: "Kinds") -> "Kinds":
        """Return these kinds, with the other's where a column's is unknown."""
        if self == other:
            return self
        named = dict.fromkeys([*self.others, *other.others])
        return Kinds(
            other.usual if self.usual is Holds.UNKNOWN else self.usual,
            {c: other[c] if self[c] is Holds.UNKNOWN else self[c] for c in named},
            {**other.zones, **self.zones},
            {**other.lengths, **self.lengths},
            self.declared | other.declared,
        )


_UNIFORM = {kind: Kinds(kind) for kind in Holds}


def kinds_of_array(array: Array) -> Kinds:
    """Return the kinds of a 2-D array's columns."""
    if array.dtype.kind == "M":
        return Kinds(Holds.TIMES, zones=dict.fromkeys(range(array.shape[1]), NAIVE))
    if array.dtype.kind != "O":
        return _UNIFORM[kind_of_dtype(array.dtype)]
    firsts = list(map(first_present, np.asarray(array).T))
    kinds: dict[Column, Holds] = dict(enumerate(map(kind_of_object, firsts)))
    timed = [j for j in range(len(firsts)) if kinds[j] is Holds.TIMES]
    return Kinds(others=kinds, zones={j: zone_of_objects(np.asarray(array)[:, j]) for j in timed})
