"""Factors that are the rows as they stand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Recipe
from eqk._numerics.block import Array, Block
from eqk._rows import Chunk
from eqk._rows.convert import is_table_row
from eqk._sources import Rows, open_rows
from eqk.basis import Linear
from eqk.basis._basis import bind

Scale = Callable[[Chunk, Block], Array]


def open_pair(
    X: Any, Y: Any, names: tuple[str, str] = ("X", "Y")
) -> tuple[Rows, Rows, tuple[bool, bool]]:
    """Open a kernel's arguments, and say of each whether it is one point."""
    left, x_is_point = _open(X, names[0])
    right, y_is_point = (left, x_is_point) if Y is None or Y is X else _open(Y, names[1])
    return left, right, (x_is_point, y_is_point)


def _open(X: Any, name: str) -> tuple[Rows, bool]:
    if is_table_row(X):
        return open_rows(X.to_frame().T, name), True
    rows = open_rows(X, name)
    return rows.as_point() if rows.is_vector else rows, rows.is_vector


def plain_factor(rows: Rows, scale: Scale | None = None) -> Factor:
    """Return the factor whose rows are these."""
    return _factor(*bind(Linear(), rows), scale)


def _factor(design: Design, rows: Rows, scale: Scale | None) -> Factor:
    shift = np.zeros(design.layout.order)
    held = 2 * design.nonzeros if design.sparse else design.width
    return Factor(rows, Recipe(design, shift, scale=scale, temporaries=held))


def plain_factors(left: Rows, right: Rows, scale: Scale | None = None) -> tuple[Factor, Factor]:
    """Return both factors of X·Yᵀ. Two tables are matched by name."""
    first = plain_factor(left, scale)
    if len(right.schema.columns) != first.rank:
        raise ValueError(
            f"{left.name} has {first.rank:,} columns, but {right.name} has "
            f"{len(right.schema.columns):,}."
        )
    design = first.recipe.design
    matched = design.match(right)
    if right.schema.sparse == design.sparse:
        return first, Factor(matched, first.recipe)
    design = Design(design.terms, design.columns, right.schema.sparse, design.kinds)
    return first, _factor(design, matched, scale)
