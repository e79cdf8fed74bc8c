"""Leverages that the caller already has, checked against a sample of each chunk's rows."""

from typing import Any

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._influence.diagnostics import Diagnostics
from eqk._matrix.row_pass import Recipe
from eqk._numerics.block import Array, Block
from eqk._rows import Chunk
from eqk._sources import Rows

_SAMPLE_ROWS = 16
_AGREEMENT = 1e-6  # relative, so that values stored as float32 pass


def with_leverage(rows: Rows, leverage: Any) -> Rows:
    """Put leverages beside the rows and, if they come with them, one target's residuals."""
    if not isinstance(leverage, Diagnostics):
        return rows.beside(leverage=leverage)
    if leverage.residual.ndim == 2:
        return rows.beside(leverage=leverage.leverage)
    return rows.beside(leverage=leverage.leverage, residual=leverage.residual)


def _sample(leverage: Array, weights: Array | None) -> Array:
    """Return the extremes, every implausible value, and a few rows in no regular pattern."""
    is_usual = (leverage > 0) & (leverage <= 1)
    extremes = [np.where(is_usual, sign * leverage, -2).argmax() for sign in (1, -1)]
    if weights is not None:
        is_usual = np.where(weights == 0, leverage == 0, is_usual)
    drawn = np.random.default_rng(len(leverage)).integers(len(leverage), size=_SAMPLE_ROWS)
    return np.unique(np.concatenate([extremes, drawn, np.flatnonzero(~is_usual)]))


def checked_measures(
    model: RowModel, recipe: Recipe, chunk: Chunk, block: Block
) -> tuple[Array, Array]:
    """Return a chunk's leverages and residuals, as `RowModel.measure` would write them."""
    given, residual = chunk.side("leverage"), chunk.side("residual")
    assert given is not None
    leverage = given.astype(np.float64)
    if not chunk.n:
        return leverage, np.empty(0)
    places = _sample(leverage, block.weights)
    part = chunk.part(places, chunk.start)
    part.sides = {k: side for k, side in part.sides.items() if k not in ("leverage", "residual")}
    h, e = np.empty((2, part.n))
    model.measure(part, recipe.plain_block(part), h, e)
    agrees = np.isclose(leverage[places], h, _AGREEMENT, model.tolerance, equal_nan=True)
    if not agrees.all():
        row = int(agrees.argmin())
        raise ValueError(
            f"leverage is {leverage[places[row]]:.8g} in {part.place(row)}, where this model gives "
            f"{h[row]:.8g}. Pass what diagnose gave for this model, with the rows in this order."
        )
    leverage[leverage > 1 - model.tolerance] = 1
    # Another target has the same leverages, so residuals that disagree are only set aside.
    if residual is None or not np.allclose(residual[places], e, _AGREEMENT, 0, equal_nan=True):
        residual = np.empty(chunk.n)
        model.residuals(chunk, block, residual[:, None])
    return leverage, residual
