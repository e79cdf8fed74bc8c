"""Telling a new level from a known one in disguise, and levels that are likely mistakes."""

import contextlib
import datetime as dt
import decimal
import numbers
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from eqk._block import MISSING_CODE
from eqk._data.derived import CROSS, parse
from eqk._data.kinds import Column, Holds
from eqk._data.values import Labels
from eqk._errors import DataWarning, warn

_MANY_LEVELS = 20  # fewer are plausible as categories, whatever they look like
_MOST = 0.8  # the share of levels that speaks for a column, allowing for stray words such as "?"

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


def _as_written(number: Any) -> Any:
    """Return the short decimal that a fraction was rounded from: 0.1 for float32's 0.1."""
    if not isinstance(number, float):
        return int(number) if number == int(number) else float(number)
    if _as_float32(number) == number:
        return float(str(np.float32(number)))
    return float(f"{number:.15g}")


def _roundings(old: Holds, new: Holds) -> list[Callable[[Any], Any]]:
    """Return what may have become of a number between columns of these kinds."""
    if old is not new and Holds.FLOAT32 in (old, new):
        return [_as_written, _as_float32]
    if old is not new and Holds.FLOAT64 in (old, new):
        return [_as_written, float]
    return [_as_written]


def _numbers(levels: Iterable[Any]) -> list[Any]:
    return [level for level in levels if isinstance(level, int | float | decimal.Decimal)]


def disguised(
    column: Column, known: Collection[Any], found: Iterable[Any], old: Holds, new: Holds
) -> dict[Any, Any]:
    """Return the known level behind each found one that only rounding or a cast makes unknown."""
    unknown = _numbers(level for level in found if level not in known)
    originals: dict[Any, Any] = {}
    if not unknown or (old is new and {*map(type, unknown), *map(type, known)} == {int}):
        return originals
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


def renamed(labels: Labels, names: dict[Any, Any]) -> Labels:
    """Return labels with some levels replaced, which may join them."""
    places: dict[Hashable, int] = {}
    recode = [places.setdefault(names.get(level, level), len(places)) for level in labels.levels]
    return Labels(list(places), np.array([*recode, MISSING_CODE], dtype=np.int32)[labels.codes])


def _spelling(level: Any) -> Any:
    """Return what is left of a level without its case, spacing and rounding."""
    if isinstance(level, str):
        return " ".join(level.casefold().split())
    if isinstance(level, tuple):
        return tuple(map(_spelling, level))
    if isinstance(level, int | float | decimal.Decimal):
        with contextlib.suppress(OverflowError, ValueError):
            level = _as_written(level)
            return str(int(level) if level == int(level) else level)
    return level


def doubt_look_alikes(column: Column, known: Iterable[Any], new: Collection[Any]) -> None:
    """Warn if a new level is nearly the same as a known one, or as another new one."""
    if not new:
        return
    seen = {_spelling(level): level for level in known}
    for level in new:
        first = seen.setdefault(_spelling(level), level)
        if first is not level:
            warn(
                f"Column {column!r} has both {first!r} and {level!r}, which count as two levels "
                "though they look alike. Clean the column, or if they do differ, list the levels "
                "with Categorical(levels=...).",
                DataWarning,
            )
            return


def _misreading(levels: Sequence[Any], n_rows: int) -> str | None:
    """Say what a column seems to hold, if that is not categories."""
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
    if is_many and len(levels) >= _MOST * n_rows:
        return f"a name for nearly every row, such as {levels[0]!r}. Leave it out"
    return None


def doubt_categories(column: Column, levels: Sequence[Any], n_rows: int) -> None:
    """Warn if a column that was taken for categories, by default, seems to be something else."""
    if (misreading := _misreading(levels, n_rows)) is not None:
        warn(
            f"Column {column!r} became {len(levels):,} levels, but it seems to hold {misreading}. "
            f"If it does hold categories, give a basis with Categorical({column!r}).",
            DataWarning,
        )
