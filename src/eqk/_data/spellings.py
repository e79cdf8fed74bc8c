"""Levels that differ only in their case, spacing or rounding."""

import contextlib
import decimal
from typing import Any

import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._data.codebook import Codebook, Keys
from eqk._data.codebook.hashing import encoded
from eqk._data.codebook.keys import CodedKeys, CrossedKeys, TextKeys
from eqk._data.disguises import as_written
from eqk._data.kinds import Column
from eqk._errors import DataWarning, warn

_SPACE = ord(" ")
# Each byte of ASCII in lower case, and each kind of space as the plain one.
_FOLDED = bytes(_SPACE if chr(i).isspace() else ord(chr(i).lower()) for i in range(128))
_FOLDED += bytes(range(128, 256))


def _spelling(level: Any) -> Any:
    """Return what is left of a level without its case, spacing and rounding."""
    if isinstance(level, str):
        return " ".join(level.casefold().split())
    if isinstance(level, tuple):
        return tuple(map(_spelling, level))
    if isinstance(level, int | float | decimal.Decimal):
        with contextlib.suppress(OverflowError, ValueError):
            level = as_written(level)
            return str(int(level) if level == int(level) else level)
    return level


def _folded_text(keys: TextKeys) -> Keys:
    """Only text that is not ASCII, or has spaces to spare, goes through Python."""
    original, offsets = keys.packed()
    data = np.frombuffer(original.tobytes().translate(_FOLDED), dtype=np.uint8)
    is_space, is_odd = data == _SPACE, data > 127
    if is_space.any():
        is_edge = np.zeros(len(data) + 1, dtype=bool)
        is_edge[offsets] = True
        is_odd |= is_space & (is_edge[:-1] | is_edge[1:] | np.roll(is_space, 1))
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    if not is_odd.any():
        return keys if np.array_equal(data, original) else TextKeys(data, starts, stops)
    rows = np.unique(np.searchsorted(stops, np.flatnonzero(is_odd), side="right"))
    more, begins, ends = encoded(list(map(_spelling, keys[rows].tolist())))
    starts[rows], stops[rows] = len(data) + begins, len(data) + ends
    return TextKeys(np.concatenate([data, more]), starts, stops)


def _folded(keys: Keys) -> Keys:
    """Return the spellings of plain keys; the same object if they are their own."""
    if isinstance(keys, CodedKeys):
        return _folded(keys.dictionary[keys.codes])
    if isinstance(keys, CrossedKeys):
        return CrossedKeys(list(map(_folded, keys.parts)))
    return _folded_text(keys) if isinstance(keys, TextKeys) else keys


class Spellings:
    """Those of some known levels, made when a new level first needs them."""

    def __init__(self, known: Codebook) -> None:
        self._known = known

    @cached_property
    def _in_arrays(self) -> tuple[Codebook, Array]:
        """The distinct spellings, and each level's among them."""
        keys = self._known.keys()
        if (spelled := _folded(keys)) is keys:
            return self._known, np.arange(len(keys))
        book = Codebook()
        return book, book.add(spelled)

    @cached_property
    def _in_objects(self) -> dict[Any, Any]:
        return {_spelling(level): level for level in self._known.levels()}

    def _pair_in_arrays(self, new: Keys) -> tuple[Any, Any] | None:
        (book, codes), spelled, rows = self._in_arrays, _folded(new), np.arange(len(new))
        among_known = book.find(spelled)
        among_new = rows if spelled is new else Codebook().add(spelled)
        if not (alike := (among_known >= 0) | (among_new != rows)).any():
            return None
        row = int(np.argmax(alike))
        if among_known[row] < 0:
            return new.level(among_new[row]), new.level(row)
        return self._known.level(np.flatnonzero(codes == among_known[row])[-1]), new.level(row)

    def _pair_in_objects(self, new: Keys) -> tuple[Any, Any] | None:
        seen: dict[Any, Any] = {}
        for level in new.tolist():
            spelling = _spelling(level)
            first = self._in_objects.get(spelling, seen.setdefault(spelling, level))
            if first is not level:
                return first, level
        return None

    def doubt(self, column: Column, new: Keys) -> None:
        """Warn if one of some distinct new levels is nearly a known one, or another new one."""
        is_plain = new.is_plain and (not len(self._known) or self._known.is_plain)
        if pair := (self._pair_in_arrays if is_plain else self._pair_in_objects)(new):
            warn(
                f"Column {column!r} has both {pair[0]!r} and {pair[1]!r}, which count as two "
                "levels though they look alike. Clean the column, or if they do differ, list the "
                "levels with Categorical(levels=...).",
                DataWarning,
            )
