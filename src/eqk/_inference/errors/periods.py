"""From times to the numbers of their periods, and Bartlett's window over those."""

import datetime as dt
from typing import Any

import numpy as np

from eqk._labels import Codebook, Keys
from eqk._labels.values import EPOCH, as_level, level_array
from eqk._numerics.block import Array
from eqk._support.printing import counted

_SECOND = 10**6  # microseconds
_HOUR = 3600 * _SECOND
_DAY = 24 * _HOUR
# Units, and how far a gap may be from a whole number of them: clocks change, and months differ.
_UNITS = (
    ("day", _DAY, _HOUR),
    ("month", 2_629_746 * _SECOND, 5 * _DAY),
    ("hour", _HOUR, 0),
    ("minute", 60 * _SECOND, 0),
    ("second", _SECOND, 0),
    ("microsecond", 1, 0),
)
_NAMES = {"7 days": "1 week", "3 months": "1 quarter", "12 months": "1 year"}
_LEAST_ADJACENT = 0.25  # of the gaps between dates, that must be of one period
# Digits that follow a year, and the most that they reach: quarters, months or weeks, and days.
_DATE_CODES = ((10, 4), (100, 53), (10_000, 1231))
_MOST_SPAN = 1 << 61
_WAY_OUT = "give the periods' numbers, 0, 1, 2, …, as time."


def numbered(times: Keys) -> tuple[Array, str]:
    """Return the period of each of some distinct times, from 0, and the length of one in words."""
    values = Codebook.of_distinct(times).array()
    if values.dtype.kind == "O":
        values = level_array([_as_date(own) for own in values])
    if values.dtype.kind not in "iuM":
        odd = next((own for own in times.tolist() if type(own) is not int), times.level(0))
        raise ValueError(
            f"time must hold whole numbers, dates or times, but has {odd!r}. Convert it, or "
            f"{_WAY_OUT}"
        )
    order, periods = np.argsort(values), np.zeros(len(values), dtype=np.int64)
    number = _of_dates if values.dtype.kind == "M" else _of_integers
    periods[order], length = number(values[order])
    return periods, length


def _as_date(value: Any) -> Any:
    """Return a time of day, a duration or a period of pandas as a moment."""
    if isinstance(value, dt.time):
        return as_level(dt.datetime.combine(EPOCH, value))
    if isinstance(value, dt.timedelta):
        return as_level(EPOCH + value)
    return as_level(getattr(value, "start_time", value))


def _of_integers(values: Array) -> tuple[Array, str]:
    first, last = int(values[0]), int(values[-1])
    if last - first > _MOST_SPAN:
        raise ValueError(f"time runs from {first} to {last}, which is too far: {_WAY_OUT}")
    for base, most in _DATE_CODES:
        rest = values % base
        if 1500 <= first // base < last // base <= 2500 and 1 <= rest.min() <= rest.max() <= most:
            raise ValueError(
                f"time looks like dates that are written as numbers, from {first} to {last}, so "
                f"each new year would count as a gap. Convert it to dates, or {_WAY_OUT}"
            )
    periods = (values - values[0]).astype(np.int64)
    if (step := int(np.gcd.reduce(periods))) > 1:
        raise ValueError(
            f"time moves only in multiples of {step:,}, so a lag could be 1 or {step:,}. Divide "
            f"it, or {_WAY_OUT}"
        )
    return periods, "1"


def _of_dates(values: Array) -> tuple[Array, str]:
    """A period is the shortest gap, if that is common and all the others are multiples of it."""
    gaps = np.diff(values).astype("m8[us]").view(np.int64)
    for name, unit, slack in _UNITS:
        counts = (gaps + unit // 2) // unit
        if not (step := int(counts.min())) or np.abs(gaps - counts * unit).max() > slack:
            continue
        if (counts % step).any() or np.mean(counts == step) < _LEAST_ADJACENT:
            continue
        periods, length = np.append(0, np.cumsum(counts // step)), counted(step, name)
        if length == "1 day" and periods[-1] >= 7 and len(open_days := np.unique(periods % 7)) == 5:
            return 5 * (periods // 7) + np.searchsorted(open_days, periods % 7), "1 weekday"
        return periods, _NAMES.get(length, length)
    at = int(gaps.argmin())
    raise ValueError(
        f"time has no regular period: its nearest values are {values[at]} and {values[at + 1]}, "
        f"and the others do not keep that step. Round it to days, say, or {_WAY_OUT}"
    )


def windowed(periods: Array, scores: Array, lags: int) -> Array:
    """Return rows whose Σ v·vᵀ is Σ (1 − |t − t′|/(lags + 1))₊·u·u′ᵀ over all pairs of periods.

    They are the sums of the scores u in a window of lags + 1 periods, wherever it may lie.
    """
    order, width = np.argsort(periods), lags + 1
    periods, running = periods[order], np.zeros((len(scores) + 1, *scores.shape[1:]))
    np.cumsum(scores[order], axis=0, out=running[1:])
    ends = np.union1d(periods, periods + width)  # at which a score enters the window, or leaves
    sums = running[np.searchsorted(periods, ends[:-1], side="right")]
    sums -= running[np.searchsorted(periods, ends[:-1] - width, side="right")]
    sums *= np.sqrt(np.diff(ends) / width)[:, None, None]
    return sums
