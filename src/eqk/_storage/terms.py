"""A settled basis as JSON, and back."""

import datetime as dt
import decimal
import uuid
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eqk import basis
from eqk._data import Column
from eqk._data.convert import library_of
from eqk._data.kinds import Holds, Kinds
from eqk._errors import flag, whole
from eqk._storage import pandas_levels
from eqk.basis import Categorical, Custom, Term
from eqk.basis._arguments import as_column
from eqk.basis._design import Design

_KINDS = {name: getattr(basis, name) for name in basis.__all__ if name not in ("Basis", "Term")}
_MICROSECOND = dt.timedelta(microseconds=1)

# For each type of level that JSON lacks: its tag, and how to write and read its value.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: span // _MICROSECOND, lambda n: n * _MICROSECOND),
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


def _write_term(term: Term) -> dict[str, Any]:
    if type(term) not in _KINDS.values():
        raise TypeError(f"{type(term).__name__} is not a term of eqk.basis, so it cannot be saved.")
    options = {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in term._arguments().items()
        if name not in ("column", "columns", "function")
    }
    entry: dict[str, Any] = {
        "kind": type(term).__name__,
        "columns": list(term._inputs),
        "options": options,
    }
    if isinstance(term, Categorical):
        options["levels"] = list(map(_write_level, options["levels"]))
        entry["listed"] = term._levels.is_listed
    if isinstance(term, Custom):
        entry["function"] = function_name(term._function)
    return entry


def _read_term(
    entry: Any, functions: Iterator[Any], every: Sequence[Column], known: Container[Column]
) -> Term:
    kind, options = _KINDS[entry["kind"]], dict(entry["options"])
    columns: Sequence[Column] = tuple(map(as_column, entry["columns"]))
    by_number = isinstance(known, range)  # a range looks for a name by going through every number
    if any((by_number and isinstance(c, str)) or c not in known for c in columns):
        raise ValueError(f"a {entry['kind']} term reads a column that the model lacks")
    if kind is Custom:
        options["function"] = next(functions)
    elif kind._takes_many:
        options["columns"] = columns
    elif kind is not basis.Constant:
        (options["column"],) = columns
    if kind is Categorical:
        options["levels"] = list(map(_read_level, options["levels"]))
    term: Term = kind(**options)
    if isinstance(term, Categorical):
        term = term._with(levels=replace(term._levels, is_listed=flag("listed", entry["listed"])))
    is_all = len(columns) == len(every) and columns == tuple(every)
    term = term._on(every if is_all else columns)
    if not term._is_settled:
        raise ValueError(f"a {entry['kind']} term is not settled")
    return term


def write_design(design: Design) -> dict[str, Any]:
    """Return a design as JSON values. An array's columns are written as their count."""
    columns = design.columns
    return {
        "columns": len(columns) if isinstance(columns, range) else list(columns),
        "sparse": design.sparse,
        "kinds": {"usual": design.kinds.usual, "others": list(design.kinds.others.items())},
        "terms": list(map(_write_term, design.terms)),
    }


def function_name(function: Any) -> str:
    """Return all that a file keeps of a `Custom` term's function."""
    return str(getattr(function, "__name__", type(function).__name__))


def function_names(entry: Any) -> list[str]:
    """Return the name of each `Custom` term's function in a written design."""
    return [str(term["function"]) for term in entry["terms"] if term["kind"] == "Custom"]


def read_design(entry: Any, functions: Sequence[Any]) -> Design:
    """Undo `write_design`."""
    names, remaining = entry["columns"], iter(functions)
    columns: Sequence[Column]
    if isinstance(names, list):
        columns = tuple(map(as_column, names))
    else:
        columns = range(whole("columns", names, least=0))
    known = columns if isinstance(columns, range) else set(columns)
    terms = tuple(_read_term(term, remaining, columns, known) for term in entry["terms"])
    others = {as_column(column): Holds(kind) for column, kind in entry["kinds"]["others"]}
    kinds = Kinds(Holds(entry["kinds"]["usual"]), others)
    return Design(terms, columns, flag("sparse", entry["sparse"]), kinds)
