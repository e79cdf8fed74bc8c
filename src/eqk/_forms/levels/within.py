"""What is left of the rest's Gram matrix within the levels: C − BᵀD⁻¹B."""

from dataclasses import replace

import numpy as np

from eqk._forms.levels.level_gram import PRECISE_COPIES, LevelGram
from eqk._forms.levels.level_rows import LevelRows
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import EPSILON, PLAIN_ROUNDINGS, PRECISE_ROUNDINGS
from eqk._numerics.twins.double_double import Pair, add, multiply
from eqk._numerics.twins.rotations import inverse_or_zero

_PRECISE_ERROR = PRECISE_ROUNDINGS * EPSILON  # of a sum in double-double, in units of eps
_LIFT = 2.0**52  # brings a low part up to the size of its high part


def _quotient(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    rest = add(a, multiply((-first, 0.0), b))[0]
    return add((first, 0.0), (rest / b[0], 0.0))


def _inverse_root(d: Pair) -> Pair:
    """Return 1/√d, by a step of Newton's method; 0 where d is."""
    guess = inverse_or_zero(np.sqrt(d[0]))
    excess = add(multiply(multiply(d, (guess, 0.0)), (guess, 0.0)), (-1.0, 0.0))[0]
    return guess, -0.5 * guess * excess


class Within:
    """Factors each level's block as D = Uᵀ·diag(pivots)·U, with U unit upper triangular.

    Attributes
    ----------
    unit : U, (slots, slots, levels)
    pivots : (slots, levels); 0 for a slot that the ones before it explain
    rows : U⁻ᵀ·B, whose slots no longer overlap
    gram : C − BᵀD⁻¹B, with what rounding may have done to it
    """

    def __init__(self, sums: LevelGram) -> None:
        self._sums, count = sums, sums.split.n_slots
        self.rows = sums.rows_of(sums.hi)
        self._low = None if sums.lo is None else sums.rows_of(sums.lo)
        self.unit = np.broadcast_to(np.eye(count)[..., None], (count, count, self.rows.n_levels))
        self.pivots = sums.level_squares
        self._low_pivots = 0.0 if sums.lo is None else sums.blocks_of(sums.lo).diagonal().T
        if count > 1:  # both parts are copied, and one slot at a time is worked on
            sums.require_room(3 * sums.nbytes + PRECISE_COPIES * sums.nbytes // count)
            self._decorrelate()
        self.gram = self._gram()

    @property
    def loss(self) -> float:
        """By how much least squares within a level magnifies the rounding of its block."""
        squares = self._sums.level_squares
        ratios = np.divide(
            squares, self.pivots, out=np.full(squares.shape, np.inf), where=self.pivots > 0
        )
        return float(ratios.max(initial=1, where=squares > 0))

    @np.errstate(all="ignore")
    def _decorrelate(self) -> None:
        """Take each slot out of the later ones, with as many digits as the sums have."""
        sums, count = self._sums, self._sums.split.n_slots

        def added(total: Array, share: Pair, rows: Array) -> Pair:
            if sums.lo is None:
                return total[0] + share[0] * rows[0], total[1]
            return add(tuple(total), multiply(share, tuple(rows)))

        low = sums.lo or sums.hi._replace(table=0 * sums.hi.table, values=0 * sums.hi.values)
        table = np.stack([sums.hi.table.swapaxes(0, 1), low.table.swapaxes(0, 1)])
        values, counts = np.stack([sums.hi.values, low.values]), np.diff(sums.starts)
        blocks = table[..., -count:]  # a view: (part, slot, level, slot)
        error = _PRECISE_ERROR + PLAIN_ROUNDINGS * sums.rest.rounded_share
        floor = EPSILON * error * sums.level_squares
        self.unit = self.unit.copy()
        for i in range(count):
            is_lost = ~(blocks[0, i, :, i] > floor[i])
            table[:, i, is_lost] = values[:, i, np.repeat(is_lost, counts)] = 0
            pivot = (np.where(is_lost, 1, blocks[0, i, :, i]), blocks[1, i, :, i])
            for j in range(i + 1, count):
                share = _quotient((-blocks[0, i, :, j], -blocks[1, i, :, j]), pivot)
                self.unit[i, j] = -share[0]
                by_row = (share[0][:, None], share[1][:, None])
                table[:, j] = added(table[:, j], by_row, table[:, i])
                by_entry = (np.repeat(share[0], counts), np.repeat(share[1], counts))
                values[:, j] = added(values[:, j], by_entry, values[:, i])
        self.pivots, self._low_pivots = np.einsum("pigi->pig", blocks)
        self.rows = replace(self.rows, dense=table[0, ..., :-count], values=values[0])
        if self._low is not None:
            self._low = replace(self.rows, dense=table[1, ..., :-count], values=values[1])

    def _gram(self) -> Gram:
        rest = self._sums.rest
        gram = rest.copy()
        if self._low is None:
            scale = inverse_or_zero(np.sqrt(self.pivots))
            self.rows.add_gram(gram, np.eye(len(scale))[..., None] * scale, -1, precise=False)
            gram.rounded = np.maximum(rest.rounded, rest.diagonal)
        else:
            self.rows.add_grams(gram, self.rows.by_slab(self._between, gram.hi.size), -1)
            gram.rounded = rest.rounded + _PRECISE_ERROR * rest.diagonal
        if self._sums.split.has_intercepts:  # nothing is left of the constant, not even rounding
            gram.rounded[0] = 0
            for part in (gram.hi, gram.low_part):
                part[0] = part[:, 0] = 0
        return gram

    def _between(self, slab: slice, rows: LevelRows) -> Gram:
        """Return BᵀD⁻¹B for some levels, in double-double.

        With rows X + E, where E is what rounding drops, it is XᵀX + XᵀE + EᵀX. The last two are
        half of (X + E)ᵀ(X + E) − (X − E)ᵀ(X − E), which plain doubles give once E is scaled up.
        """
        assert self._low is not None
        low, counts = self._low[slab], np.diff(rows.starts)
        pivots = self.pivots[:, slab], np.broadcast_to(self._low_pivots, self.pivots.shape)[:, slab]
        scale = _inverse_root(pivots)
        dense = multiply((rows.dense, low.dense), (scale[0][..., None], scale[1][..., None]))
        values = multiply((rows.values, low.values), tuple(np.repeat(scale, counts, axis=2)))
        gram = replace(rows, dense=dense[0], values=values[0]).gram(precise=True)
        for lift in (_LIFT, -_LIFT):
            lifted = replace(
                rows, dense=dense[0] + lift * dense[1], values=values[0] + lift * values[1]
            )
            gram.add(lifted.gram(precise=False), 0.5 / lift)
        return gram
