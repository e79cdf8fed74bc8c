"""Checking that a pass saw the rows of the fit."""

import numpy as np

from eqk._forms.sums import Sums
from eqk._numerics.block import Array, Tally, folded
from eqk._numerics.moments.forgetting import LEAST_SQUARES
from eqk._numerics.moments.summed import Summed
from eqk._sources import Rows

_TOLERANCE = 1e-10  # of what Cauchy-Schwarz allows; adding a million equal terms errs by 1e-11
# A feature that is evaluated twice, perhaps on two machines, may differ by a few ulp of its shift.
_SHIFT_SHARE = 1e-5  # times `_TOLERANCE`, that is what this allows
_HOW = "Multiply each row's weight (1 by default) by all the discounts that it has had."
_SLAB_ENTRIES = 1 << 16  # of y, widened at a time


def _mix(gram: Summed) -> Array:
    """Return a factor for each target: an irregular number from 1 to 2, over its spread."""
    targets = gram.layout.targets
    spreads = np.sqrt(np.maximum(gram.diagonal[targets], 0) / (gram.weight or 1))
    spreads = np.where(spreads > 0, spreads, np.abs(gram.shift[targets]))
    irregular = 1 + np.sqrt(np.arange(gram.n_targets) + np.pi) * 1000 % 1
    return irregular / np.where(spreads > 0, spreads, 1)


class Audit:
    """The sums that the training rows must give: their count, Σωz and Σωtz.

    It is small, as it travels with every task. Several targets count as one, their `witness`.
    """

    def __init__(self, sums: Sums) -> None:
        gram = sums.gram
        layout = gram.layout
        self._count, self._origin = gram.count, gram.shift[layout.targets]
        self._mix = _mix(gram) if layout.n_targets > 1 else None
        self._sums, self._shift = self._summarise(gram)
        lengths = np.sqrt(np.maximum(gram.diagonal, 0))
        self._is_discounted = gram.is_discounted
        if gram.is_discounted:  # a column that has faded was set to zero
            lengths += np.sqrt(LEAST_SQUARES) / _TOLERANCE
        if self._mix is not None:  # the triangle inequality bounds the witness's length
            bound = (self._mix * lengths[layout.targets]).sum()
            lengths = np.append(lengths[layout.inputs], bound)
        self._lengths = folded(lengths)
        self._lacks_targets = sums.response.lacks_targets
        self._is_weighted = sums.response.has_weights if sums.mode else not gram.has_unit_weights

    def _summarise(self, gram: Summed) -> tuple[Array, Array]:
        """Return Σωz and Σωtz for z = [1, φ, the witness] − shift, and that shift."""
        layout = gram.layout
        if self._mix is None:
            products = np.append(gram.cross[0], gram.diagonal[layout.targets])
            return np.stack([folded(gram.sums), folded(products)]), folded(gram.shift)
        products = np.einsum("j,ji->i", self._mix, gram.cross)
        first = np.append(gram.sums[layout.inputs], products[0])
        shift = (self._mix * (gram.shift[layout.targets] - self._origin)).sum()
        sums = np.stack([first, np.append(products, np.nan)])  # its own square is not known
        return folded(sums), folded(np.append(gram.shift[layout.inputs], shift))

    @np.errstate(all="ignore")
    def witness(self, y: Array) -> Array:
        """Return one column that stands for a chunk's targets. Of several, it needs no shift."""
        if y.ndim == 1:
            return y
        if y.shape[1] != len(self._origin):
            raise ValueError(
                f"y has {y.shape[1]:,} columns, and the fit had {len(self._origin):,}. Pass the "
                "same y as to fit."
            )
        if self._mix is None:
            return y[:, 0]
        mixed, step = np.empty(len(y)), max(1, _SLAB_ENTRIES // y.shape[1])
        for start in range(0, len(y), step):
            slab, out = y[start : start + step], mixed[start : start + step]
            out[:] = np.einsum("ij,j->i", slab - self._origin, self._mix)
            if np.isnan(out).any():  # ∞ − ∞ must not pass for a missing value
                out[np.isinf(slab).any(axis=1)] = np.inf
        return mixed

    def _agree(self, sums: Array, shift: Array, with_target: bool) -> bool:
        """Compare sums of z that were taken at another shift."""
        with np.errstate(all="ignore"):
            move, weight = self._shift - shift, self._sums[0, 0]
            first = self._sums[0] + move * weight
            expected = np.stack(
                [first, self._sums[1] + move * self._sums[0, -1] + move[-1] * first]
            )
            sizes = self._lengths + np.abs(move) * np.sqrt(weight)
            sizes += _SHIFT_SHARE * np.abs(shift) * np.sqrt(weight)
            close = np.abs(sums - expected) <= _TOLERANCE * np.outer(sizes[[0, -1]], sizes)
        if self._mix is not None:
            close[1, -1] = True
        return bool(close.all() if with_target else close[0, :-1].all())

    def _is_count(self, count: int) -> bool:
        # Old discounts underflow to weights of 0, whose rows do not count.
        return self._is_discounted or count == self._count

    def matches(self, gram: Summed) -> bool:
        """Return whether another Gram matrix is of the same rows."""
        if not self._is_count(gram.count) or gram.n_targets != len(self._origin):
            return False
        return self._agree(*self._summarise(gram), with_target=True)

    def check_arguments(self, rows: Rows) -> None:
        """Raise for what is plainly wrong before any row is read."""
        if self._lacks_targets and not rows.has("y"):
            raise ValueError(
                "y is required: the fit dropped rows for a missing target or offset, and only "
                "y tells which."
            )
        if self._is_discounted and not rows.has("weights"):
            raise ValueError(f"The model's rows were discounted, so weights are required. {_HOW}")
        if self._is_weighted and not rows.has("weights"):
            raise ValueError(
                f"The model was fitted with weights, and {rows.name} has none. Pass the same "
                "weights here."
            )

    def check(self, tally: Tally | None, shift: Array, rows: Rows) -> None:
        """Raise unless a full pass, at this shift, gave the sums of the fit."""
        shift = folded(shift)
        tally = tally or Tally(0, np.zeros((2, len(shift))))
        count, sums, weight = tally.counted, tally.sums, self._sums[0, 0]
        if not self._is_count(count):
            reason = f"{count:,} rows count here, and {self._count:,} did in the fit"
        elif abs(sums[0, 0] - weight) > _TOLERANCE * weight:
            reason = f"the weights sum to {sums[0, 0]:.10g} here, and to {weight:.10g} in the fit"
        elif not self._agree(sums, shift, with_target=False):
            reason = "the weighted sums of the features differ"
        elif rows.has("y") and not self._agree(sums, shift, with_target=True):
            reason = "the sums with y differ"
        else:
            return
        message = (
            f"These are other rows or other weights than the model was fitted on: {reason}. Pass "
            "the same X, y, weights and offset as to fit, in any order."
        )
        raise ValueError(f"{message} {_HOW}" if self._is_discounted else message)
