"""Telling a new level from a known one that rounding or a cast has changed."""

import decimal
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._labels.keys import CodedKeys, IntegerKeys
from eqk._labels.values import as_level
from eqk._rows.kinds import Column, Holds

# From these on, not every integer has a float of its own.
LEAST_ROUNDED = {Holds.FLOAT32: 2.0**24, Holds.FLOAT64: 2.0**53}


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
    found: dict[Any, Any] = {}
    for rounded in _roundings(old, new):
        sources: dict[Any, list[Any]] = {}
        for level in _numbers(known):
            sources.setdefault(rounded(level), []).append(level)
        for level in unknown:
            candidates = [] if level in found else sources.get(rounded(level), [])
            if len(candidates) > 1:
                raise ValueError(
                    f"Column {column!r} holds {level!r}, which may be level {candidates[0]!r} or "
                    f"{candidates[1]!r}, rounded. Keep the column in the type of the training rows."
                )
            if candidates:
                found[level] = candidates[0]
    return found


def originals(
    column: Column, known: Codebook, unknown: Keys, old: Holds, new: Holds
) -> dict[Any, Any]:
    """Return the known level behind each of some unknown ones that has one."""
    are_integers = isinstance(unknown, IntegerKeys) and unknown.form.kind is int
    if unknown.is_plain and not are_integers:
        return {}
    if not known.is_plain:
        found = _numbers(unknown.tolist())
        return _originals(column, known.levels(), found, old, new) if found else {}
    if isinstance(unknown, IntegerKeys):  # then only the training rows' floats can have rounded it
        sizes = np.abs(unknown.values.astype(unknown.form.dtype).astype(np.float64))
        unknown = unknown[sizes >= LEAST_ROUNDED.get(old, np.inf)]
    # The known levels may be millions, but being integers they can be looked up.
    found = _numbers(unknown.tolist())
    rounded = [as_level(rounding(level)) for rounding in _roundings(old, new) for level in found]
    places = np.unique(known.find(keys_of_levels(rounded)))
    return _originals(column, known.keys()[places[places >= 0]].tolist(), found, old, new)


def renamed(keys: Keys, names: dict[Any, Any]) -> Keys:
    """Return keys with some levels replaced, which may join them."""
    book = Codebook()
    codes = book.add(keys)
    return CodedKeys.of(codes, keys_of_levels([names.get(key, key) for key in book.levels()]))
