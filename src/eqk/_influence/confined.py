"""Flat columns that lie wholly in one group, whose scores a sandwich takes for certainty."""

import numpy as np

from eqk._block import Array
from eqk._influence.training import RowModel
from eqk._moments.gram import Gram

# Of a column's standard deviation: what is left of a zero that was shifted, summed and put back.
_ROUNDING = 1e-12


class Confined:
    """The columns whose sums, before their shift, have been zero in all groups but one so far."""

    def __init__(self, gram: Gram, shift: Array, columns: Array | None = None) -> None:
        self._gram, self._shift = gram, shift[: gram.depth]
        deviations = np.sqrt(gram.spread()[1][: gram.depth])
        self._slack = np.where(self._shift == 0, 0, _ROUNDING * deviations)
        self.columns = (
            np.flatnonzero(gram.raw_squares()[: gram.depth]) if columns is None else columns
        )
        self._reach = np.zeros(len(self.columns), dtype=np.intp)

    def see(self, sums: Array) -> None:
        """Take more groups' Σ ω·v·z for any values v, with Σ ω·|v| in the last column."""
        columns = self.columns
        raw = sums[:, columns] + sums[:, :1] * self._shift[columns]
        reach = self._reach + (np.abs(raw) > sums[:, -1:] * self._slack[columns]).sum(axis=0)
        self.columns, self._reach = columns[reach < 2], reach[reach < 2]

    def flat(self, model: RowModel) -> tuple[Array, Array]:
        """Return those that no prior holds, and their directions: the root times a unit vector."""
        gram, columns = self._gram, self.columns
        crosses = gram.inputs[columns] + gram.shift[columns, None] * gram.inputs[0]  # Σ ω·x·z
        crosses += crosses[:, :1] * (gram.shift[: gram.depth] - self._shift)
        whitened = model.covariance.whiten(crosses / np.sqrt(gram.raw_squares()[columns, None]))
        is_flat = np.square(whitened).sum(axis=1) > 1 - model.group_tolerance  # a leverage
        return columns[is_flat], model.covariance.colour(whitened[is_flat].T).T
