"""The residuals of held rows, which need no subtraction.

With H = (K + I)⁻¹ for the weighted rows, the weighted residuals are H·t and 1 − hₙ is Hₙₙ. Both
keep their digits as a fit nears interpolation, where t − φᵀm and 1 − ω·‖ψ‖² cancel.
"""

from typing import NamedTuple

import numpy as np

from eqk._forms.dual.weighted import WeightedRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block

_SAME = 1e-12  # of a typical key: far more than its rounding, far less than between two rows


class HeldResiduals(NamedTuple):
    """Each held row's 1 − h and residuals, and a key by which to know it in any order."""

    probe: Array  # (depth, 1): the features' part of a key
    origin: Array  # the shift of the targets
    mix: Array  # the same for the targets and, last, log ω
    keys: Array  # in rising order, as are the rows below
    remainders: Array
    residuals: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, rows: WeightedRows, inverse: Array) -> "HeldResiduals":
        """`inverse` is a root of H."""
        held = rows.held
        shift = held.shift[held.depth :]
        origin, targets = (
            (shift, held.targets) if rows.intercept else (0 * shift, held.targets + shift)
        )
        squares = (held.diagonal if rows.intercept else held.raw_squares()) / held.weight
        factors = np.random.default_rng(0).uniform(-1, 1, len(squares) + 1)
        factors[:-1] /= np.sqrt(np.where(squares > 0, squares, 1) * len(squares))
        probe, mix = factors[: held.depth, None].copy(), factors[held.depth :]
        keys = (held.times(probe) + rows.offset @ probe)[:, 0]
        keys += np.column_stack([targets, np.log(held.weights)]) @ mix
        residuals = inverse @ (inverse.T @ rows.targets()) / rows.roots
        order = np.argsort(keys)
        remainders = np.square(inverse).sum(axis=1)
        return cls(probe, origin, mix, keys[order], remainders[order], residuals[order])

    @np.errstate(all="ignore")
    def find(self, block: Block, targets: Array) -> tuple[Array, Array]:
        """Return which of a block's rows are held, and where."""
        keys, targets = np.empty((block.n, 1)), targets.reshape(block.n, -1) - self.origin
        kernels().project(block.plain(), self.probe, keys, np.nan)
        weights = np.ones(block.n) if block.weights is None else block.weights.astype(np.float64)
        keys = keys[:, 0] + np.einsum("ij,j", np.column_stack([targets, np.log(weights)]), self.mix)
        places = np.minimum(np.searchsorted(self.keys, keys - _SAME), len(self.keys) - 1)
        found = np.flatnonzero(np.abs(self.keys[places] - keys) <= _SAME)
        return found, places[found]
