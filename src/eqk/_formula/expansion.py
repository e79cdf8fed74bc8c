"""Multiplying out a formula's operators, within a limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from eqk._formula.factors import Leaf
from eqk._formula.syntax import MOST_FACTORS, POWER_SIGNS, kind_of, mistake

if TYPE_CHECKING:
    from formulaic.parser.types import ASTNode, Token

MOST_TERMS = 10_000
_MOST_STEPS = 20 * MOST_TERMS  # terms made or moved, repeats included: a fraction of a second

Product = tuple[Leaf, ...]


@dataclass
class Expansion:
    """A sum of products, in the order written."""

    token: Token  # the last one in it, for errors
    products: dict[frozenset[Leaf], Product] = field(default_factory=dict)
    intercept: bool | None = None  # None if it says nothing of one


class Expander:
    """Turns a tree into an `Expansion`."""

    def __init__(self, factors_of: Callable[[Token], list[Leaf]]) -> None:
        self._factors_of = factors_of  # a name or a call has one, and the dot many
        self._steps = 0

    def expand(self, tree: ASTNode | Token) -> Expansion:
        """Go down the left edge in a loop, since a long sum is as deep as it is long."""
        nodes = []
        while hasattr(tree, "operator"):
            nodes.append(tree)
            tree = next(iter(tree.args))
        left = self._leaf(tree)
        for node in reversed(nodes):
            symbol, (_, *others) = node.operator.symbol, node.args
            if not others:
                left = self._apply(symbol, Expansion(left.token), left)
            elif symbol in POWER_SIGNS:
                left = self._power(left, others[0])
            else:
                left = self._apply(symbol, left, self.expand(others[0]))
        return left

    def _leaf(self, token: Token) -> Expansion:
        if kind_of(token) == "value" and token.token in ("0", "1"):
            return Expansion(token, intercept=token.token == "1")
        if kind_of(token) == "value" and token.token != ".":
            raise mistake(
                token,
                "A formula has no numbers but 1 and 0, for an intercept or none, and no text in "
                "quotes. Put an odd column name in backticks.",
            )
        return self._add(Expansion(token), ((factor,) for factor in self._factors_of(token)))

    def _apply(self, symbol: str, left: Expansion, right: Expansion) -> Expansion:
        """Combine two expansions, reusing the left one."""
        left.token = right.token
        if symbol in ("+", "-") and right.intercept is not None:
            left.intercept = right.intercept if symbol == "+" else not right.intercept
        if symbol == "+":
            return self._add(left, right.products.values())
        if symbol == "-":
            for key in right.products:
                left.products.pop(key, None)
            return left
        if symbol == "in":
            left, right = right, left
        firsts, seconds = _multiplied(left), _multiplied(right)
        if symbol in ("/", "in"):
            self._count(left, len(firsts))
            parent = tuple(dict.fromkeys(factor for product in firsts for factor in product))
            return self._add(left, (parent + second for second in seconds))
        start = self._add(left, seconds) if symbol == "*" else Expansion(right.token)
        return self._add(start, (first + second for first in firsts for second in seconds))

    def _power(self, base: Expansion, power: Token) -> Expansion:
        base.token = power
        terms = latest = _multiplied(base)
        self._count(base, len(terms))
        for _ in range(int(power.token) - 1):
            known = len(base.products)
            self._add(base, (first + second for first in latest for second in terms))
            latest = list(base.products.values())[known:]
        return base

    def _add(self, total: Expansion, products: Iterable[Product]) -> Expansion:
        for product in products:
            self._count(total, 1)
            if (key := frozenset(product)) not in total.products:
                total.products[key] = tuple(dict.fromkeys(product))
            if len(key) > MOST_FACTORS:
                raise mistake(total.token, f"A product may have {MOST_FACTORS} factors at most.")
            if len(total.products) > MOST_TERMS:
                raise _too_large(total)
        return total

    def _count(self, total: Expansion, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise _too_large(total)


def _multiplied(expansion: Expansion) -> list[Product]:
    if expansion.intercept is not None:
        raise mistake(
            expansion.token,
            "A 1 or a 0 cannot be part of a product. Add it on its own, as in 0 + a*b.",
        )
    return list(expansion.products.values())


def _too_large(expansion: Expansion) -> ValueError:
    return mistake(
        expansion.token,
        f"Here the formula expands past the limit of {MOST_TERMS:,} terms. Use fewer factors or a "
        "lower power, or give a basis.",
    )
