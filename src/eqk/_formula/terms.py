"""A formula's three sides as targets, terms and absorbed categories."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from eqk._data import Column, Rows
from eqk._data.derived import crossed
from eqk._formula.calls import COLUMN_FORMS, Reference
from eqk._formula.expansion import Expander, Product
from eqk._formula.factors import STRAY_TEXT, Leaf, LeafReader
from eqk._formula.syntax import kind_of, mistake, parse
from eqk.basis import Basis, Term
from eqk.basis._categorical import formula_category

if TYPE_CHECKING:
    from formulaic.parser.types import ASTNode, Token


class Formula(NamedTuple):
    """What a formula asks for."""

    rows: Rows  # with its targets
    basis: Basis
    intercept: bool | None  # None if it says nothing of one
    guessed: frozenset[str]  # the columns that are categories only because they hold text
    n_slopes: int  # the bare columns of numbers


def is_formula(y: Any, rows: Rows) -> bool:
    """Return whether y holds a ~ and names no column."""
    if not (isinstance(y, str) and "~" in y):
        return False
    schema = rows.source.schema
    if not schema.named:
        raise ValueError(f"y is a formula, which names columns, but {rows.name} is not a table.")
    return y not in schema.names and y not in schema.stored(schema.columns)


def left_side(text: str, rows: Rows) -> str | list[str]:
    """Return the y that a formula's left side stands for."""
    return _as_y(_targets(parse(text).targets, LeafReader(rows)))


def read_formula(text: str, rows: Rows) -> Formula:
    """Read a formula against the columns of some rows, without a pass over them."""
    sides, reader = parse(text), LeafReader(rows)
    targets = _targets(sides.targets, reader)
    rows = rows.beside(y=_as_y(targets))
    absorbed = [] if sides.absorbed is None else _absorbed(sides.absorbed, reader)
    spoken_for = {*targets, *(factor for product in absorbed for factor in product)}
    taken = {origin for factor in spoken_for for origin in factor.origins}

    dotted: list[Leaf] = []

    def factors_of(token: Token) -> list[Leaf]:
        if not _is_dot(token):
            return [reader.factor(token)]
        if not dotted:
            others = [c for c in rows.schema.columns if c not in taken]
            dotted.extend(reader.column(Reference(c, c), token) for c in _whole(others, rows))
        return dotted

    right = Expander(factors_of).expand(sides.terms)
    # By degree, as in R, so that a product follows its margins.
    products = sorted(right.products.values(), key=len)
    products = [product for product in products if not _is_absorbed(product, absorbed)]
    used = dict.fromkeys(factor for product in products for factor in product)
    _refuse_targets([*used, *(factor for product in absorbed for factor in product)], targets)
    rows.warn_of_index([factor.columns[0] for factor in dotted if factor in used])
    terms = [
        *(functools.reduce(operator.mul, (f.term for f in product)) for product in products),
        *(_absorbing(product, rows) for product in absorbed),
    ]
    if not terms and right.intercept is False:
        raise mistake(right.token, "The formula has neither terms nor an intercept.")
    guessed = frozenset(f.columns[0] for f in used if f.is_bare and f.function == "C")
    basis = Basis(term for part in terms for term in part.terms)
    return Formula(rows, basis, right.intercept, guessed, sum(not f.function for f in used))


def _whole(columns: list[Column], rows: Rows) -> list[str]:
    """Return these columns, with a list's name in place of its items if all of them are there."""
    schema = rows.source.schema
    broken = set(schema.stored(list(schema.items.keys() - set(columns))))
    names = (c if (whole := schema.stored([c])[0]) in broken else whole for c in columns)
    return list(dict.fromkeys(map(str, names)))


def _refuse_targets(factors: list[Leaf], targets: list[Leaf]) -> None:
    names = {target.columns[0] for target in targets}
    for factor in factors:
        if both := names.intersection(factor.columns):
            raise mistake(factor.token, f"{min(both)!r} is a target, so it cannot be a term too.")


def _is_dot(token: Token) -> bool:
    return kind_of(token) == "value" and token.token == "."


def _columns_only(tree: ASTNode | Token, reader: LeafReader, rule: str) -> list[Product]:
    """Expand a side that has no place for a dot or an intercept."""

    def factors_of(token: Token) -> list[Leaf]:
        if _is_dot(token):
            raise mistake(token, rule)
        return [reader.factor(token)]

    side = Expander(factors_of).expand(tree)
    if side.intercept is not None or not side.products:
        raise mistake(side.token, rule)
    return list(side.products.values())


def _targets(tree: ASTNode | Token, reader: LeafReader) -> list[Leaf]:
    rule = f"Before the ~ stand the targets, joined by +. Each is {COLUMN_FORMS}."
    products = _columns_only(tree, reader, rule)
    for product in products:
        if len(product) > 1 or not product[0].is_bare:
            raise mistake(product[-1].token, rule)
        if reader.holds_labels(name := product[0].columns[0]):
            fault = f"A target needs numbers, but {name!r} holds labels. {STRAY_TEXT}"
            raise mistake(product[0].token, fault)
    return [product[0] for product in products]


def _as_y(targets: list[Leaf]) -> str | list[str]:
    names = [factor.columns[0] for factor in targets]
    return names[0] if len(names) == 1 else names


def _absorbed(tree: ASTNode | Token, reader: LeafReader) -> list[Product]:
    """Return the products after the bar, but for those that another holds."""
    rule = "After the bar stand columns to take as categories, as in | firm + year or | firm:year."
    products: dict[frozenset[str], Product] = {}
    for product in _columns_only(tree, reader, rule):
        for factor in product:
            if factor.function not in ("", "C") or factor.options:
                raise mistake(factor.token, rule)
        products.setdefault(_columns_of(product), product)
    widest: list[frozenset[str]] = []
    for columns in sorted(products, key=len, reverse=True):
        if not any(columns < other for other in widest):
            widest.append(columns)
    return [product for columns, product in products.items() if columns in widest]


def _columns_of(product: Product) -> frozenset[str]:
    return frozenset(factor.columns[0] for factor in product)


def _is_absorbed(product: Product, absorbed: list[Product]) -> bool:
    """Return whether a product of flat categories adds nothing to those after the bar."""
    if any(factor.function != "C" for factor in product):
        return False
    return any(_columns_of(product) <= _columns_of(other) for other in absorbed)


def _absorbing(product: Product, rows: Rows) -> Term:
    columns = list(dict.fromkeys(factor.columns[0] for factor in product))
    if len(columns) > 1:
        return formula_category(crossed(columns, rows.source.schema.names), absorbed=True)
    return formula_category(columns[0], declared=rows.declared_levels(columns[0]), absorbed=True)
