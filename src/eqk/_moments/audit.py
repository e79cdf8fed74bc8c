"""Checking that a pass saw the rows of the fit."""

import numpy as np

from eqk._block import Array, Tally
from eqk._data import Rows
from eqk._moments.gram import Gram
from eqk._moments.sums import Sums

_TOLERANCE = 1e-10  # of what Cauchy-Schwarz allows; adding a million equal terms errs by 1e-11


class Audit:
    """The sums that the training rows must give: their count, Σωz and Σωtz.

    It is small, as it travels with every task.
    """

    def __init__(self, sums: Sums) -> None:
        gram = sums.gram
        self._count, self._shift = gram.count, gram.shift
        self._sums, self._squares = gram.hi[[0, -1]], gram.diagonal.copy()
        self._lacks_targets = sums.lacks_targets
        self._is_weighted = gram.log_weight != 0

    def _agree(self, sums: Array, shift: Array, with_target: bool) -> bool:
        """Compare sums of z that were taken at another shift."""
        with np.errstate(all="ignore"):
            move, weight = self._shift - shift, self._sums[0, 0]
            first = self._sums[0] + move * weight
            expected = np.stack(
                [first, self._sums[1] + move * self._sums[0, -1] + move[-1] * first]
            )
            sizes = np.sqrt(self._squares) + np.abs(move) * np.sqrt(weight)
            # A feature that is evaluated twice, perhaps on two machines, may differ by a few ulp.
            sizes += 1e-5 * np.abs(shift) * np.sqrt(weight)
            close = np.abs(sums - expected) <= _TOLERANCE * np.outer(sizes[[0, -1]], sizes)
        return bool(close.all() if with_target else close[0, :-1].all())

    def matches(self, gram: Gram) -> bool:
        """Return whether another Gram matrix is of the same rows."""
        return gram.count == self._count and self._agree(gram.hi[[0, -1]], gram.shift, True)

    def check_arguments(self, rows: Rows) -> None:
        """Raise for what is plainly wrong before any row is read."""
        if self._lacks_targets and not rows.has("y"):
            raise ValueError(
                "y is required: the fit dropped rows for a missing target, and only y tells which."
            )
        if self._is_weighted and not rows.has("weights"):
            raise ValueError("The model was fitted with weights. Pass the same weights here.")

    def check(self, tally: Tally | None, shift: Array, rows: Rows) -> None:
        """Raise unless a full pass, at this shift, gave the sums of the fit."""
        tally = tally or Tally(0, np.zeros((2, len(shift))))
        count, sums, weight = tally.counted, tally.sums, self._sums[0, 0]
        if count != self._count:
            reason = f"{count:,} rows count here, and {self._count:,} did in the fit"
        elif abs(sums[0, 0] - weight) > _TOLERANCE * weight:
            reason = f"the weights sum to {sums[0, 0]:.10g} here, and to {weight:.10g} in the fit"
        elif not self._agree(sums, shift, with_target=False):
            reason = "the weighted sums of the features differ"
        elif rows.has("y") and not self._agree(sums, shift, with_target=True):
            reason = "the sums with y differ"
        else:
            return
        raise ValueError(
            f"These are other rows or other weights than the model was fitted on: {reason}. Pass "
            "the same X, y and weights as to fit, in any order."
        )
