"""From text such as "a - 2 * b" to a linear combination of coefficients."""

import numpy as np

from eqk._design.design import Design
from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._posterior.questions import Contrast, unit_of
from eqk._rows.expression import BRACKETS, CALL, COLUMN, CROSS, NUMBER, Expr
from eqk._rows.grammar import computed, read
from eqk._support.errors import listing

_SIGNS = frozenset("+-*/^=<>`")
_NAMES_SHOWN = 8
_LINEAR = "Add and subtract coefficients and numbers, and multiply or divide by numbers."
_AGAINST_ZERO = "Each estimate is tested against 0. To test that a equals b, write a - b."


def first_names(design: Design) -> str:
    """List the features for a message, without naming more of them than it shows."""
    names = [design.name_of(1 + j) for j in range(min(design.width, _NAMES_SHOWN))]
    more = f" and {rest:,} more" if (rest := design.width - len(names)) else ""
    return listing(names, _NAMES_SHOWN) + more


def is_combination(text: str) -> bool:
    """Return whether text that names nothing was meant for one, and is not just a wrong name."""
    try:
        tree = read(text)
    except ValueError:
        return not _SIGNS.isdisjoint(text)
    return tree.function not in (COLUMN, CALL, CROSS) or not _SIGNS.isdisjoint(text)


def of_text(solution: Solution, text: str, argument: str) -> Contrast:
    """Return the combination, or raise a ValueError that points into the text."""
    try:
        tree = read(text)
        with np.errstate(all="ignore"):
            form = _form(solution, tree)
        if not np.isfinite(form).all():
            raise tree.mistake("This overflows float64.")
        if not form[:-1].any():
            raise tree.mistake("This depends on no coefficient.")
    except ValueError as error:
        way = f" {_AGAINST_ZERO}" if "=" in text else ""
        raise ValueError(
            f"{argument} is no coefficient's name, nor a linear combination of them.{way} {error}"
        ) from None
    return Contrast(solution, form[:-1], text, form[-1], unit_of(solution, form[:-1]))


def _form(solution: Solution, node: Expr) -> Array:
    """Return a node's factor for each input, and then its constant."""
    function, operands = node.function, node.operands
    if not node.columns:
        if (number := computed(node)).function != NUMBER:
            raise node.mistake(f"This is no number. {_LINEAR}")
        return np.append(np.zeros(solution.design.layout.depth), float(number.value))
    if function in (COLUMN, CALL, CROSS):
        return _coefficient(solution, node)
    if function in ("+", BRACKETS):
        return sum((_form(solution, operand) for operand in operands), np.array(0.0))
    if function == "-":
        return -_form(solution, operands[0])
    if function not in ("*", "/"):
        raise node.mistake(f"This is not linear. {_LINEAR}")
    form = _form(solution, operands[0])
    for place, operand in enumerate(operands[1:], 1):
        other = _form(solution, operand)
        if operand.columns:
            if function == "/" or any(own.columns for own in operands[:place]):
                raise operand.mistake(f"With this it is not linear. {_LINEAR}")
            form, other = other, form
        if function == "/" and not other[-1]:
            raise operand.mistake("This divides by 0.")
        form = form / other[-1] if function == "/" else form * other[-1]
    return form


def _coefficient(solution: Solution, node: Expr) -> Array:
    design, sign = solution.design, 1
    first, *others = node.operands if node.function == CROSS else [node]
    while first.function in ("+", "-") and len(first.operands) == 1:  # -x:g is read as (-x):g
        sign, first = -sign if first.function == "-" else sign, first.operands[0]
    name = CROSS.join(o.value if o.function == COLUMN else o.text for o in (first, *others))
    form, found = np.zeros(design.layout.depth + 1), design.inputs_named(name)
    if len(found) == 1:
        form[found] = sign
    elif found:
        raise node.mistake(f"This names {len(found)} features. Use post.contrast(coef=position).")
    elif name == "intercept" and solution.intercept:
        form[:-1] = sign * solution.intercept_row
    else:
        way = _LINEAR if node.function == CALL else "Put an odd name in backticks."
        raise node.mistake(f"This is none of the coefficients {first_names(design)}. {way}")
    return form
