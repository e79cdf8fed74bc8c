"""Factors that are the rows as they stand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._block import Array, Block
from eqk._data import Chunk, Rows, open_rows
from eqk._matrix.factor import Factor, Recipe
from eqk.basis import Linear

Scale = Callable[[Chunk, Block], Array]


def open_pair(
    X: Any, Y: Any, names: tuple[str, str] = ("X", "Y")
) -> tuple[Rows, Rows, tuple[bool, bool]]:
    """Open a kernel's arguments, and say of each whether it is one point."""
    first = open_rows(X, names[0])
    second = first if Y is None or Y is X else open_rows(Y, names[1])
    left = first.as_point() if first.is_vector else first
    right = left if second is first else second.as_point() if second.is_vector else second
    return left, right, (first.is_vector, second.is_vector)


def plain_factor(rows: Rows, scale: Scale | None = None) -> Factor:
    """Return the factor whose rows are these."""
    design, rows = Linear()._bound(rows)
    shift = np.zeros(design.width + 2)
    return Factor(rows, Recipe(design, shift, scale=scale, temporaries=design.width))


def plain_factors(left: Rows, right: Rows, scale: Scale | None = None) -> tuple[Factor, Factor]:
    """Return both factors of X·Yᵀ. Two tables are matched by name."""
    first = plain_factor(left, scale)
    if len(right.schema.columns) != first.rank:
        raise ValueError(
            f"{left.name} has {first.rank:,} columns, but {right.name} has "
            f"{len(right.schema.columns):,}."
        )
    return first, Factor(right.matched(first.recipe.design.columns), first.recipe)
