"""Each level's own small least-squares problem."""

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape


def inverse_or_zero(values: Array) -> Array:
    """Return 1/x, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values != 0)


@np.errstate(all="ignore")
def rotate_levels(
    unit: Array,
    pivots: Array,
    penalty: Array,
    is_free: Array,
    triangle: Array,
    root: Array,
    gain: Array,
    leftover: Array,
) -> None:
    """Rotate each level's rows into a triangle that starts as its prior's, by Givens' method.

    The rows are √pivots·unit, in the slots that are free. Matrices are (slots, slots, levels) and
    vectors (slots, levels). The last four are written, and `Blocks` says what they are.
    """
    count, n_levels = len(penalty), penalty.shape[-1]
    check_shape((count, n_levels), pivots=pivots, penalty=penalty, is_free=is_free)
    matrices = {"triangle": triangle, "root": root, "gain": gain, "leftover": leftover}
    check_shape((count, count, n_levels), unit=unit, **matrices)
    lengths, slots = np.sqrt(pivots), np.arange(count)
    # Beside each row of the triangle, and of the data, is the mix of the given rows that it is.
    top, below = np.zeros((2, count, 2 * count, n_levels))
    top[slots, slots] = np.sqrt(penalty) * is_free
    below[:, :count] = lengths[:, None] * unit * is_free
    below[slots, count + slots] = inverse_or_zero(lengths)
    for row in below:
        for j in range(count):
            length = np.sqrt(np.square(top[j, j]) + np.square(row[j]))
            inverse = inverse_or_zero(length)
            cos, sin = top[j, j] * inverse + (length == 0), row[j] * inverse
            own, other = top[j, j + 1 :], row[j + 1 :]
            own[:], other[:] = cos * own + sin * other, cos * other - sin * own
            top[j, j] = length
    triangle[:], root[:], leftover[:] = top[:, :count], 0, below[:, count:]
    for i in reversed(range(count)):
        root[i, i] = inverse = inverse_or_zero(triangle[i, i])
        for j in range(i + 1, count):
            root[i, i + 1 :] -= inverse * triangle[i, j] * root[j, i + 1 :]
    gain[:] = np.einsum("abg,bcg->acg", root, top[:, count:])
