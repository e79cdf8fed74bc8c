"""How much of the rest's uncertainty each level takes on."""

from collections.abc import Callable

import numpy as np

from eqk._forms.covariance import SPARSE_ENOUGH
from eqk._forms.levels.level_rows import LevelRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.linalg import outer_gram
from eqk._support.errors import overflow


def row_norms(
    rows: LevelRows, coupling: Array, square: Callable[[], Array] | None = None
) -> Callable[[Array], Array]:
    """Return a function from a mix (slots, levels) to each level's ‖mix·rows·coupling‖².

    `square` gives coupling·couplingᵀ, if the caller can do so cheaply.
    """
    root, covariance = rows.arranged(coupling), None
    if SPARSE_ENOUGH * (rows.n_dense + len(rows.columns) / max(rows.n_levels, 1)) < len(coupling):
        matrix = outer_gram(coupling) if square is None else square()
        covariance = rows.arranged_square(matrix)
    nothing = np.zeros(len(root) + 1)

    def norms(mix: Array) -> Array:
        squares = np.zeros(rows.n_levels)

        def task(slab: slice, own: LevelRows) -> None:
            block, dots = own.mixed(mix[None, :, slab]).block(0), np.empty(own.n_levels)
            if kernels().norms(block, root, covariance, nothing, squares[slab], dots).status:
                raise overflow()

        if coupling.size:
            rows.by_slab(task)
        return squares

    return norms
