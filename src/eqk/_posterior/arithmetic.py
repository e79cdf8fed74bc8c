"""Sums and multiples of contrasts."""

import copy
import math
import numbers
from functools import partial
from typing import Any

import numpy as np

from eqk._design.unions import union
from eqk._posterior.questions import Contrast

_Terms = list[tuple[float, Contrast]]


def renamed(contrast: Contrast, name: Any) -> Contrast:
    """Return it with another label."""
    if not isinstance(name, str):
        raise TypeError(f"name must be text, not {type(name).__name__}.")
    if len(contrast.z) != 1:
        raise ValueError(f"Only a query of one row takes a name, but it has {len(contrast.z):,}.")
    contrast = copy.copy(contrast)
    contrast.label = name
    return contrast


def added(a: Contrast, sign: int, b: Contrast) -> Contrast:
    """Return a + b or a − b. A single row goes with every row of the other."""
    if a.origin.stamp != b.origin.stamp:
        raise ValueError(
            "These queries were made by different models. Their sum would be a function of one "
            "model's coefficients, and would not compare the two. Make both with one model."
        )
    if len({len(a.z), len(b.z)} - {1}) > 1:
        raise ValueError(
            f"Queries add row by row, but these have {len(a.z):,} and {len(b.z):,} rows."
        )
    label = f"{_operand(a, ' less ')} {'+' if sign > 0 else '-'} {_operand(b)}"
    return _sum([(1, a), (sign, b)], 0, label)


def moved(a: Contrast, sign: int, constant: Any) -> Contrast:
    """Return it plus or minus a number."""
    if not (constant := sign * _number(constant)):
        return a
    label = f"{a.label} {'+' if constant > 0 else '-'} {abs(constant):g}"
    return _sum([(1, a)], constant, label)


def scaled(a: Contrast, factor: Any) -> Contrast:
    """Return it times a number."""
    factor = _number(factor)
    return _sum([(factor, a)], 0, ("-" if factor == -1 else f"{factor:g} * ") + _operand(a))


def divided(a: Contrast, divisor: Any) -> Contrast:
    """Return it over a number."""
    if not (divisor := _number(divisor)):
        raise ZeroDivisionError("A query cannot be divided by 0.")
    return _sum([(1 / divisor, a)], 0, f"{_operand(a)} / {divisor:g}")


def _number(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(
            "A query is linear in the coefficients. Add a query or a number to it, or multiply or "
            f"divide it by a number, and not {type(value).__name__}."
        )
    if not math.isfinite(value):
        raise ValueError(f"A query takes finite numbers, not {value}.")
    return float(value)


def _operand(contrast: Contrast, *loose: str) -> str:
    """Return its label, in brackets if that holds a sum."""
    is_sum = any(sign in contrast.label for sign in loose or ("+", "-", " less "))
    return f"({contrast.label})" if is_sum else contrast.label


@np.errstate(over="ignore", invalid="ignore")
def _sum(terms: _Terms, constant: float, label: str) -> Contrast:
    origin = terms[0][1].origin
    design = union(origin.design, terms[-1][1].origin.design)
    shift = np.zeros(design.layout.depth)
    shift[origin.design.places_in(design)] = origin.shift
    origin = origin._replace(design=design, shift=shift)
    error = max(own.error for _, own in terms)
    parts = [factor * np.column_stack([own.z_for(origin), own.offset]) for factor, own in terms]
    both: Any = sum(parts)
    # A row that is nothing but rounding would still get a t statistic, and perhaps a large one.
    is_lost = np.abs(both) <= error * sum(map(np.abs, parts))
    both[is_lost & is_lost[:, :-1].all(axis=1, keepdims=True) & np.isfinite(both)] = 0
    z, offset = both[:, :-1], both[:, -1] + constant
    if not np.isfinite(z).all() or np.isinf(offset).any():
        raise ValueError("The query overflows float64. Use smaller factors.")
    unit = max(abs(factor) * own.unit for factor, own in terms) or 1.0
    total = Contrast(origin, z, label, offset, unit)
    total.error = error
    if any(own.exactly for _, own in terms):
        total.exactly = partial(_value_in, terms=terms, constant=constant)
    return total


def _value_in(model: Any, terms: _Terms, constant: float) -> float:
    return constant + sum(factor * own.value_in(model) for factor, own in terms)
