"""Levels of another type than those that are known."""

import datetime as dt
import decimal
import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from eqk._labels import Keys
from eqk._rows.derived import parse
from eqk._rows.expression import CROSS
from eqk._rows.kinds import Column, Holds, Kinds


class StrangeLevelError(TypeError, ValueError):
    """A level is of the wrong type, and so also a value that its column cannot have."""


def _family(level: Any) -> object:
    """Levels of different families never match, so to mix them is a mistake, not a new level."""
    if isinstance(level, numbers.Real | decimal.Decimal):
        return "number"
    bases = (str, bytes, tuple, dt.datetime, dt.timedelta)
    return next((base for base in bases if isinstance(level, base)), None) or _types(level)


def _families(levels: Iterable[Any]) -> set[object]:
    return set(map(_family, levels))


def _types(level: Any) -> object:
    """The frequency of a pandas period is part of its type."""
    if isinstance(level, tuple):
        return tuple(map(_types, level))
    return type(level), getattr(level, "freqstr", None)


def examples(levels: Keys) -> list[Any]:
    """Return the first level of each type."""
    firsts: dict[object, Any] = {}
    for level in (levels[:1] if levels.is_plain else levels).tolist():
        firsts.setdefault(_types(level), level)
    return list(firsts.values())


def crossed_columns(column: Column) -> tuple[str, ...]:
    """Return the columns that a name such as "firm:year" crosses; none for any other."""
    found = parse(column)
    return found.columns if found and found.function == CROSS else ()


def is_declared(column: Column, kinds: Kinds) -> bool:
    """Return whether a column's type vouches for its levels; of crossed ones, for their text."""
    texts = [c for c in crossed_columns(column) if kinds[c] is Holds.LABELS]
    return column in kinds.declared or (bool(texts) and kinds.declared.issuperset(texts))


def refuse_strangers(
    name: str, column: Column, known: Sequence[Any], found: Collection[Any]
) -> None:
    """Raise if some levels are of a type that none of those known has."""
    if known and (strange := _families(found) - _families(known)):
        stranger = next(level for level in found if _family(level) in strange)
        raise StrangeLevelError(
            f"Column {column!r} of {name} holds {stranger!r}, but its levels are of another "
            f"type, such as {known[0]!r}. Convert the column, so that both are the same."
        )
    width = len(parts := crossed_columns(column))
    if known and all(isinstance(v, tuple) and len(v) == width for v in (*known, *found)):
        for j, part in enumerate(parts):
            refuse_strangers(name, part, [k[j] for k in known], [f[j] for f in found])


def refuse_disjoint(name: str, column: Column, known: Sequence[Any], found: Sequence[Any]) -> None:
    """Raise if two parts of a column have no type of level in common."""
    if _families(found).isdisjoint(_families(known)):
        refuse_strangers(name, column, known, found)
