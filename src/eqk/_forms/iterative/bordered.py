"""Held sparse rows, as a block and its border."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from eqk._forms.crossed.bordered import Bordered
from eqk._forms.dual.held import HeldRows
from eqk._numerics.block import Array, Block, Kind, Op
from eqk._numerics.elimination.matrices import RowMatrix
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import EPSILON, PRECISE_ROUNDINGS
from eqk._support.cached import cached_property
from eqk._support.errors import overflow


class BorderedRows(Bordered):
    """Each subtraction is made in the rows, before anything is squared."""

    gram: HeldRows

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.gram.weights)

    @cached_property
    def _is_all(self) -> bool:
        """Whether the block's coordinates are all the features."""
        height, width = self.mapping.shape
        return height == 1 + width and bool((self.mapping.diagonal(-1) == 1).all())

    @cached_property
    def _rows(self) -> sparse.csr_array:
        """The block's own, times √ω."""
        rows = sparse.csr_array(self.gram.features)
        rows = rows if self._is_all else rows @ self.mapping[1:]
        return rows if (self._roots == 1).all() else sparse.diags_array(self._roots) @ rows

    @cached_property
    def _columns(self) -> Array:
        """The rest's and the targets, times √ω."""
        own = sparse.csr_array(self.gram.features)[:, self.rest_inputs[1:] - 1].toarray()
        return self._roots[:, None] * np.column_stack([np.ones(len(own)), own, self.gram.targets])

    @cached_property
    def matrix(self) -> RowMatrix:
        squares = self.gram.diagonal[self.gram.layout.features]
        return RowMatrix(self._rows, squares if self._is_all else None)

    @cached_property
    def border(self) -> Array:
        return self._rows.T @ (self._columns - self._columns[:, :1] * self.means)

    @cached_property
    def rest(self) -> Gram:
        return self._gram_of(self._columns)

    def _gram_of(self, rows: Array) -> Gram:
        """Sum them in double-double. The kernel's own constant and shift are then taken out."""
        gram, depth = self.gram, len(self.rest_inputs)
        op = Op(Kind.COPY, 1, depth, (rows[:, :depth],))
        block = Block(len(rows), (op,), np.zeros(depth + 2), rows[:, depth:])
        own, outcome = Gram.of(block, precise=True)
        if outcome.status:
            raise overflow()
        total = Gram.empty(depth + 1, gram.n_targets)
        total.add(own, 1.0)
        return replace(
            total.moved(np.arange(1, depth + 1), np.arange(depth), depth),
            shift=np.append(gram.shift[self.rest_inputs], gram.shift[gram.depth :]),
        )

    def residuals(self, u: Array, *, of_border: bool = True) -> Array:
        return self._rows.T @ ((self._columns if of_border else 0) - self._rows @ u)

    def reduced(self, u: Array, penalty: Array, *, precise: bool) -> Gram:
        prior = np.sqrt(penalty)[:, None] * u
        gram = self._gram_of(np.vstack([self._columns - self._rows @ u, prior]))
        cancelled = self.rest.diagonal + self.matrix.diagonal @ np.square(u)
        return replace(gram, rounded=PRECISE_ROUNDINGS * EPSILON * cancelled)
