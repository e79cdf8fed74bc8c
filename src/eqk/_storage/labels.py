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
from eqk._storage import pandas_levels
from eqk._storage.checks import UnknownError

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


def write(levels: Keys, keep: Callable[[Array], str]) -> dict[str, Json]:
    """Return levels as JSON. `keep` takes an array for the file, and returns its name."""
    for name, form in _ARRAYS.items():
        if isinstance(levels, IntegerKeys) and levels.form is form:
            return {"form": name, "values": keep(levels.values)}
    if isinstance(levels, TextKeys):
        text, offsets = levels.packed()
        return {"form": "text", "values": keep(text), "offsets": keep(offsets)}
    return {"form": "json", "values": list(map(_write_level, levels.tolist()))}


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
        levels = [as_level(_read_level(level)) for level in entry["values"]]
        if any(map(is_missing, levels)):
            raise ValueError("a level is a missing value")
        return keys_of_levels(levels)
    raise UnknownError(f"levels in the form {form!r}")
