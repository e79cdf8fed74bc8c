"""The derivative of a derived column, by the chain rule."""

from collections.abc import Callable

import numpy as np

from eqk._numerics.block import Array
from eqk._rows.expression import COLUMN, Expr
from eqk._rows.kinds import Column, Holds

_RATES: dict[str, Callable[[Array], Array | float]] = {
    "-": lambda u: -1.0,
    "log": lambda u: 1 / u,
    "log1p": lambda u: 1 / (1 + u),
    "exp": np.exp,
    "sqrt": lambda u: 0.5 / np.sqrt(u),
    "abs": np.sign,
}


def moves_with(node: Expr, column: Column) -> bool:
    """Return whether it changes with a column in any other way than by steps."""
    if node.function == COLUMN:
        return bool(node.value == column)
    return node.holds != Holds.TRUTH and any(moves_with(o, column) for o in node.operands)


@np.errstate(all="ignore")
def derivative(node: Expr, column: Column, value: Callable[[Expr], Array]) -> Array | float:
    """Return it for each row, given the `value` of any node. That of a step is 0."""
    if not moves_with(node, column):
        return 0.0
    if node.function == COLUMN:
        return 1.0
    if node.function == "+":
        return sum((derivative(operand, column, value) for operand in node.operands), 0.0)
    first, *others = node.operands
    u, du = value(first), derivative(first, column, value)
    if not others:
        return _chained(_RATES[node.function](u), du)
    for operand in others:
        v, dv = value(operand), derivative(operand, column, value)
        if node.function == "*":
            u, du = u * v, du * v + u * dv
        elif node.function == "/":
            u, du = u / v, (du - u / v * dv) / v
        else:
            u, du = u**v, _chained(_chained(u ** (v - 1), v), du) + _chained(np.log(u), u**v * dv)
    return du


def _chained(outer: Array | float, inner: Array | float) -> Array:
    """What stands still moves nothing, even where the outer rate is not finite."""
    return np.where(inner == 0, 0, outer * inner)
