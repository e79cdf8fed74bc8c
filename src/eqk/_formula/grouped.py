"""lme4's terms, such as (1 | g), (x | g), (x || g) and (1 | a/b)."""

from dataclasses import replace

from eqk._formula.expansion import Expander
from eqk._formula.factors import Leaf, LeafReader, Product
from eqk._rows.expression import Expr
from eqk._rows.grammar import read
from eqk.basis import Linear
from eqk.basis._categorical import with_slopes

_SHAPE = "In (x | g), slopes stand before the bar, and after it the columns that group the rows."


def grouped(node: Expr, reader: LeafReader) -> list[Product]:
    """Return the terms of a bar in brackets."""
    if len(node.operands) > 2:
        raise node.mistake(_SHAPE)

    def column(leaf: Expr) -> list[Product]:
        if reader.is_term(leaf) or leaf.text == ".":
            raise leaf.mistake(f"{_SHAPE} For a term by level, multiply it, as in s(x):re(g).")
        return [(reader.column(leaf),)]

    left, right = (Expander(column, after_bar=True).expand(side) for side in node.operands)
    has_constant = left.intercept is not False
    slopes = [_slope(product, reader) for product in left.products.values()]
    if right.intercept is not None or not right.products or not (slopes or has_constant):
        raise node.mistake(_SHAPE)
    found: list[Product] = []
    for product in right.products.values():
        names = [leaf.columns[0] for leaf in product]
        if node.function == "||" or has_constant + len(slopes) == 1:
            random = tuple(
                Leaf("re", (n,), "", reader.category([n], alpha=None), node) for n in names
            )
            found += [random] * has_constant + [(slope, *random) for slope in slopes]
        else:
            columns = [slope.columns[0] for slope in slopes]
            term = with_slopes(reader.category(names, alpha=None), columns, has_constant)
            found.append((Leaf("|", (*columns, *names), str(has_constant), term, node),))
    return found


def _slope(product: Product, reader: LeafReader) -> Leaf:
    """Return a product of columns as one column of numbers."""
    for leaf in product:
        hint = f' Or name each level but one, as in (I({leaf.node.text} == "b") | g).'
        reader.require_numbers("A slope", leaf.columns[0], leaf.node, hint)
    leaf = product[0]
    if len(product) > 1:
        leaf = reader.column(read(f"I({' * '.join(own.node.text for own in product)})"))
    return replace(leaf, function="", term=Linear(leaf.columns[0], alpha=0), is_bare=False)
