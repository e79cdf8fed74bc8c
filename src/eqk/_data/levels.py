"""Telling a new level from a known one in disguise, and levels that are likely mistakes."""

import datetime as dt
import decimal
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._data.codebook import Codebook, Keys, keys_of_levels
from eqk._data.codebook.keys import CodedKeys, IntegerKeys
from eqk._data.derived import CROSS, parse
from eqk._data.kinds import Column, Holds
from eqk._errors import DataWarning, warn

_MANY_LEVELS = 20  # fewer are plausible as categories, whatever they look like
_MOST = 0.8  # the share of levels that speaks for a column, allowing for stray words such as "?"
_SAMPLED_LEVELS = 2000  # enough to tell such a share to about 1%

_NUMBER = re.compile(r"[\s($€£¥+−-]*(?!0\d)(\d[\d.,'\s]*|[.,]\d+)([eE][+-]?\d+)?[\s)%$€£¥]*")
_FRACTION = re.compile(r"[^.,]*[\d.,]*[.,]\d+[^.,]*")
_DATE = re.compile(r"\s*\d{1,4}([-/.])\d{1,2}\1\d{1,4}([T ].*)?")


class StrangeLevelError(TypeError, ValueError):
    """A level is of the wrong type, and so also a value that its column cannot have."""


def _family(kind: type) -> str:
    """Levels of different families never match, so to mix them is a mistake, not a new level."""
    if issubclass(kind, numbers.Real | decimal.Decimal):
        return "number"
    bases = (str, bytes, tuple, dt.datetime, dt.timedelta)
    return next((base for base in bases if issubclass(kind, base)), kind).__name__


def _families(levels: Iterable[Any]) -> set[str]:
    return set(map(_family, set(map(type, levels))))


def _types(level: Any) -> object:
    return tuple(map(_types, level)) if isinstance(level, tuple) else type(level)


def examples(levels: Keys) -> list[Any]:
    """Return the first level of each type."""
    firsts: dict[object, Any] = {}
    for level in (levels[:1] if levels.is_plain else levels).tolist():
        firsts.setdefault(_types(level), level)
    return list(firsts.values())


def refuse_strangers(
    name: str, column: Column, known: Sequence[Any], found: Collection[Any]
) -> None:
    """Raise if some levels are of a type that none of those known has."""
    if known and (strange := _families(found) - _families(known)):
        stranger = next(level for level in found if _family(type(level)) in strange)
        raise StrangeLevelError(
            f"Column {column!r} of {name} holds {stranger!r}, but its levels are of another "
            f"type, such as {known[0]!r}. Convert the column, so that both are the same."
        )
    crossing = parse(column)
    if known and crossing and crossing.function == CROSS:
        width = len(crossing.columns)
        if all(isinstance(level, tuple) and len(level) == width for level in (*known, *found)):
            for j, part in enumerate(crossing.columns):
                refuse_strangers(name, part, [k[j] for k in known], [f[j] for f in found])


def refuse_disjoint(name: str, column: Column, known: Sequence[Any], found: Sequence[Any]) -> None:
    """Raise if two parts of a column have no type of level in common."""
    if _families(found).isdisjoint(_families(known)):
        refuse_strangers(name, column, known, found)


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


def _misreading(keys: Keys, n_rows: int) -> str | None:
    """Say what a column seems to hold, if that is not categories."""
    places = np.linspace(0, len(keys) - 1, min(len(keys), _SAMPLED_LEVELS))
    levels = keys[places.round().astype(np.intp)].tolist()
    texts = [level for level in levels if isinstance(level, str)]
    is_many = len(levels) > _MANY_LEVELS
    dates = [text for text in texts if _DATE.fullmatch(text)]
    if is_many and len(dates) >= _MOST * len(levels):
        return f"dates as text, such as {dates[0]!r}. Convert it to dates"
    figures = [text for text in texts if _NUMBER.fullmatch(text)]
    count = len(figures) + len(levels) - len(texts)  # a column of objects may mix the two
    is_measured = is_many or (count > 2 and any(map(_FRACTION.fullmatch, figures)))
    if texts and is_measured and count >= _MOST * len(levels):
        word = next((text for text in texts if not _NUMBER.fullmatch(text)), None)
        example = f", such as {figures[0]!r}" if figures else ""
        culprit = "" if word is None else f", beside {word!r}"
        return f"numbers as text{example}{culprit}. Convert it to numbers"
    if is_many and len(keys) >= _MOST * n_rows:
        return f"a name for nearly every row, such as {levels[0]!r}. Leave it out"
    return None


def doubt_categories(column: Column, levels: Keys, n_rows: int) -> None:
    """Warn if a column that was taken for categories, by default, seems to be something else."""
    if (misreading := _misreading(levels, n_rows)) is not None:
        warn(
            f"Column {column!r} became {len(levels):,} levels, but it seems to hold {misreading}. "
            f"If it does hold categories, give a basis with Categorical({column!r}).",
            DataWarning,
        )
