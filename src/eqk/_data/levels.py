"""Levels that are likely mistakes: of another type than those known, or no categories at all."""

import datetime as dt
import decimal
import numbers
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from eqk._data.codebook import Codebook, Keys, keys_of_levels
from eqk._data.derived import CROSS, parse
from eqk._data.kinds import Column
from eqk._errors import DataWarning, warn

# As R, Stata, SQL, spreadsheets and Python write a missing value. "None" is too often an answer.
_MISSING_MARKS = ["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_MANY_LEVELS = 20  # fewer are plausible as categories, whatever they look like
_MAJORITY = 0.8  # of the levels, which speaks for a column in spite of stray words such as "?"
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


def _misreading(keys: Keys, n_rows: int) -> str | None:
    """Say what a column seems to hold, if that is not categories."""
    places = np.linspace(0, len(keys) - 1, min(len(keys), _SAMPLED_LEVELS))
    levels = keys[places.round().astype(np.intp)].tolist()
    texts = [level for level in levels if isinstance(level, str)]
    is_many = len(levels) > _MANY_LEVELS
    dates = [text for text in texts if _DATE.fullmatch(text)]
    if is_many and len(dates) >= _MAJORITY * len(levels):
        return f"dates as text, such as {dates[0]!r}. Convert it to dates"
    figures = [text for text in texts if _NUMBER.fullmatch(text)]
    count = len(figures) + len(levels) - len(texts)  # a column of objects may mix the two
    is_measured = is_many or (count > 2 and any(map(_FRACTION.fullmatch, figures)))
    if texts and is_measured and count >= _MAJORITY * len(levels):
        word = next((text for text in texts if not _NUMBER.fullmatch(text)), None)
        example = f", such as {figures[0]!r}" if figures else ""
        culprit = "" if word is None else f", beside {word!r}"
        return f"numbers as text{example}{culprit}. Convert it to numbers"
    if is_many and len(keys) >= _MAJORITY * n_rows:
        return f"a name for nearly every row, such as {levels[0]!r}. Leave it out"
    return None


def doubt_categories(column: Column, levels: Keys, n_rows: int) -> None:
    """Warn if a column that was taken for categories, by default, seems to be something else."""
    if (misreading := _misreading(levels, n_rows)) is not None:
        warn(
            f"Column {column!r} became {len(levels):,} levels, but it seems to hold {misreading}. "
            f"If it does hold categories, give a basis with Categorical({column!r}), or write C() "
            "around it in a formula.",
            DataWarning,
        )


def doubt_missing_marks(column: Column, levels: Codebook) -> None:
    """Warn if a level is text that usually stands for a missing value."""
    if not any(isinstance(level, str) for level in examples(levels.keys())):
        return
    if len(found := np.flatnonzero(levels.find(keys_of_levels(_MISSING_MARKS)) >= 0)):
        warn(
            f"Column {column!r} has the level {_MISSING_MARKS[found[0]]!r}, which looks like a "
            "missing value but counts as a category. Read it as missing, or if it is a category, "
            "rename it or list the levels with Categorical(levels=...).",
            DataWarning,
        )
