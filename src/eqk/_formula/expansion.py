"""Multiplying out a formula's operators, within a limit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from eqk._formula.factors import Leaf, Product
from eqk._rows.expression import BRACKETS, CALL, COLUMN, KEYWORD, LIST, NUMBER, TEXT, Expr

_MOST_TERMS = 10_000
_MOST_FACTORS = 16  # in one product; with all its margins, that many are far past the other limit
_MOST_STEPS = 20 * _MOST_TERMS  # terms made or moved, repeats included: a fraction of a second
BARS = ("|", "||")
SHAPE = 'A formula reads "targets ~ terms", or "targets ~ terms | categories".'


@dataclass
class Expansion:
    """A sum of products, in the order written."""

    node: Expr  # the last one in it, for errors
    products: dict[frozenset[Leaf], Product] = field(default_factory=dict)
    intercept: bool | None = None  # None if it says nothing of one


class Expander:
    """Turns a tree into an `Expansion`."""

    def __init__(self, products_of: Callable[[Expr], list[Product]], *, after_bar: bool) -> None:
        self._products_of = products_of  # a name or a call has one, and the dot many
        self._after_bar = after_bar
        self._steps = 0

    def expand(self, node: Expr) -> Expansion:
        """Return the terms that a node stands for."""
        function, operands = node.function, node.operands
        if function == NUMBER and node.text in ("0", "1"):
            return Expansion(node, intercept=node.text == "1")
        if function in (COLUMN, CALL, NUMBER, TEXT):
            return self._add(Expansion(node), self._products_of(node))
        if function == BRACKETS and operands[0].function in BARS and not self._after_bar:
            return self._add(Expansion(node), self._products_of(operands[0]))
        if function == "-":
            if (removed := self.expand(operands[0])).products:
                raise node.mistake("There is no term to remove here. To negate, write I(-x).")
            return self._apply("-", Expansion(node), removed)
        if function == "^":
            if operands[1].columns and self._after_bar:  # fixest's firm^year
                function = ":"
            else:
                return self._power(node)
        if function not in (BRACKETS, "+", "*", "/", ":", "%in%"):
            raise _out_of_place(node)
        left = self.expand(operands[0])
        for operand in operands[1:]:
            if function == "+" and operand.function == "-":
                left = self._apply("-", left, self.expand(operand.operands[0]))
            else:
                left = self._apply(function, left, self.expand(operand))
        return left

    def _apply(self, sign: str, left: Expansion, right: Expansion) -> Expansion:
        """Combine two expansions, reusing the left one."""
        left.node = right.node
        if sign in ("+", "-") and right.intercept is not None:
            left.intercept = right.intercept if sign == "+" else not right.intercept
        if sign == "+":
            return self._add(left, right.products.values())
        if sign == "-":
            for key in right.products:
                left.products.pop(key, None)
            return left
        if sign == "%in%":
            left, right = right, left
        firsts, seconds = _multiplied(left), _multiplied(right)
        if sign in ("/", "%in%"):
            self._count(left, len(firsts))
            firsts = [tuple(dict.fromkeys(factor for product in firsts for factor in product))]
        start = left if sign in ("*", "/") else Expansion(right.node)
        if sign == "*":
            self._add(start, seconds)
        return self._add(start, (first + second for first in firsts for second in seconds))

    def _power(self, node: Expr) -> Expansion:
        written, power = node.operands
        base = self.expand(written)
        terms = latest = _multiplied(base)
        if len(terms) < 2 and "." not in written.columns:
            example = node.text if written.function == COLUMN and len(node.text) < 40 else "x^2"
            raise node.sign.mistake(
                f"For a power of a column, write I({example}). Outside I(), R would drop the power "
                f"and fixest would keep it. A power of a sum of terms is from 1 to {_MOST_FACTORS}."
            )
        if power.text not in map(str, range(1, _MOST_FACTORS + 1)):
            raise node.sign.mistake(
                f"A power of terms is one whole number from 1 to {_MOST_FACTORS}, as in "
                "(a + b + c)^2. For a power of a column, write I(x^2)."
            )
        base.node = power
        self._count(base, len(terms))
        for _ in range(power.value - 1):
            known = len(base.products)
            self._add(base, (first + second for first in latest for second in terms))
            latest = list(base.products.values())[known:]
        return base

    def _add(self, total: Expansion, products: Iterable[Product]) -> Expansion:
        for product in products:
            self._count(total, 1)
            if (key := frozenset(product)) not in total.products:
                total.products[key] = tuple(dict.fromkeys(product))
            if len(key) > _MOST_FACTORS:
                raise total.node.mistake(f"A product may have {_MOST_FACTORS} factors at most.")
            if len(total.products) > _MOST_TERMS:
                raise _too_large(total)
        return total

    def _count(self, total: Expansion, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise _too_large(total)


def _multiplied(expansion: Expansion) -> list[Product]:
    if expansion.intercept is not None:
        raise expansion.node.mistake(
            "A 1 or a 0 cannot be part of a product. Add it on its own, as in 0 + a*b."
        )
    return list(expansion.products.values())


def _too_large(expansion: Expansion) -> ValueError:
    return expansion.node.mistake(
        f"Here the formula expands past the limit of {_MOST_TERMS:,} terms. Use fewer factors or a "
        "lower power, or give a basis."
    )


def _out_of_place(node: Expr) -> ValueError:
    if node.function in (LIST, KEYWORD):
        return node.mistake("A formula joins its terms with +, and groups them in round brackets.")
    if node.function in BARS:
        return node.sign.mistake(
            "This bar is out of place. A formula has one before its absorbed categories, and "
            "others only in terms such as (1 | g), (x | g) and (x || g)."
        )
    if node.function == "~":
        return node.sign.mistake(f"This ~ is out of place. {SHAPE}")
    return node.mistake("This computes a column, so put I() around it.")
