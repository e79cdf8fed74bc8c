"""Names that derive a column from others, such as "log(x)". They are parsed, never evaluated.

A column of that very name always comes first. So a model derives exactly those of its terms'
columns that are not among the columns that it asks of the rows.
"""

import difflib
import functools
import math
import re
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from eqk._data.kinds import Column
from eqk._errors import listing

FUNCTIONS = ("log", "log1p", "sqrt")
POWER = "I"
CROSS = ":"

_NUMBER = r"[+-]?\s*(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_CALL = re.compile(rf"\s*({'|'.join(FUNCTIONS)})\s*\((.+)\)\s*", re.DOTALL)
# The power is a number, or in brackets a number or a ratio.
_RAISED = re.compile(
    rf"\s*I\s*\((.+)\*\*\s*(?:({_NUMBER})|\(\s*({_NUMBER})\s*(?:/\s*({_NUMBER})\s*)?\))\s*\)\s*",
    re.DOTALL,
)
_BARE_PART = r"[^:`]+"
_PART = rf"`(?:[^`]|``)*`|{_BARE_PART}"
_CROSSED = re.compile(rf"(?:{_PART})(?::(?:{_PART}))+")


class Derived(NamedTuple):
    """How a column is made from others."""

    function: str  # one of FUNCTIONS, POWER or CROSS
    columns: tuple[str, ...]  # one, unless they are crossed
    power: float | None = None


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "`" else text


def _number(text: str) -> float:
    return float("".join(text.split()))


@functools.lru_cache(maxsize=1024)  # every chunk asks
def parse(name: Column) -> Derived | None:
    """Return what a name would derive, if no column had it."""
    if not isinstance(name, str):
        return None
    if call := _CALL.fullmatch(name):
        return Derived(call[1], (_unquoted(call[2]),))
    if raised := _RAISED.fullmatch(name):
        above, below = _number(raised[2] or raised[3]), _number(raised[4] or "1")
        if not below or not math.isfinite(above / below):
            return None
        return Derived(POWER, (_unquoted(raised[1]),), above / below)
    if _CROSSED.fullmatch(name):
        parts = re.findall(_PART, name)
        columns = (p[1:-1].replace("``", "`") if p.startswith("`") else p for p in parts)
        return Derived(CROSS, tuple(columns))
    return None


def derive(function: str, column: str, power: float | None = None) -> str:
    """Return the name of a function of a column. For a power, the function is "I"."""
    inner = column if column and _unquoted(column) == column else f"`{column}`"
    if function in FUNCTIONS and power is None:
        return f"{function}({inner})"
    if function == POWER and power is not None and math.isfinite(power):
        return f"I({inner}**{repr(float(power)).removesuffix('.0')})"
    raise ValueError(
        f"No column is derived by {function!r} with the power {power}. There are log(x), log1p(x), "
        "sqrt(x), and I(x**2) with any finite power."
    )


def crossed(columns: Sequence[str], taken: Container[Column] = ()) -> str:
    """Return the name of labels that have a level, a tuple, for each combination of these.

    Give the table's columns as `taken`, lest one of them be called "firm:year" itself.
    """
    if len(columns) == 1:
        return columns[0]
    plain = CROSS.join(columns)
    if parse(plain) == Derived(CROSS, tuple(columns)) and plain not in taken:
        return plain
    return CROSS.join(f"`{column.replace('`', '``')}`" for column in columns)


def recipe(name: Column, present: Container[Column]) -> Derived | None:
    """Return how a name is derived from these columns. None if it is one, or cannot be."""
    if name in present or (found := parse(name)) is None:
        return None
    return found if all(column in present for column in found.columns) else None


def is_readable(name: Column, present: Container[Column]) -> bool:
    """Return whether a name is one of these columns, or is derived from them."""
    return name in present or recipe(name, present) is not None


def underlying(names: Iterable[Column], present: Container[Column]) -> tuple[Column, ...]:
    """Return the columns that must be read to have these, each once."""
    columns: list[Column] = []
    for name in names:
        found = recipe(name, present)
        columns += [name] if found is None else found.columns
    return tuple(dict.fromkeys(columns))


def nearest(name: str, columns: Iterable[Column]) -> str | None:
    """Return the column that a name most likely misspells, if any is close."""
    folded = {column.casefold(): column for column in columns if isinstance(column, str)}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def hint(name: Column, columns: Sequence[Column]) -> str:
    """Return what to add, after a full stop, to the error that a name cannot be read."""
    if not isinstance(name, str) or isinstance(columns, range):
        return ""
    words, close = "", nearest(name, columns)
    if found := parse(name):
        absent = next((column for column in found.columns if column not in columns), None)
        if absent is None:
            return " The model was fitted on a column of that very name, so it is not derived."
        words = f" Nor is there a column {absent!r} to derive it from."
        close = nearest(absent, columns) or close
    return words if close is None else f"{words} Did you mean {close!r}?"


def refuse_literal(argument: str, derived: Iterable[Column], present: Container[Column]) -> None:
    """Refuse later rows with a column called what the model derives. Either might be meant."""
    for name in derived:
        if name in present and (found := parse(name)):
            raise ValueError(
                f"{argument} has a column {name!r}, but the model derives that from "
                f"{listing(found.columns)}, and the two may differ. Drop the column, or rename it."
            )
