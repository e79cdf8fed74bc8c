"""Telling a new level from a known one that rounding or a cast has changed."""

import decimal
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._data.codebook import Codebook, Keys, keys_of_levels
from eqk._data.codebook.keys import CodedKeys, IntegerKeys
from eqk._data.kinds import Column, Holds


def _as_float32(number: Any) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def as_written(number: Any) -> Any:
    """Return the short decimal that a fraction was rounded from: 0.1 for float32's 0.1."""
    if not isinstance(number, float):
        return int(number) if number == int(number) else float(number)
    if _as_float32(number) == number:
        return float(str(np.float32(number)))
    return float(f"{number:.15g}")


def _roundings(old: Holds, new: Holds) -> list[Callable[[Any], Any]]:
    """Return what may have become of a number between columns of these kinds."""
    if old is not new and Holds.FLOAT32 in (old, new):
        return [as_written, _as_float32]
    if old is not new and Holds.FLOAT64 in (old, new):
        return [as_written, float]
    return [as_written]


def _numbers(levels: Iterable[Any]) -> list[Any]:
    return [level for level in levels if isinstance(level, int | float | decimal.Decimal)]


def _originals(
    column: Column, known: Sequence[Any], unknown: Sequence[Any], old: Holds, new: Holds
) -> dict[Any, Any]:
    originals: dict[Any, Any] = {}
    for rounded in _roundings(old, new):
        sources: dict[Any, list[Any]] = {}
        for level in _numbers(known):
            sources.setdefault(rounded(level), []).append(level)
        for level in unknown:
            candidates = [] if level in originals else sources.get(rounded(level), [])
            if len(candidates) > 1:
                raise ValueError(
                    f"Column {column!r} holds {level!r}, which may be level {candidates[0]!r} or "
                    f"{candidates[1]!r}, rounded. Keep the column in the type of the training rows."
                )
            if candidates:
                originals[level] = candidates[0]
    return originals


class Disguises:
    """What rounding or a cast may have made of some known levels."""

    def __init__(self, known: Codebook) -> None:
        self._known = known
        self._sorted: dict[type, tuple[Array, Array]] = {}  # by precision: the levels, and places

    @cached_property
    def _are_integers(self) -> bool:
        keys = self._known.keys()
        return isinstance(keys, IntegerKeys) and keys.form.kind is int

    def originals(self, column: Column, unknown: Keys, old: Holds, new: Holds) -> dict[Any, Any]:
        """Return the known level behind each of some unknown ones that has one."""
        are_integers = isinstance(unknown, IntegerKeys) and unknown.form.kind is int
        if unknown.is_plain and not are_integers:
            return {}
        if not self._are_integers:
            if self._known.is_plain or not (found := _numbers(unknown.tolist())):
                return {}
            return _originals(column, self._known.levels(), found, old, new)
        if are_integers and len(_roundings(old, new)) == 1:
            return {}
        precision = np.float32 if _as_float32 in _roundings(old, new) else np.float64
        if isinstance(unknown, IntegerKeys):
            is_near, places = self._near(unknown.values.astype(unknown.form.dtype), precision)
            found = unknown[is_near].tolist()
        else:
            found = [level for level in _numbers(unknown.tolist()) if abs(level) < 2**65]
            values = np.array([*found, *map(as_written, found)], dtype=np.float64)
            places = self._near(values, precision)[1]
        return _originals(column, self._known.keys()[places].tolist(), found, old, new)

    def _near(self, values: Array, precision: type) -> tuple[Array, Array]:
        """Return which values round as a known integer does, and the places of those integers."""
        if precision not in self._sorted:
            order = self._known.order()
            rounded: Array = self._known.array().astype(np.float64).astype(precision)
            self._sorted[precision] = rounded[order], order
        rounded, order = self._sorted[precision]
        values = values.astype(np.float64).astype(precision)
        starts, stops = np.searchsorted(rounded, values), np.searchsorted(rounded, values, "right")
        is_near = starts < stops
        spans = set(zip(starts[is_near].tolist(), stops[is_near].tolist(), strict=True))
        return is_near, np.sort(np.concatenate([order[:0], *(order[a:b] for a, b in spans)]))


def renamed(keys: Keys, names: dict[Any, Any]) -> Keys:
    """Return keys with some levels replaced, which may join them."""
    book = Codebook()
    codes = book.add(keys)
    return CodedKeys.of(codes, keys_of_levels([names.get(key, key) for key in book.levels()]))
