"""A formula's three sides as targets, terms and absorbed categories."""

import functools
import operator
from dataclasses import replace
from typing import Any, NamedTuple

from eqk._formula.expansion import BARS, SHAPE, Expander
from eqk._formula.factors import Leaf, LeafReader, Product
from eqk._formula.grouped import grouped
from eqk._rows import Column
from eqk._rows.derived import is_readable, underlying
from eqk._rows.expression import BRACKETS, COLUMN, CROSS, KEYWORD, Expr
from eqk._rows.grammar import read
from eqk._sources import Rows
from eqk.basis import Basis
from eqk.basis._basis import features_of

_SUMS = ("+", "-", BRACKETS)


class Formula(NamedTuple):
    """What a formula asks for."""

    rows: Rows  # with its targets and its offset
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
    return not is_readable(y, schema.names) and y not in schema.stored(schema.columns)


def read_formula(text: str, rows: Rows, *, may_be_labels: bool) -> Formula:
    """Read a formula against the columns of some rows, without a pass over them."""
    (left, middle, after_bar), reader = _sides(text), LeafReader(rows)
    targets = _targets(left, reader)
    for target in () if may_be_labels else targets:
        hint = ' For two labels, such as yes and no, give family="binomial".'
        reader.require_numbers("A target", target.columns[0], target.node, hint)
    names = [target.columns[0] for target in targets]
    rows = rows.beside(y=names[0] if len(names) == 1 else names)
    offsets = _offsets(middle, reader)
    if offsets and rows.has("offset"):
        raise offsets[0].mistake("The formula has an offset(), so leave out offset.")
    added = [_added(offset, reader) for offset in offsets]
    rows = rows.beside(offset=_sum_of(added, reader))
    absorbed = [] if after_bar is None else _absorbed(after_bar, reader)
    fixed = [factor for product in absorbed for factor in product]
    dotted: list[Leaf] = []

    def products_of(node: Expr) -> list[Product]:
        if any(node is offset for offset in offsets):
            return []
        if node.function in BARS:
            return grouped(node, reader)
        if node.text != ".":
            return [reader.product(node)]
        if not dotted:
            taken = set(underlying(_columns_of((*targets, *fixed)), rows.source.schema.names))
            others = _whole([c for c in rows.schema.columns if c not in taken], rows)
            dotted.extend(reader.column(replace(node, value=column)) for column in others)
        return [(factor,) for factor in dotted]

    right = Expander(products_of, after_bar=False).expand(middle)
    # By degree, as in R, so that a product follows its margins.
    products = sorted(right.products.values(), key=len)
    products = [product for product in products if not _is_absorbed(product, absorbed)]
    used = dict.fromkeys(factor for product in products for factor in product)
    _refuse_targets([*used, *fixed, *added], targets)
    terms = [
        *(_multiplied(product, reader) for product in products),
        *(reader.category(_columns_of(product), origin="bar") for product in absorbed),
    ]
    if not terms and right.intercept is False:
        raise right.node.mistake("The formula has neither terms nor an intercept.")
    guessed = frozenset(f.columns[0] for f in used if f.is_bare and f.function == "C")
    basis = Basis(term for part in terms for term in part.terms)
    return Formula(rows, basis, right.intercept, guessed, sum(not f.function for f in used))


def _sides(text: str) -> tuple[Expr, Expr, Expr | None]:
    """Return the trees of `targets ~ terms | categories`."""
    tree = read(text)
    if tree.function != "~":
        raise tree.mistake(f"y is neither a column nor a formula. {SHAPE}")
    left, right = _two_operands(tree)
    return (left, *_two_operands(right)) if right.function == "|" else (left, right, None)


def _two_operands(node: Expr) -> tuple[Expr, Expr]:
    first, second, *more = node.operands
    if more:
        sign = replace(node, operands=(second, *more)).sign
        raise sign.mistake(f"This {node.function} is out of place. {SHAPE}")
    return first, second


def _offsets(node: Expr, reader: LeafReader) -> list[Expr]:
    """Return the calls of offset() that a sum adds."""
    if node.function in ("+", BRACKETS):
        return [offset for operand in node.operands for offset in _offsets(operand, reader)]
    return [node] if reader.is_term(node) and node.value == "offset" else []


def _added(offset: Expr, reader: LeafReader) -> Leaf:
    """Return the column in a call of offset()."""
    if len(offset.operands) != 1 or offset.operands[0].function == KEYWORD:
        raise offset.mistake("offset takes one column, as in offset(log(years)).")
    column = reader.column(offset.operands[0])
    reader.require_numbers("An offset", column.columns[0], offset)
    return column


def _sum_of(added: list[Leaf], reader: LeafReader) -> str | None:
    """Return the name of the column that some offsets add up to. As in R, a repeat counts once."""
    distinct = list({column.columns[0]: column for column in added}.values())
    if len(distinct) > 1:
        distinct = [reader.column(read(" + ".join(f"({own.node.text})" for own in distinct)))]
    return distinct[0].columns[0] if distinct else None


def _multiplied(product: Product, reader: LeafReader) -> Basis:
    """Return a product's term. Its random effects become one, of the combinations that occur."""
    terms: list[Basis] = [factor.term for factor in product]
    random = tuple(f for f in product if f.function == "re" and f.term.alpha != 0)
    if len(random) > 1:
        alpha = sum(factor.term.alpha or 0 for factor in random) or None
        terms = [factor.term for factor in product if factor not in random]
        floor = all(features_of(factor.term).floor for factor in random)
        merged = reader.category(_columns_of(random), alpha=alpha, floor=floor)
        terms.insert(product.index(random[0]), merged)
    return functools.reduce(operator.mul, terms)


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
            raise factor.node.mistake(f"{min(both)!r} is a target, so it cannot be a term too.")


def _targets(side: Expr, reader: LeafReader) -> list[Leaf]:
    """Return the columns that a + joins, or else the one column that the side computes."""
    signs = _signs(side)
    if len(signs) > 1:
        raise side.mistake(
            "Before the ~, a + joins targets and a - subtracts, so they cannot be mixed. Put I() "
            "around each target."
        )
    if signs == {"+"} and side.function == BRACKETS:
        raise side.mistake(
            "For a sum write I(a + b), and for several targets a + b, without brackets."
        )
    targets = []
    for node in _summands(side) if signs == {"+"} else [side]:
        if (
            reader.is_term(node)
            or node.function == CROSS
            or node.text == "."
            or not (node.columns or node.text.isalpha())
        ):
            raise node.mistake(
                "Before the ~ stand the targets, joined by +. Each is a column, or is computed "
                "from columns, as in log(y), a - b or I(y + 1)."
            )
        if node.function == "^" and node.operands[0].function == COLUMN:
            raise node.sign.mistake(f"For a power of a column, write I({node.text[:40]}).")
        targets.append(reader.column(node))
    return list(dict.fromkeys(targets))


def _signs(node: Expr) -> set[str]:
    """Return which of + and - join or negate the parts of a sum."""
    if node.function not in _SUMS:
        return set()
    signs = {sign for operand in node.operands for sign in _signs(operand)}
    if node.function == "-":
        return signs | {"-"}
    return signs | {"+" for operand in node.operands[1:] if operand.function != "-"}


def _summands(node: Expr) -> list[Expr]:
    if node.function not in _SUMS:
        return [node]
    return [summand for operand in node.operands for summand in _summands(operand)]


def _absorbed(side: Expr, reader: LeafReader) -> list[Product]:
    """Return the products after the bar, but for those that another holds."""
    rule = "After the bar stand columns to take as categories, as in | firm + year or | firm:year."

    def products_of(node: Expr) -> list[Product]:
        if node.text != ".":
            product = reader.product(node)
            if all(factor.function in ("", "C") and not factor.options for factor in product):
                return [product]
        raise node.mistake(rule)

    expansion = Expander(products_of, after_bar=True).expand(side)
    if expansion.intercept is not None or not expansion.products:
        raise expansion.node.mistake(rule)
    products: dict[frozenset[str], Product] = {}
    for product in expansion.products.values():
        products.setdefault(frozenset(_columns_of(product)), product)
    widest: list[frozenset[str]] = []
    for columns in sorted(products, key=len, reverse=True):
        if not any(columns < other for other in widest):
            widest.append(columns)
    return [product for columns, product in products.items() if columns in widest]


def _columns_of(product: Product) -> list[str]:
    return [column for factor in product for column in factor.columns]


def _is_absorbed(product: Product, absorbed: list[Product]) -> bool:
    """Return whether a product of flat categories adds nothing to those after the bar."""
    if any(factor.function != "C" for factor in product):
        return False
    return any(set(_columns_of(product)) <= set(_columns_of(other)) for other in absorbed)
