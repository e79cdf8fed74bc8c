"""Each level's own small least-squares problem, for all levels at once."""

from typing import NamedTuple

import numpy as np

from eqk._forms.levels.level_rows import per_level
from eqk._forms.levels.within import Within, inverse_or_zero
from eqk._numerics.block import Array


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
    """Rotate each level's rows into a triangle that starts as its prior's, by Givens' method.

    The penalty, and the mask of the slots that are not fixed at 0, are (slots, levels). With a
    `frame` they, and the blocks, are in coordinates that it turns into the slots' coefficients.
    """
    count, n_levels = penalty.shape
    lengths, slots = np.sqrt(within.pivots), np.arange(count)
    # Beside each row of the triangle, and of the data, is the mix of `within.rows` that it is.
    top, below = np.zeros((2, count, 2 * count, n_levels))
    top[slots, slots] = np.sqrt(penalty) * is_free
    unit = within.unit if frame is None else frame.T @ within.unit
    below[:, :count] = lengths[:, None] * unit * is_free
    below[slots, count + slots] = inverse_or_zero(lengths)
    for i, row in enumerate(below):
        for j in range(i if frame is None else 0, count):
            length = np.sqrt(np.square(top[j, j]) + np.square(row[j]))
            inverse = inverse_or_zero(length)
            cos, sin = top[j, j] * inverse + (length == 0), row[j] * inverse
            own, other = top[j, j + 1 :], row[j + 1 :]
            own[:], other[:] = cos * own + sin * other, cos * other - sin * own
            top[j, j] = length
    triangle, root = top[:, :count], np.zeros((count, count, n_levels))
    for i in reversed(range(count)):
        root[i, i] = inverse = inverse_or_zero(triangle[i, i])
        for j in range(i + 1, count):
            root[i, i + 1 :] -= inverse * triangle[i, j] * root[j, i + 1 :]
    gain = per_level(root, top[:, count:].swapaxes(1, 2)).swapaxes(1, 2)
    return Blocks(triangle, root, gain, below[:, count:])
