"""Reading a column's values as numbers, or as labels."""

import datetime as dt
import decimal
import numbers
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eqk._numerics.block import Array

EPOCH = dt.datetime(1970, 1, 1)
_DAY = dt.timedelta(days=1)
_COARSE_UNITS = ("Y", "M", "W", "D", "h", "m", "generic")  # of NumPy's times; read as seconds
_INVISIBLE = dict.fromkeys(range(ord(" ")), " ") | dict.fromkeys(map(ord, "\ufeff\u200b\u00ad"), "")


class NotANumber(Exception):
    """A value that arithmetic cannot use. `Chunk` words the error, as it knows the row numbers."""

    def __init__(self, value: Any, row: int, column: Any = None) -> None:
        self.value, self.row, self.column = value, row, column


class Ragged(NotANumber):
    """A list that has another length than its column's first."""

    def __init__(self, length: int, expected: int, row: int) -> None:
        super().__init__(length, row)
        self.expected = expected


def is_missing(value: Any) -> bool:
    """Return whether a Python object is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA refuses to be a truth value
        return True


def is_native(values: Array) -> bool:
    """Return whether the kernels read this array as it is."""
    is_masked = type(values) is not np.ndarray and np.ma.isMaskedArray(values)
    return values.dtype.kind in "biuf" and values.itemsize <= 8 and not is_masked


def as_numbers(values: Array) -> Array:
    """Return what the kernels can read: missing values as NaN, and times in days."""
    if is_native(values):
        return values
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, as_numbers(np.ma.getdata(values)))
    if values.dtype.kind in "mM":
        return _days(values)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(np.float64)
    out = np.empty(values.shape)
    for place in np.ndindex(values.shape):
        number = _as_number(values[place])
        if number is None:
            place = _likeliest_culprit(values, place)
            raise NotANumber(values[place], *place)
        out[place] = number
    return out


def _likeliest_culprit(values: Array, first: tuple[int, ...]) -> tuple[int, ...]:
    """One word or complex number makes NumPy or a file's reader convert them all; find that one."""
    if not isinstance(values[first], str | bytes | complex | np.complexfloating):
        return first
    for place in np.ndindex(values.shape):
        try:
            if _as_number(values[place]) is None and complex(values[place]).imag:
                return place
        except (ValueError, TypeError):
            return place
    return first


def _days(times: Array) -> Array:
    """Whole days and the rest are taken apart, so that the unit does not change the rounding."""
    unit, count = np.datetime_data(times.dtype)
    if unit in _COARSE_UNITS or count != 1:
        unit = "s" if unit in _COARSE_UNITS else unit
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    per_day = np.timedelta64(1, "D") // np.timedelta64(1, unit)  # type: ignore[call-overload]
    days, rest = np.divmod(times.astype(np.int64), per_day)
    return np.where(np.isnat(times), np.nan, days + rest / per_day)


def _as_number(value: Any) -> float | None:
    if is_missing(value):
        return np.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_days(np.array([value]))[0])
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        return float(value)
    if isinstance(value, dt.time):
        value = dt.datetime.combine(EPOCH, value)
    if isinstance(value, dt.date):
        value = as_level(value) - EPOCH
    return value.days + (value % _DAY) / _DAY if isinstance(value, dt.timedelta) else None


def as_level(value: Any) -> Any:
    """Return a label as a plain Python value, the same whichever library held it."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dt.datetime):
        value = value.astimezone(dt.UTC) if value.tzinfo else value
        return dt.datetime.combine(value.date(), value.time())
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    return value


def sort_levels(levels: Iterable[Any]) -> list[Any]:
    """Sort labels; where they do not compare, by their types and then as text."""
    levels = list(levels)
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=lambda level: (type(level).__name__, str(level)))


def dates_if_whole(times: Array) -> Array:
    """Return times as dates if all are at midnight, and otherwise as they are."""
    days = times.astype("datetime64[D]")
    return days if (days == times).all() else times


def level_array(levels: Sequence[Any]) -> Array:
    """Return labels as a 1-D array of their natural dtype."""
    types = set(map(type, levels))
    if types == {dt.datetime}:
        return dates_if_whole(np.array(levels, dtype="datetime64[us]"))
    if types == {int} and min(levels) >= 0 and 2**63 <= max(levels) < 2**64:
        return np.array(levels, dtype=np.uint64)
    if types <= {int, float, bool} or types == {str}:
        array = np.array(levels)
        if array.tolist() == list(levels):  # NumPy rounds integers that share no type
            return array
    return np.fromiter(levels, dtype=object, count=len(levels))


def spelling(text: str, has_case: bool = False) -> str:
    """Return what is left of some text without its spacing, its form and perhaps its case."""
    text = unicodedata.normalize("NFD", text.translate(_INVISIBLE))
    return " ".join((text if has_case else text.casefold()).split())
