"""Conjugate gradients, for a panel of right sides at a time."""

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape, csr_input, require

PANEL = 4  # columns


def mirrored_product(
    starts: Array, columns: Array, values: Array, first: int, x: Array, out: Array
) -> None:
    """Add (a + aᵀ)·x, where a is square and has only these CSR rows, from its row `first` on."""
    a = csr_input(starts, columns, values, len(x))
    check_shape((len(x), PANEL), x=x, out=out)
    require(0 <= first <= len(x) - a.shape[0], "the rows must lie within the matrix")
    own = slice(first, first + a.shape[0])
    out[own] += a @ x
    out += a.T @ x[own]


def gram_product(
    starts: Array, columns: Array, values: Array, factor: float, x: Array, out: Array
) -> None:
    """Add factor·aᵀ·a·x, for CSR rows a."""
    a = csr_input(starts, columns, values, len(x))
    check_shape((len(x), PANEL), x=x, out=out)
    out += factor * (a.T @ (a @ x))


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

    The matrix times the direction is `diagonal` times it, plus the panels that are stacked
    in `products`, which are spoilt. `squares` are the residuals' Σ weight·r², and a column whose
    square is 0 stays as it is. The step's `lengths` are written.
    """
    n = len(diagonal)
    require(len(products) >= n > 0, "there must be a product")
    check_shape((len(products) // n * n, PANEL), products=products)
    check_shape((n,), diagonal=diagonal, weights=weights)
    check_shape((n, PANEL), x=x, residual=residual, direction=direction)
    check_shape((PANEL,), squares=squares, lengths=lengths)
    product = diagonal[:, None] * direction + products.reshape(-1, n, PANEL).sum(axis=0)
    lengths[:] = np.where(squares != 0, squares / (product * direction).sum(axis=0), 0)
    x += lengths * direction
    residual -= lengths * product
    found = np.where(squares != 0, weights @ np.square(residual), 0)
    direction *= np.where(squares != 0, found / squares, 0)
    direction += weights[:, None] * residual
    squares[:] = found
