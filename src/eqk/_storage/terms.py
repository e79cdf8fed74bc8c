"""A design in a file: each term as its kind, its columns and its options."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from eqk import basis
from eqk._design.binding import is_settled
from eqk._design.design import Design
from eqk._design.features import Category, Features
from eqk._design.levels import Levels, book_of
from eqk._design.products import Factors, columns_of
from eqk._design.slopes import Slopes, slopes_of
from eqk._forms.saved import Arrays, Json
from eqk._labels import Codebook
from eqk._numerics.block import Array
from eqk._rows import Column
from eqk._rows.derived import is_readable
from eqk._rows.kinds import Holds, Kinds
from eqk._storage import labels as stored_levels
from eqk._storage.archive import UnknownError
from eqk._support.errors import flag, one_of, whole
from eqk.basis._arguments import as_column
from eqk.basis._basis import Interaction, factors_of, features_of, term_of
from eqk.basis._categorical import with_slopes
from eqk.basis._polynomial import OrthogonalPolynomial
from eqk.basis._spline import SPACINGS

Function = Callable[..., Any]

# Files hold the names of these classes, which must stay.
_KINDS = {name: getattr(basis, name) for name in basis.__all__ if name not in ("Basis", "Term")}
_KINDS |= {"Interaction": Interaction, "OrthogonalPolynomial": OrthogonalPolynomial}

# What a file may hold of a term, beside its arguments.
_STATE = {
    "Categorical": ("declared", "origin", "pinned"),
    "Linear": ("is_default",),
    "Spline": ("spacing",),
}


@functools.cache
def _parameters(kind: str) -> tuple[str, ...]:
    return tuple(inspect.signature(_KINDS[kind]).parameters)


def _options_of(kind: str) -> tuple[str, ...]:
    """Return the names of a kind's options, in the order in which they are written."""
    own = [name for name in _parameters(kind) if name not in ("column", "columns", "alpha")]
    return *own, *_STATE.get(kind, ()), "alpha"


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

    def term(self, term: Factors) -> Json:
        """Return a term's kind, columns and options."""
        if slopes := slopes_of(term):
            own = {"columns": list(slopes.columns), "has_constant": slopes.has_constant}
            entry = self.term(term[1:])
            entry["options"]["slopes"] = {**own, "frame": self._value(slopes.frame)}
            return entry
        if len(term) > 1:
            name, options = "Interaction", {"factors": [{"term": self.term((f,))} for f in term]}
        else:
            name, options = term[0].kind.__name__, self._options(term[0])
        return {"kind": name, "columns": list(columns_of(term)), "options": options}

    def _options(self, features: Features) -> dict[str, Json]:
        name = features.kind.__name__
        if _KINDS.get(name) is not features.kind:
            raise TypeError(f"{name} is not a term of eqk.basis, so it cannot be saved.")
        if isinstance(features, Category):
            return self._category(features)
        return {option: self._value(getattr(features, option)) for option in _options_of(name)}

    def _category(self, category: Category) -> dict[str, Json]:
        levels = category.levels
        options = {
            "levels": self._levels(levels.book, levels.is_listed),
            "origin": category.origin,
            "alpha": category.alpha,
        }
        if levels.reference is not None:
            options["reference"] = self._levels(book_of([levels.reference]))
        if category.pinned:
            options["pinned"] = True
        if not category.floor:
            options["floor"] = False
        if levels.declared:
            options["declared"] = self._levels(levels.declared)
        return options

    def _levels(self, book: Codebook, is_listed: bool = False) -> Json:
        return {**stored_levels.write(book.keys(), self._keep), "listed": is_listed}

    def _value(self, value: object) -> Json:
        if callable(value):  # which the user gives again to `load`
            self.functions.append(function_name(value))
            return len(self.functions) - 1
        if isinstance(value, np.ndarray):
            return {"array": self._keep(value.astype(np.float64)), "shape": list(value.shape)}
        return list(value) if isinstance(value, tuple) else value


class _Decoder:
    """Finds what the terms refer to."""

    def __init__(
        self, columns: Sequence[Column], arrays: Arrays, functions: Sequence[Function]
    ) -> None:
        self._every, self._arrays, self._functions = columns, arrays, functions
        self._known = columns if isinstance(columns, range) else set(columns)

    def term(self, entry: Json) -> Factors:
        """Undo `_Encoder.term`. An option that the file lacks takes its default."""
        name, options = entry["kind"], entry["options"]
        if name not in _KINDS:
            raise UnknownError(f"a term of the kind {name!r}")
        for option in options.keys() - set(_options_of(name)):
            raise UnknownError(f"a {name} term with the option {option!r}")
        columns = self._columns(entry["columns"])
        if name == "Interaction":
            terms = [self.term(factor["term"]) for factor in options["factors"]]
            if len(terms) < 2 or any(len(own) != 1 for own in terms):
                raise ValueError("a product does not have two plain factors or more")
            (term,) = factors_of(Interaction(tuple(factor for (factor,) in terms)))
        elif name == "Categorical":
            term = (self._category(options, columns),)
            term = self._with_slopes(term, options["slopes"]) if "slopes" in options else term
        else:
            term = (self._plain(name, dict(options), columns),)
        if not is_settled(term):
            raise ValueError(f"a {name} term is not settled")
        return term

    def _category(self, options: Json, columns: Sequence[Column]) -> Category:
        (column,) = columns
        reference, declared = (
            self._levels(options[name], column).book if name in options else None
            for name in ("reference", "declared")
        )
        levels = self._levels(options["levels"], column)
        levels = replace(
            levels, reference=reference.level(0) if reference else None, declared=declared
        )
        origin = one_of("origin", options.get("origin", "basis"), ("basis", "formula", "bar"))
        pinned = flag("pinned", options.get("pinned", False))
        term = basis.Categorical(column, alpha=options["alpha"], floor=options.get("floor", True))
        return replace(features_of(term), levels=levels, origin=origin, pinned=pinned)

    def _with_slopes(self, category: Factors, entry: Json) -> Factors:
        columns, has_constant = self._columns(entry["columns"]), entry["has_constant"]
        term = with_slopes(term_of(category), columns, flag("has_constant", has_constant))
        slopes, own = cast(tuple[Slopes, Features], factors_of(term)[0])
        if (frame := self._value(entry["frame"])) is not None:
            if np.shape(frame) != (slopes.size,) * 2 or not np.linalg.det(frame):
                raise ValueError("a frame does not fit its slopes")
            slopes = slopes.turned(frame)
        return slopes, own

    def _levels(self, entry: Json, column: Column) -> Levels:
        book = stored_levels.read(entry, self._arrays)
        return Levels(column, book, is_known=True, is_listed=flag("listed", entry["listed"]))

    def _plain(self, name: str, options: Json, columns: Sequence[Column]) -> Features:
        state: dict[str, Any] = {}
        if name == "Linear":
            state["is_default"] = flag("is_default", options.pop("is_default", False))
        if name == "Spline":
            spacing = options.pop("spacing", None)
            state["spacing"] = None if spacing is None else one_of("spacing", spacing, SPACINGS)
        arguments = {option: self._value(entry) for option, entry in options.items()}
        if name == "Custom":
            arguments["function"] = self._functions[whole("function", options["function"], least=0)]
        if "columns" in _parameters(name):
            arguments["columns"] = columns
        elif columns:
            (arguments["column"],) = columns
        features = features_of(_KINDS[name](**arguments))
        if len(features.columns) != len(columns):
            raise ValueError(f"a {name} term has no column")
        return replace(features, **state).on(columns)

    def _value(self, entry: Json) -> Any:
        if isinstance(entry, dict):
            return self._arrays.floats(entry["array"], *entry["shape"])
        return tuple(map(self._value, entry)) if isinstance(entry, list) else entry

    def _columns(self, entry: Json) -> Sequence[Column]:
        """Read a list of columns, all of which the model must have."""
        columns = tuple(map(as_column, entry))
        # A range looks for a name by going through every number.
        by_number = isinstance(self._known, range)
        if any(
            (by_number and isinstance(c, str)) or not is_readable(c, self._known) for c in columns
        ):
            raise ValueError("a term reads a column that the model lacks")
        is_all = len(columns) == len(self._every) and columns == tuple(self._every)
        return self._every if is_all else columns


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
    terms = [codec.term(term) for term in design.terms]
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
    terms = tuple(codec.term(term) for term in entry["terms"])
    return Design(terms, columns, flag("sparse", entry["sparse"]), _read_kinds(entry["kinds"]))
