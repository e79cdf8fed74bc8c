"""A design in a file, and the codec with which its terms write and read themselves."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from eqk._design.codec import Json
from eqk._design.design import Design
from eqk._design.levels import Levels
from eqk._numerics.block import Array
from eqk._rows import Column
from eqk._rows.derived import is_readable
from eqk._rows.kinds import Holds, Kinds
from eqk._storage import labels as stored_levels
from eqk._storage.checks import Arrays, UnknownError
from eqk._support.errors import flag, whole
from eqk.basis._arguments import as_column
from eqk.basis._json import term_from_json, term_to_json

Function = Callable[..., Any]


def function_name(function: Function) -> str:
    """Return all that a file keeps of a function."""
    return str(getattr(function, "__name__", type(function).__name__))


class _Encoder:
    """Gathers the arrays and the functions that the terms refer to."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.functions: list[str] = []

    def _keep(self, array: Array) -> str:
        name = f"basis_{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def value(self, value: object) -> Json:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, np.ndarray):
            return {"array": self._keep(value.astype(np.float64)), "shape": list(value.shape)}
        return {"term": term_to_json(value, self)}

    def levels(self, levels: Levels) -> Json:
        return {**stored_levels.write(levels.book.keys(), self._keep), "listed": levels.is_listed}

    def function(self, function: Function) -> Json:
        self.functions.append(function_name(function))
        return len(self.functions) - 1


class _Decoder:
    """Finds what the terms refer to."""

    def __init__(
        self, columns: Sequence[Column], arrays: Arrays, functions: Sequence[Function]
    ) -> None:
        self._every, self._arrays, self._functions = columns, arrays, functions
        self._known = columns if isinstance(columns, range) else set(columns)

    def value(self, entry: Json) -> Any:
        if isinstance(entry, list):
            return tuple(map(self.value, entry))
        if not isinstance(entry, dict):
            return entry
        if "term" in entry:
            return term_from_json(entry["term"], self)
        return self._arrays.floats(entry["array"], *entry["shape"])

    def levels(self, entry: Json, column: Column) -> Levels:
        book = stored_levels.read(entry, self._arrays)
        return Levels(column, book, is_known=True, is_listed=flag("listed", entry["listed"]))

    def function(self, entry: Json) -> Function:
        return self._functions[whole("function", entry, least=0)]

    def columns(self, entry: Json) -> Sequence[Column]:
        columns = tuple(map(as_column, entry))
        # A range looks for a name by going through every number.
        by_number = isinstance(self._known, range)
        if any(
            (by_number and isinstance(c, str)) or not is_readable(c, self._known) for c in columns
        ):
            raise ValueError("a term reads a column that the model lacks")
        is_all = len(columns) == len(self._every) and columns == tuple(self._every)
        return self._every if is_all else columns

    def refuse_unknown(self, what: str) -> NoReturn:
        raise UnknownError(what)


def _write_kinds(kinds: Kinds) -> Json:
    return {
        "usual": kinds.usual,
        "others": list(kinds.others.items()),
        "zones": list(kinds.zones.items()),
        "lengths": list(kinds.lengths.items()),
        "declared": sorted(kinds.declared, key=str),
    }


def _read_kinds(entry: Json) -> Kinds:
    """A file may lack all but the first two, and then checks later rows against those alone."""
    return Kinds(
        Holds(entry["usual"]),
        {as_column(column): Holds(kind) for column, kind in entry["others"]},
        {as_column(column): str(zone) for column, zone in entry.get("zones", ())},
        {str(name): whole("length", length) for name, length in entry.get("lengths", ())},
        frozenset(map(as_column, entry.get("declared", ()))),
    )


def write(design: Design) -> tuple[Json, dict[str, Array]]:
    """Return a design's JSON and arrays. An array's columns are written as their count."""
    codec, columns = _Encoder(), design.columns
    terms = [term_to_json(term, codec) for term in design.terms]
    entry = {
        "columns": len(columns) if isinstance(columns, range) else list(columns),
        "sparse": design.sparse,
        "kinds": _write_kinds(design.kinds),
        "terms": terms,
        "functions": codec.functions,
    }
    return entry, codec.arrays


def read(entry: Json, arrays: Arrays, functions: Sequence[Function]) -> Design:
    """Undo `write`."""
    columns: Sequence[Column]
    if isinstance(entry["columns"], list):
        columns = tuple(map(as_column, entry["columns"]))
    else:
        columns = range(whole("columns", entry["columns"], least=0))
    codec = _Decoder(columns, arrays, functions)
    terms = tuple(term_from_json(term, codec) for term in entry["terms"])
    return Design(terms, columns, flag("sparse", entry["sparse"]), _read_kinds(entry["kinds"]))
