"""Conjugate gradients, for a panel of right sides at a time."""

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape, csr_input, require

PANEL = 4  # columns


def panel_product(
    upper_starts: Array,
    upper_columns: Array,
    upper_values: Array,
    first: int,
    starts: Array,
    columns: Array,
    values: Array,
    sign: float,
    x: Array,
    out: Array,
) -> None:
    """Write x, and beside it (u + uᵀ + sign·aᵀ·a)·x. Side by side, they are fetched together.

    Both matrices are CSR rows. u is square, and has only the upper ones, from its row `first` on.
    """
    upper = csr_input(upper_starts, upper_columns, upper_values, len(x))
    rows = csr_input(starts, columns, values, len(x))
    check_shape((len(x), PANEL), x=x)
    check_shape((len(x), 2 * PANEL), out=out)
    require(0 <= first <= len(x) - upper.shape[0], "the rows must lie within the matrix")
    own = slice(first, first + upper.shape[0])
    out[:, :PANEL], out[:, PANEL:] = x, upper.T @ x[own] + sign * (rows.T @ (rows @ x))
    out[own, PANEL:] += upper @ x


@np.errstate(all="ignore")
def conjugate_step(
    products: Array,
    diagonal: Array,
    weights: Array,
    x: Array,
    residual: Array,
    direction: Array,
    squares: Array,
    lengths: Array,
) -> None:
    """Take one step, in place, under the preconditioner whose inverse is diag(weights).

    The matrix times the direction is `diagonal` times it, plus the results of `panel_product` that
    are stacked in `products`, which are spoilt. `squares` are the residuals' Σ weight·r², and a
    column whose square is 0 stays as it is. The step's `lengths` are written.
    """
    n = len(diagonal)
    require(len(products) >= n > 0, "there must be a product")
    check_shape((len(products) // n * n, 2 * PANEL), products=products)
    check_shape((n,), diagonal=diagonal, weights=weights)
    check_shape((n, PANEL), x=x, residual=residual, direction=direction)
    check_shape((PANEL,), squares=squares, lengths=lengths)
    product = diagonal[:, None] * direction + products[:, PANEL:].reshape(-1, n, PANEL).sum(axis=0)
    lengths[:] = np.where(squares != 0, squares / (product * direction).sum(axis=0), 0)
    x += lengths * direction
    residual -= lengths * product
    found = np.where(squares != 0, weights @ np.square(residual), 0)
    direction *= np.where(squares != 0, found / squares, 0)
    direction += weights[:, None] * residual
    squares[:] = found
