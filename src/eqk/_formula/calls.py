"""Calls that name a term, such as `s(log(x), size=10)`, and what R calls the same things."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from eqk import basis
from eqk._rows.expression import BRACKETS, CALL, FUNCTIONS, KEYWORD, LIST, TEXT, Expr
from eqk._rows.grammar import as_argument, computed
from eqk._support.errors import flag, listing
from eqk.basis import Polynomial, Spline, Term
from eqk.basis._polynomial import OrthogonalPolynomial

# Beside these, `by=` and a `^` after the bar are `:`, and `te` has one `s` for each column.
_ALIASES = {
    "factor": "C",
    "as.factor": "C",
    "Spline": "s",
    "te": "s",
    "ref": "reference",
    "k": "size",
}


def _poly(column: str, *, degree: int = 1, raw: bool = False) -> Term:
    kind = Polynomial if flag("raw", raw) else OrthogonalPolynomial
    return kind(column, degree=degree, alpha=0)


CATEGORIES = {"C": ["reference"], "re": ["alpha", "floor"]}  # with their options
_CLASSES: dict[str, Callable[..., Term]] = {
    "s": Spline,
    "poly": _poly,
    **{n: getattr(basis, n) for n in basis.__all__ if n not in ("Basis", "Term", "Custom")},
}


class Call(NamedTuple):
    """One term, before its columns are looked for."""

    function: str
    columns: list[Expr]
    options: dict[str, Any]

    def term(self, names: tuple[str, ...]) -> Term:
        """Return the term of a class, given its columns' names."""
        is_list = "columns" in _parameters(self.function)
        return _CLASSES[self.function](*([names] if is_list else names), **self.options)


def read_call(node: Expr) -> tuple[list[Call], Expr | None]:
    """Return the factors that a call stands for, and what its `by=` multiplies them with."""
    function = _ALIASES.get(node.value, node.value)
    if function == "offset":
        raise node.mistake("An offset() is added on its own, as in y ~ x + offset(z).")
    if function not in CATEGORIES and function not in _CLASSES:
        raise node.mistake(
            f"A formula has no function {node.value[:40]!r}. Its terms are "
            f"{', '.join([*CATEGORIES, *_CLASSES, 'te'])}, and columns are computed by "
            f"{', '.join(['I', *FUNCTIONS])}."
        )
    given = [operand for operand in node.operands if operand.function != KEYWORD]
    keywords = [(o.value, o.operands[0]) for o in node.operands if o.function == KEYWORD]
    if function == "poly" and len(given) == 2 and not given[1].columns:
        keywords.append(("degree", given.pop()))
    written = _by_option(node, function, keywords)
    by = written.pop("by", None)
    options = {name: _literal(node, name, value) for name, value in written.items()}
    if len(given) == 1 and given[0].function == LIST:
        given = list(given[0].operands)
    columns = list(map(as_argument, given))
    if node.value != "te" or not columns:
        _check_count(node, _parameters(function), len(columns))
        return [Call(function, columns, options)], by
    margins = [Call(function, [column], dict(options)) for column in columns]
    if isinstance(sizes := options.get("size"), list):
        if len(sizes) != len(margins):
            raise node.mistake("te takes one size, or one for each column.")
        for margin, size in zip(margins, sizes, strict=True):
            margin.options["size"] = size
    return margins, by


@functools.cache
def _parameters(function: str) -> list[str]:
    if function in CATEGORIES:
        return ["column", *CATEGORIES[function]]
    own = inspect.signature(_CLASSES[function]).parameters
    return [*own, "by"] if function == "s" else list(own)


def _by_option(node: Expr, function: str, keywords: list[tuple[str, Expr]]) -> dict[str, Expr]:
    allowed = [name for name in _parameters(function) if name not in ("column", "columns")]
    found = {}
    for keyword, value in keywords:
        if (name := _ALIASES.get(keyword, keyword)) not in allowed:
            fault = f"{node.value} has no option {keyword[:40]!r}."
            raise node.mistake(f"{fault} It takes {listing(allowed)}.")
        if name in found:
            raise node.mistake(f"{name} is given twice.")
        found[name] = value
    return found


def _literal(call: Expr, name: str, node: Expr) -> Any:
    if node.function == LIST or (node.function, node.value) == (CALL, "c"):
        return [_literal(call, name, item) for item in node.operands]
    if node.function == BRACKETS and node.text[:-1].rstrip().endswith(","):  # a tuple of one
        return [_literal(call, name, node.operands[0])]
    if node.function == TEXT:
        return node.value
    if node.text == "None":
        return None
    if node.columns:
        raise call.mistake(
            f"{name} must be written out: a number, text in quotes, True, False, None or a list "
            "of those. A formula has no variables."
        )
    return computed(node).value if node.operands else node.value


def _check_count(node: Expr, parameters: list[str], count: int) -> None:
    name = node.value
    if "columns" in parameters:
        if not count:
            raise node.mistake(f"{name} needs its columns, as in {name}(x, z).")
    elif "column" not in parameters:
        if count:
            raise node.mistake(f"{name} reads no column.")
    elif count != 1:
        raise node.mistake(
            f"{name} reads one column, not {count}. Options go by keyword, and a product is "
            f"{name}(x):{name}(z)."
        )
