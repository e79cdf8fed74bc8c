"""A column's levels in a file: as arrays where they share a common type, or else as JSON."""

import datetime as dt
import decimal
import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqk._block import Array
from eqk._data.convert import library_of
from eqk._data.values import as_level, is_missing
from eqk._storage import pandas_levels
from eqk._storage.checks import Arrays, UnknownError
from eqk.basis._codec import Json

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_INT64 = np.iinfo(np.int64)
_ERRORS = "surrogatepass"  # Python's text may hold halves of pairs, as file names do

# For each type of level that JSON lacks: its tag, and how to write and read its value.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: span // _MICROSECOND, lambda n: n * _MICROSECOND),
    "tuple": (
        tuple,
        lambda parts: list(map(_write_level, parts)),
        lambda parts: tuple(map(_read_level, parts)),
    ),
}


def _write_level(level: Any) -> Any:
    if isinstance(level, np.bool_ | np.integer | np.floating):  # inside a tuple
        level = level.item()
    if isinstance(level, str | int):
        return level
    if library_of(level) == "pandas" and (entry := pandas_levels.write(level)) is not None:
        return entry
    for tag, (kind, write, read) in _TAGGED.items():
        if isinstance(level, kind) and read(write(level)) == level:  # a subclass may hold more
            return {tag: write(level)}
    raise TypeError(
        f"The level {level!r} is a {type(level).__name__}, which cannot be saved. Use text, "
        "numbers or times as levels."
    )


def _read_level(entry: Any) -> Any:
    if isinstance(entry, str | int):
        return entry
    ((tag, value),) = entry.items()
    return _TAGGED[tag][2](value) if tag in _TAGGED else pandas_levels.read(tag, value)


def write(levels: Sequence[Any], keep: Callable[[Array], str]) -> dict[str, Json]:
    """Return levels as JSON. `keep` takes an array for the file, and returns its name."""
    types = set(map(type, levels))
    if types == {int} and _INT64.min <= min(levels) and max(levels) <= _INT64.max:
        return {"form": "integers", "values": keep(np.array(levels, dtype=np.int64))}
    if types == {dt.datetime}:  # a level has no time zone
        ticks = [(level - _EPOCH) // _MICROSECOND for level in levels]
        return {"form": "times", "values": keep(np.array(ticks, dtype=np.int64))}
    if types == {str}:
        encoded = [level.encode("utf-8", _ERRORS) for level in levels]
        text = np.frombuffer(b"".join(encoded), dtype=np.uint8)
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return {"form": "text", "values": keep(text), "offsets": keep(offsets)}
    return {"form": "json", "values": list(map(_write_level, levels))}


def read(entry: Json, arrays: Arrays) -> tuple[Any, ...]:
    """Undo `write`."""
    levels = tuple(_values(entry, arrays))
    if not levels or len(set(levels)) < len(levels):
        raise ValueError("a term has no levels, or has one twice")
    return levels


def _values(entry: Json, arrays: Arrays) -> list[Any]:
    form = entry["form"]
    if form == "integers":
        return arrays.integers(entry["values"], None).tolist()
    if form == "times":
        ticks = arrays.integers(entry["values"], None).tolist()
        return [_EPOCH + tick * _MICROSECOND for tick in ticks]
    if form == "text":
        text, offsets = arrays.bytes(entry["values"]), arrays.integers(entry["offsets"], None)
        if offsets[0] != 0 or offsets[-1] != len(text) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets of some levels do not fit their text")
        spans = itertools.pairwise(offsets.tolist())
        return [text[start:stop].decode("utf-8", _ERRORS) for start, stop in spans]
    if form == "json":
        levels = [as_level(_read_level(level)) for level in entry["values"]]
        if any(map(is_missing, levels)):
            raise ValueError("a level is a missing value")
        return levels
    raise UnknownError(f"levels in the form {form!r}")
