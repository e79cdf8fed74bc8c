"""From the arguments of a fit to rows that are ready, and to settings."""

import functools
from typing import Any, NamedTuple

import numpy as np

from eqk._design.binding import settled
from eqk._design.design import Design
from eqk._design.response import beside_offset
from eqk._fit.units import as_shown
from eqk._forms.attempts import require_fit_room, require_terms_room
from eqk._forms.problem import Settings
from eqk._forms.training import Training
from eqk._formula import is_formula, read_formula
from eqk._sources import Rows, open_rows, with_target
from eqk._support.errors import positive
from eqk.basis import Basis, Categorical, Term
from eqk.basis._basis import bind, term_of, unbound
from eqk.basis._linear import default_linear

_MANY_SLOPES = 400  # with fewer, the fit itself soon tells which of them are dependent


class Request(NamedTuple):
    """What a fit's arguments ask for, with any formula read."""

    rows: Rows
    basis: Basis | None
    intercept: bool | None = None  # what a formula says of one
    n_slopes: int = 0  # its bare columns of numbers


def read_request(
    X: Any, y: Any, weights: Any, offset: Any, basis: Basis | None, may_be_labels: bool = False
) -> Request:
    """Open rows that must have a target."""
    rows = beside_offset(open_rows(X, y=y, weights=weights), offset)
    if not is_formula(y, rows):
        return Request(with_target(rows), basis)
    if basis is not None:
        raise ValueError("y is a formula, which gives the terms. Leave out basis.")
    formula = read_formula(y, rows, may_be_labels=may_be_labels)
    asked = unbound(formula.basis).guessing(formula.guessed)
    try:
        require_terms_room(asked)
    except (MemoryError, OverflowError) as error:
        raise ValueError(f"The formula asks for too many features. {error}") from None
    return Request(
        formula.rows, Basis(map(term_of, asked.terms)), formula.intercept, formula.n_slopes
    )


def refuse_wide_formula(request: Request) -> None:
    """Refuse at once a formula's least squares on wide rows, which fails only after M×M algebra."""
    count = request.rows.known_count
    if count is not None and request.n_slopes >= max(count, _MANY_SLOPES):
        raise ValueError(
            f"The formula has {request.n_slopes:,} bare columns, whose prior is flat, and "
            f"{count:,} rows cannot determine them. For a ridge, give the target's name in place "
            "of a formula, or list the columns in Linear(...)."
        )


def has_intercept(argument: bool, written: bool | None) -> bool:
    """Return whether there is an intercept, which the argument or a formula may take away."""
    if written and not argument:
        raise ValueError("The formula has an intercept, but intercept=False. Leave one out.")
    return argument and written is not False


def _default_basis(rows: Rows) -> Basis:
    columns, text = rows.schema.columns, rows.schema.text
    if not text.intersection(columns):
        return default_linear()
    terms: list[Term] = [default_linear()] if not text.issuperset(columns) else []
    terms += [Categorical(column) for column in columns if column in text]
    asked = unbound(Basis(terms)).guessing(text)
    return Basis(map(term_of, asked.terms))


def prepare(basis: Any, rows: Rows, drop: bool, *, may_hold: bool = True) -> Training:
    """Settle a basis, or the default one, on training rows, which if wide a fit `may_hold`."""
    design, rows = _designed(basis, rows, drop, may_hold)
    require_fit_room(design, rows, may_hold=may_hold)
    return Training(rows, design, drop)


@functools.lru_cache(16)
def design_of_array(width: int, dtype: np.dtype[Any]) -> Design:
    """Return the default design for an array of numbers, which does not depend on its values."""
    return bind(default_linear(), open_rows(np.empty((0, width), dtype)))[0]


def _designed(basis: Any, rows: Rows, drop: bool, may_hold: bool) -> tuple[Design, Rows]:
    if basis is None and (array := rows.numbers) is not None:
        return design_of_array(array.shape[1], array.dtype), rows
    if basis is None:
        basis = _default_basis(rows)
    elif not isinstance(basis, Basis):
        raise TypeError(f"basis must be terms of eqk.basis joined with +, not {basis!r}.")
    require_terms_room(unbound(basis), may_hold=may_hold)
    design, rows = settled(*bind(basis, rows), drop=drop, levels=False)
    return as_shown(design), rows


def checked_alpha(alpha: Any) -> float | list[float] | None:
    if alpha is None:
        return None
    if np.ndim(alpha) == 1:
        return [positive("alpha", value, or_zero=True) for value in alpha]
    return positive("alpha", alpha, or_zero=True)


def settings_for(
    design: Design, alpha: float | list[float] | None, beta: float | None, intercept: bool
) -> Settings:
    """Give `alpha` to each penalty that has none of its own."""
    own = design.alphas
    given = alpha if isinstance(alpha, list) else [alpha] * len(own)
    if len(given) != len(own):
        raise ValueError(
            f"alpha has {len(given)} values, but the basis has {len(own)} terms, where a product "
            "counts once for each alpha that it has."
        )
    pairs = zip(own, given, strict=True)
    return Settings(tuple(usual if a is None else a for a, usual in pairs), beta, intercept)
