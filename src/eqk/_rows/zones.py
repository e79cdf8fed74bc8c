"""Time zones: their names, and what their clocks show."""

import datetime as dt
import functools
import re
import zoneinfo

import numpy as np

from eqk._labels.values import EPOCH, as_numbers
from eqk._numerics.block import Array

NAIVE = ""  # stands for the zone of times that have none
MIXED = "several zones"  # and for that of objects whose zones or offsets differ

_DAY = 86_400  # seconds
_SPAN = 256  # days whose changes of the clock are looked for together
_FIRST_DAY, _LAST_DAY = -718_000, 2_932_000  # a span within the years 1 and 9999
_OFFSET = re.compile(r"[+-]\d\d:?\d\d")
_DATEUTIL = re.compile(r"tzfile\('(?:.*zoneinfo/)?(.+)'\)")


def zone_name(zone: dt.tzinfo | str | None) -> str:
    """Return a name such as "Europe/Berlin", "UTC" or "+01:00", whichever library made the zone."""
    if zone is None:
        return NAIVE
    if isinstance(zone, dt.tzinfo) and (offset := zone.utcoffset(None)) is not None:
        return str(dt.timezone(offset)).removeprefix("UTC") or "UTC"
    found = _DATEUTIL.fullmatch(str(zone))
    return found[1] if found else str(zone)


@functools.cache
def zone_named(name: str) -> dt.tzinfo | None:
    """Undo `zone_name`. Return None for a name that the system's database lacks."""
    if name == "UTC":
        return dt.UTC
    if _OFFSET.fullmatch(name):
        return dt.datetime.strptime(name, "%z").tzinfo
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        return None


def _offset(zone: dt.tzinfo, second: int) -> int:
    """Return how many seconds the clock is ahead of UTC, so many seconds after 1970."""
    instant = EPOCH + dt.timedelta(seconds=second)
    shown = instant.replace(tzinfo=dt.UTC).astimezone(zone).replace(tzinfo=None)
    return int((shown - instant).total_seconds())


@functools.lru_cache(maxsize=1 << 14)
def _settings(zone: dt.tzinfo, span: int) -> list[tuple[int, int]]:
    """Return a span's first second and each at which the clock changes, with the new offsets."""
    first = span * _SPAN * _DAY
    found = [(first, _offset(zone, first))]
    for after in range(first + _DAY, first + _SPAN * _DAY + 1, _DAY):
        if (offset := _offset(zone, after)) != found[-1][1]:
            before = after - _DAY
            while after - before > 1:
                middle = (before + after) // 2
                is_set = _offset(zone, middle) == offset
                before, after = (before, middle) if is_set else (middle, after)
            found.append((after, offset))
    return found


def mixed_clocks_error(column: object) -> ValueError:
    """Return the error for training rows that leave a cycle no one clock to follow."""
    return ValueError(
        f"A cycle follows the clock of one time zone, but the times in column {column!r} differ in "
        "their zones or offsets. Convert the column to one zone, such as 'Europe/Berlin', with "
        "pd.to_datetime(times, utc=True) and tz_convert in pandas, or datetime's astimezone."
    )


def clock_offsets(days: Array, name: str) -> Array:
    """Return how far a zone's clock is ahead of UTC at some instants. Both are in days."""
    if (zone := zone_named(name)) is None:
        raise ValueError(
            f"A cycle follows the clock of its column's time zone, but no zone is known as "
            f"{name!r}. Convert the column to a zone such as 'Europe/Berlin', or install tzdata."
        )
    days = np.clip(np.nan_to_num(days.astype(np.float64)), _FIRST_DAY, _LAST_DAY)
    spans = np.unique(np.floor(days / _SPAN)).astype(int).tolist() or [0]
    settings = np.array([setting for span in spans for setting in _settings(zone, span)])
    starts = as_numbers(settings[:, 0].astype("datetime64[s]"))  # rounded as the rows are
    return settings[np.searchsorted(starts, days, side="right") - 1, 1] / _DAY
