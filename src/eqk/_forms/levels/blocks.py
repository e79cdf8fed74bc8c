"""Each level's own small least-squares problem, for all levels at once."""

from functools import partial
from typing import NamedTuple

import numpy as np

from eqk._forms.levels.within import Within
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.threads import run_all


class Blocks(NamedTuple):
    """Matrices (slots, slots, levels), for one penalty. Two of them act on `Within.rows`."""

    triangle: Array  # r, where rᵀr = D + Λ; a slot that is fixed, or that nothing determines, has 0
    root: Array  # r⁻¹, with zeros for such slots
    gain: Array  # from the rows' residuals to the level's coefficients
    leftover: Array  # to the rows that the level's coefficients leave for the rest to fit

    @property
    def pivots(self) -> Array:
        return self.triangle.diagonal().T

    def turned(self, frame: Array | None) -> "Blocks":
        """Return them with the root and the gain of the coefficients themselves."""
        if frame is None:
            return self
        root, gain = (np.tensordot(frame, own, 1) for own in (self.root, self.gain))
        return self._replace(root=root, gain=gain)

    def covariances(self) -> Array:
        """Return (D + Λ)⁻¹."""
        return np.einsum("akg,bkg->abg", self.root, self.root)

    def variances(self) -> Array:
        """Return its diagonal."""
        return np.einsum("akg,akg->ag", self.root, self.root)


def factor_blocks(
    within: Within, penalty: Array, is_free: Array, frame: Array | None = None
) -> Blocks:
    """Factor every level's block, a slab of them to a task.

    The penalty, and the mask of the slots that are not fixed at 0, are (slots, levels). With a
    `frame` they, and the blocks, are in coordinates that it turns into the slots' coefficients.
    """
    unit = within.unit if frame is None else frame.T @ within.unit
    blocks = Blocks(*(np.empty(unit.shape) for _ in Blocks._fields))

    def task(slab: slice) -> None:
        arrays = (own[..., slab] for own in (unit, within.pivots, penalty, is_free, *blocks))
        kernels().rotate_levels(*arrays)

    slabs = list(within.rows.slabs())
    run_all((partial(task, slab) for slab in slabs), light=len(slabs) < 2)
    return blocks
