"""Levels that differ only in their case, spacing, Unicode form or rounding."""

import contextlib
import decimal
import re
from typing import Any

import numpy as np

from eqk._labels import Codebook, Keys
from eqk._labels.hashing import encoded
from eqk._labels.keys import CodedKeys, CrossedKeys, TextKeys
from eqk._labels.values import spelling
from eqk._numerics.block import Array
from eqk._rows.disguises import as_written
from eqk._support.cached import cached_property

_SPACE = ord(" ")
# Each control character of ASCII as a space; and the same with each letter in lower case.
_SPACED = bytes(max(i, _SPACE) for i in range(256))
_FOLDED = _SPACED.lower()

_MANY_IDS = 200
_MIXED_CASE = re.compile(r"[a-z]\d*[A-Z]")
_MIXED_SHARE = 0.1  # of the levels; even two random letters and digits have 0.17


def spread_levels(keys: Keys, count: int) -> list[Any]:
    """Return up to about so many levels, from all over some keys."""
    return keys[np.arange(0, len(keys), max(1, len(keys) // count))].tolist()


def _are_ids_with_case(*parts: Keys) -> bool:
    """Among many ids in base 62 or 64, some differ only in their case by chance."""
    if sum(map(len, parts)) < _MANY_IDS:
        return False
    sample = [str(level) for keys in parts for level in spread_levels(keys, _MANY_IDS)]
    return sum(bool(_MIXED_CASE.search(text)) for text in sample) > _MIXED_SHARE * len(sample)


def _spelling(level: Any, has_case: bool) -> Any:
    """Return what is left of a level without its spacing, form, rounding and perhaps case."""
    if isinstance(level, str):
        return spelling(level, has_case)
    if isinstance(level, tuple):
        return tuple(_spelling(part, has_case) for part in level)
    if isinstance(level, int | float | decimal.Decimal):
        with contextlib.suppress(OverflowError, ValueError):
            level = as_written(level)
            return str(int(level) if level == int(level) else level)
    return level


def _folded_text(keys: TextKeys, has_case: bool) -> Keys:
    """Only text that is not ASCII, or has spaces to spare, goes through Python."""
    original, offsets = keys.packed()
    data = np.frombuffer(
        original.tobytes().translate(_SPACED if has_case else _FOLDED), dtype=np.uint8
    )
    is_space, is_odd = data == _SPACE, data > 127
    if is_space.any():
        is_edge = np.zeros(len(data) + 1, dtype=bool)
        is_edge[offsets] = True
        is_odd |= is_space & (is_edge[:-1] | is_edge[1:] | np.roll(is_space, 1))
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    if not is_odd.any():
        return keys if np.array_equal(data, original) else TextKeys(data, starts, stops)
    rows = np.unique(np.searchsorted(stops, np.flatnonzero(is_odd), side="right"))
    more, begins, ends = encoded([_spelling(level, has_case) for level in keys[rows].tolist()])
    starts[rows], stops[rows] = len(data) + begins, len(data) + ends
    return TextKeys(np.concatenate([data, more]), starts, stops)


def _folded(keys: Keys, has_case: bool) -> Keys:
    """Return the spellings of plain keys; the same object if they are their own."""
    if isinstance(keys, CodedKeys):
        return _folded(keys.dictionary[keys.codes], has_case)
    if isinstance(keys, CrossedKeys):
        return CrossedKeys([_folded(part, has_case) for part in keys.parts])
    return _folded_text(keys, has_case) if isinstance(keys, TextKeys) else keys


class Spellings:
    """Those of some known levels, made when a new level first needs them."""

    def __init__(self, book: Codebook, has_case: bool = False) -> None:
        self.book, self._has_case = book, has_case

    @cached_property
    def _in_arrays(self) -> tuple[Codebook, Array]:
        """The distinct spellings, and each level's among them."""
        keys = self.book.keys()
        if (spelled := _folded(keys, self._has_case)) is keys:
            return self.book, np.arange(len(keys))
        book = Codebook()
        return book, book.add(spelled)

    @cached_property
    def _in_objects(self) -> dict[Any, Any]:
        return {_spelling(level, self._has_case): level for level in self.book.levels()}

    def _pair_in_arrays(self, new: Keys) -> tuple[Any, Any] | None:
        book, codes = self._in_arrays
        spelled, rows = _folded(new, self._has_case), np.arange(len(new))
        among_known = book.find(spelled)
        among_new = rows if spelled is new else Codebook().add(spelled)
        if not (alike := (among_known >= 0) | (among_new != rows)).any():
            return None
        row = int(np.argmax(alike))
        if among_known[row] < 0:
            return new.level(among_new[row]), new.level(row)
        return self.book.level(np.flatnonzero(codes == among_known[row])[-1]), new.level(row)

    def _pair_in_objects(self, new: Keys) -> tuple[Any, Any] | None:
        seen: dict[Any, Any] = {}
        for level in new.tolist():
            spelling = _spelling(level, self._has_case)
            first = self._in_objects.get(spelling, seen.setdefault(spelling, level))
            if first is not level:
                return first, level
        return None

    @cached_property
    def _with_case(self) -> "Spellings":
        return Spellings(self.book, has_case=True)

    def pair_with(self, new: Keys) -> tuple[Any, Any] | None:
        """Return one of some distinct new levels, after a known or new one that it looks like."""
        is_plain = new.is_plain and (not len(self.book) or self.book.is_plain)
        pair = (self._pair_in_arrays if is_plain else self._pair_in_objects)(new)
        if pair and not self._has_case and _are_ids_with_case(self.book.keys(), new):
            return self._with_case.pair_with(new)
        return pair
