"""The leaves of a formula: columns, and calls that name a term."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from eqk import basis
from eqk._data import Rows
from eqk._data.derived import nearest
from eqk._data.kinds import Holds
from eqk._data.naming import index_hint
from eqk._errors import listing
from eqk._formula.calls import COLUMN_FORMS, Call, Reference
from eqk._formula.syntax import kind_of, mistake
from eqk.basis import Linear, Spline, Term
from eqk.basis._categorical import formula_category

if TYPE_CHECKING:
    from formulaic.parser.types import Token

_CLASSES: dict[str, Callable[..., Term]] = {"s": Spline} | {
    name: getattr(basis, name) for name in basis.__all__ if name not in ("Basis", "Term", "Custom")
}
_CATEGORY_OPTIONS = {"C": ["reference"], "re": ["alpha"]}
_COLUMN_PARAMETERS = ("column", "columns")
_FUNCTIONS_IN_R = {"factor": "C(g)", "poly": "Polynomial(x, degree=2)", "te": "s(x):s(z)"}
_OPTIONS_IN_R = {"by": " For by=g, multiply: g + s(x):g.", "k": " mgcv's k is size."}
STRAY_TEXT = "If it should hold numbers, a cell such as NA or 1,250 may have made all of it text."


@dataclass(frozen=True)
class Leaf:
    """One factor of a product. Two that are written differently but mean the same are equal."""

    function: str  # "" for a column of numbers, and "C" for one of labels
    columns: tuple[str, ...]
    options: str  # as text, in sorted order; "" if there are none
    term: Term = field(compare=False)
    token: Token = field(compare=False)
    is_bare: bool = field(compare=False, default=False)  # written as a column, with no call
    origins: tuple[str, ...] = field(compare=False, default=())  # the table's own columns


class LeafReader:
    """Reads leaves against the columns of some rows."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._schema = rows, rows.source.schema
        self._names = {*self._schema.columns, *self._schema.stored(self._schema.columns)}

    def factor(self, token: Token) -> Leaf:
        """Return what a name or a call stands for."""
        try:
            return self._read(token)
        except (ValueError, TypeError, OverflowError) as error:
            raise mistake(token, str(error)) from None

    def column(self, reference: Reference, token: Token) -> Leaf:
        """Return a column as `lm` takes it: flat, and with truth values as two levels."""
        name = self._checked(reference)
        if self.holds_labels(name) or self._is_truth(name):
            function, term = "C", self._category(name, alpha=0)
        else:
            function, term = "", Linear(name, alpha=0)
        return Leaf(function, (name,), "", term, token, is_bare=True, origins=(reference.origin,))

    def holds_labels(self, name: str) -> bool:
        """Return whether a column holds text or categories."""
        return name in self._schema.text

    def _is_truth(self, name: str) -> bool:
        is_plain = name in self._names and name not in self._schema.items
        return is_plain and self._schema.kinds[name] == Holds.TRUTH

    def _category(self, name: str, **options: Any) -> Term:
        return formula_category(name, declared=self._rows.declared_levels(name), **options)

    def _checked(self, reference: Reference) -> str:
        name, origin = reference
        if name in self._names:
            return name
        if origin not in self._names:
            raise ValueError(f"{self._rows.name} has no column {origin!r}.{self._hint(origin)}")
        self._require_numbers(name, origin)
        return name

    def _require_numbers(self, user: str, column: str) -> None:
        if self.holds_labels(column):
            raise ValueError(f"{user} needs numbers, but {column!r} holds labels. {STRAY_TEXT}")

    def _hint(self, name: str) -> str:
        if advice := index_hint(self._rows.source, name):
            return advice
        columns = self._schema.stored(self._schema.columns)
        if near := nearest(name, [*columns, *self._schema.items]):
            return f" Did you mean {near!r}?"
        return f" Its columns are {listing(columns)}."

    def _read(self, token: Token) -> Leaf:
        if kind_of(token) == "name" or token.token in self._names:
            return self.column(Reference(token.token, token.token), token)
        call = Call(token.token)
        if (function := call.function) is None:
            return self.column(call.as_column(), token)
        parameters = _parameters(function)
        _check_keywords(function, call.keywords(), parameters)
        references, options = call.columns(), call.options()
        columns = tuple(map(self._checked, references))
        if function not in ("C", "re", "Categorical"):
            for name in columns:
                self._require_numbers(function, name)
        term = self._term(function, _column_arguments(function, columns, parameters), options)
        origins = tuple(reference.origin for reference in references)
        function = "s" if function == "Spline" else function
        written = repr(sorted(options.items())) if options else ""
        return Leaf(function, columns, written, term, token, origins=origins)

    def _term(self, function: str, columns: list[Any], options: dict[str, Any]) -> Term:
        if function == "C":
            return self._category(columns[0], alpha=0, **options)
        if function == "re":
            return self._category(columns[0], alpha=options.get("alpha"))
        return _CLASSES[function](*columns, **options)


def _parameters(function: str) -> list[str]:
    if function in _CATEGORY_OPTIONS:
        return ["column", *_CATEGORY_OPTIONS[function]]
    if function not in _CLASSES:
        known = ", ".join([*_CATEGORY_OPTIONS, *_CLASSES])
        advice = f" Write {_FUNCTIONS_IN_R[function]}." if function in _FUNCTIONS_IN_R else ""
        raise ValueError(
            f"A formula has no function {function[:40]!r}. Its terms are {known}, and a column is "
            f"{COLUMN_FORMS}.{advice}"
        )
    return list(inspect.signature(_CLASSES[function]).parameters)


def _check_keywords(function: str, keywords: list[str], parameters: list[str]) -> None:
    allowed = [name for name in parameters if name not in _COLUMN_PARAMETERS]
    for name in keywords:
        if name not in allowed:
            advice = _OPTIONS_IN_R.get(name, "")
            raise ValueError(
                f"{function} has no option {name!r}. It takes {listing(allowed)}.{advice}"
            )


def _column_arguments(function: str, columns: tuple[str, ...], parameters: list[str]) -> list[Any]:
    """Return the positional arguments of a term's class."""
    if "columns" in parameters:
        if not columns:
            raise ValueError(f"{function} needs its columns, as in {function}(x, z).")
        return [list(columns)]
    if "column" in parameters:
        if len(columns) != 1:
            raise ValueError(
                f"{function} reads one column, not {len(columns)}. Options go by keyword, and a "
                f"product is {function}(x):{function}(z)."
            )
    elif columns:
        raise ValueError(f"{function} reads no column.")
    return list(columns)
