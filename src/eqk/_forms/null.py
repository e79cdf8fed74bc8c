"""The directions that neither the rows nor the prior determine."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eqk._numerics.block import Array

# With two, a row's parts in several directions all but never cancel in both.
N_PROBES = 2


class NullSpace(NamedTuple):
    """Enough of the dropped directions to test a row, however many they are.

    Each array has a row for each input and a column for each probe; none if nothing was dropped.
    """

    # Irregular sums of the null vectors. Each is scaled by its columns' sizes, so that rounding
    # keeps its product with a typical training row well under 1.
    combinations: Array
    # Their products with a row say about how far out it lies, in the flat directions that were
    # kept; 1 is typical of the training rows. The null vectors' errors grow in proportion.
    gauges: Array

    @classmethod
    def empty(cls, depth: int) -> "NullSpace":
        return cls(np.zeros((depth, 0)), np.zeros((depth, 0)))

    @property
    def is_empty(self) -> bool:
        return not self.combinations.shape[1]

    @property
    def probes(self) -> Array:
        """Both arrays, side by side."""
        return np.hstack(self)

    def mapped(self, change: Callable[[Array], Array]) -> "NullSpace":
        """Return it in other coordinates."""
        return NullSpace(change(self.combinations), change(self.gauges))

    def entangled(self) -> Array:
        """Return a mask of the inputs whose own coefficients are undetermined."""
        return exceeds_rounding(self.probes, floor=0.0)


def exceeds_rounding(products: Array, floor: Array | float = 1.0) -> Array:
    """Return a mask of the undetermined rows, given their products with the probes.

    The `floor` allows for the rounding of a row's own values. A missing row is not marked.
    """
    sizes = np.abs(products)
    parts, reach = sizes[:, :N_PROBES], sizes[:, N_PROBES:]
    return parts.max(axis=1, initial=0) > floor + reach.max(axis=1, initial=0)


def irregular(count: int, n_probes: int = N_PROBES, *, series: int = 0) -> Array:
    """Return count × n_probes fixed numbers of either sign, none near 0, in no simple ratios.

    Directions that are added up need a `series` each, or two could pass for one.
    """
    draws = np.random.default_rng(series).uniform(-0.5, 0.5, (count, n_probes))
    return draws + np.copysign(0.5, draws)
