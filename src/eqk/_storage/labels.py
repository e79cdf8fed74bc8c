"""A column's levels in a file: as arrays where they share a common type, or else as JSON."""

import datetime as dt
import decimal
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._forms.saved import Arrays, Json
from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._labels.hashing import ERRORS, MICROSECOND
from eqk._labels.keys import Form, IntegerKeys, TextKeys
from eqk._labels.reading import FIRST_TICK, LAST_TICK
from eqk._labels.values import as_level, is_missing
from eqk._numerics.block import Array
from eqk._rows.libraries import library_of
from eqk._rows.zones import zone_name, zone_named
from eqk._storage.archive import UnknownError

_ARRAYS = {"integers": Form.INTEGER, "unsigned": Form.UNSIGNED, "times": Form.TIME}

# For each type of level that JSON lacks: its tag, and how to write and read its value.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: span // MICROSECOND, lambda n: n * MICROSECOND),
    "tuple": (
        tuple,
        lambda parts: list(map(level_to_json, parts)),
        lambda parts: tuple(map(level_from_json, parts)),
    ),
}


def level_to_json(level: Any) -> Any:
    if isinstance(level, np.bool_ | np.integer | np.floating):  # inside a tuple
        level = level.item()
    if isinstance(level, str | int):
        return level
    if library_of(level) == "pandas" and (entry := _write_pandas(level)) is not None:
        return entry
    for tag, (kind, write, read) in _TAGGED.items():
        if isinstance(level, kind) and read(write(level)) == level:  # a subclass may hold more
            return {tag: write(level)}
    raise TypeError(
        f"The level {level!r} is a {type(level).__name__}, which cannot be saved. Use text, "
        "numbers or times as levels."
    )


def level_from_json(entry: Any) -> Any:
    if isinstance(entry, str | int):
        return entry
    ((tag, value),) = entry.items()
    return _TAGGED[tag][2](value) if tag in _TAGGED else _read_pandas(tag, value)


def write(levels: Keys, keep: Callable[[Array], str]) -> dict[str, Json]:
    """Return levels as JSON. `keep` takes an array for the file, and returns its name."""
    for name, form in _ARRAYS.items():
        if isinstance(levels, IntegerKeys) and levels.form is form:
            return {"form": name, "values": keep(levels.values)}
    if isinstance(levels, TextKeys):
        text, offsets = levels.packed()
        return {"form": "text", "values": keep(text), "offsets": keep(offsets)}
    return {"form": "json", "values": list(map(level_to_json, levels.tolist()))}


def read(entry: Json, arrays: Arrays) -> Codebook:
    """Undo `write`."""
    levels = _keys(entry, arrays)
    book = Codebook.of_distinct(levels)
    if not len(book) or len(book) < len(levels):
        raise ValueError("a term has no levels, or has one twice")
    return book


def _text(text: bytes, offsets: Array) -> Keys:
    if offsets[0] != 0 or offsets[-1] != len(text) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("the offsets of some levels do not fit their text")
    text.decode("utf-8", ERRORS)  # checks it
    data = np.frombuffer(text, dtype=np.uint8)
    if (data[offsets[offsets < len(data)]] >> 6 == 0b10).any():
        raise ValueError("a level starts in the middle of a character")
    return TextKeys(data, offsets[:-1], offsets[1:])


def _keys(entry: Json, arrays: Arrays) -> Keys:
    form = entry["form"]
    if form in _ARRAYS:
        values = arrays.integers(entry["values"], None)
        if form == "times" and ((values < FIRST_TICK) | (values > LAST_TICK)).any():
            raise ValueError("a level is a time out of range")
        return IntegerKeys(values, _ARRAYS[form])
    if form == "text":
        return _text(arrays.bytes(entry["values"]), arrays.integers(entry["offsets"], None))
    if form == "json":
        levels = [as_level(level_from_json(level)) for level in entry["values"]]
        if any(map(is_missing, levels)):
            raise ValueError("a level is a missing value")
        return keys_of_levels(levels)
    raise UnknownError(f"levels in the form {form!r}")


def _write_pandas(level: Any) -> dict[str, Any] | None:
    """Return an interval from `cut`, or a period, as JSON values; None for anything else."""
    import pandas as pd

    if isinstance(level, pd.Period):
        return {"period": [level.ordinal, level.freqstr]}
    if isinstance(level, pd.Interval):
        return {"interval": [_write_bound(level.left), _write_bound(level.right), level.closed]}
    return None


def _read_pandas(tag: str, value: Any) -> Any:
    """Undo `_write_pandas`."""
    if tag not in ("period", "interval"):
        raise ValueError(f"a level has the unknown type {tag!r}")

    import pandas as pd

    if tag == "period":
        ordinal, frequency = value
        return pd.Period(ordinal=ordinal, freq=frequency)
    left, right, closed = value
    return pd.Interval(_read_bound(left), _read_bound(right), closed)


def _write_bound(bound: Any) -> Any:
    import pandas as pd

    if isinstance(bound, pd.Timestamp):
        return {"timestamp": [bound.isoformat(), zone_name(bound.tz) or None]}
    if isinstance(bound, pd.Timedelta):
        return {"nanoseconds": bound.value}
    return int(bound) if isinstance(bound, int | np.integer) else {"float": repr(float(bound))}


def _read_bound(entry: Any) -> Any:
    import pandas as pd

    if isinstance(entry, int):
        return entry
    if "timestamp" in entry:
        text, zone = entry["timestamp"]
        if zone is None:
            return pd.Timestamp(text)
        return pd.Timestamp(text).tz_convert(zone_named(zone_name(zone)) or "UTC")
    return float(entry["float"]) if "float" in entry else pd.Timedelta(entry["nanoseconds"])
