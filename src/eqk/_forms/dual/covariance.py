"""The form of the covariance that works from the training rows.

A draw from the posterior is a draw from the prior, less the posterior mean of the targets that it
would give, with noise. So the root has a column for each penalised coordinate and one for each row.
With A the weighted rows in coordinates of unit prior, a row's whitened features are [a − x·A, x],
where x, its smoother weights over √ω, minimises their norm. An error in x thus enters a variance
only by its square, and nothing is subtracted from the prior's variance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from eqk._forms.covariance import MovableRoot
from eqk._forms.dual.held import as_array
from eqk._forms.dual.residuals import HeldResiduals
from eqk._forms.dual.sums import HeldSums
from eqk._forms.dual.weighted import WeightedRows, slabs
from eqk._forms.saved import Arrays
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.linalg import outer_gram
from eqk._numerics.sparse_rows import sparse_rows
from eqk._support.cached import cached_property

_MOST_CANCELLED = 1e3  # a variance that is further below its prior's is not found by subtraction


@dataclass(frozen=True, eq=False)
class DualCovariance(MovableRoot):
    """β·S for N rows, P penalised coordinates and F flat ones."""

    rows: WeightedRows
    prior_root: sparse.csr_array  # (the rows' inputs, P)
    flat_root: Array  # (the rows' inputs, F): it turns the rows into `flat_axes`
    flat_axes: Array  # (N, F), orthonormal
    inverse_root: Array  # (N, N − F): of (I + A·Aᵀ)⁻¹, orthogonal to the flat axes
    chosen: sparse.csr_array | None = None  # from other inputs to the rows' own

    form = "dual"

    def arrays(self) -> dict[str, Array]:
        prior = self.prior_root.tocoo()
        return {
            "prior_inputs": prior.row.astype(np.int64),
            "prior_coordinates": prior.col.astype(np.int64),
            "prior_values": prior.data,
            "flat_root": self.flat_root,
            "flat_axes": self.flat_axes,
            "inverse_root": self.inverse_root,
        }

    @classmethod
    def from_arrays(cls, saved: Arrays, sums: HeldSums, intercept: bool) -> Self:
        rows = WeightedRows(sums.gram, intercept)  # which `arrays` leaves to the sums
        depth, n = rows.held.depth, len(rows.held.weights)
        values = saved.floats("prior_values", None)
        inputs = saved.integers("prior_inputs", len(values))
        coordinates = saved.integers("prior_coordinates", len(values))
        if not len(values) or coordinates.max() >= depth:
            raise ValueError("its prior does not fit the basis")
        prior = sparse.csr_array((values, (inputs, coordinates)), (depth, coordinates.max() + 1))
        flat_root = saved.floats("flat_root", depth, None)
        flat = flat_root.shape[1]
        axes = saved.floats("flat_axes", n, flat)
        inverse = saved.floats("inverse_root", n, n - flat)
        return cls(rows, prior, flat_root, axes, inverse)

    @property
    def depth(self) -> int:
        return int((self.prior_root if self.chosen is None else self.chosen).shape[0])

    @property
    def _noise(self) -> slice:
        """The columns of the root that belong to the rows."""
        start = self.prior_root.shape[1]
        return slice(start, start + len(self.flat_axes))

    @property
    def rank(self) -> int:
        return self._noise.stop + (0 if self.added is None else self.added.shape[1])

    @cached_property
    def _flat_products(self) -> Array:
        """The flat axes' products with A."""
        return self.rows.transposed_times(self.flat_axes) @ self.prior_root

    def _pull(self, v: Array) -> Array:
        """Return Aᵀ·v."""
        return self.prior_root.T @ self.rows.transposed_times(v).T

    def _solve(self, v: Array) -> Array:
        return self.inverse_root @ (self.inverse_root.T @ v)

    def coefficients(self, targets: Array) -> Array:
        """Return the posterior mean for weighted targets."""
        penalised = self._pull(self._solve(targets))
        flat = self.flat_axes.T @ targets - self._flat_products @ penalised
        return self.prior_root @ penalised + self.flat_root @ flat

    def colour(self, whitened: Array) -> Array:
        drawn = self.prior_root @ whitened[: self._noise.start]
        out = drawn + self.coefficients(whitened[self._noise] - self.rows.times(drawn))
        if self.chosen is not None:
            out = self.chosen @ out
        if self.added is not None:
            out += self.added @ whitened[self._noise.stop :]
        return out

    def _whiten_into(self, out: Array, rows: Array | sparse.csr_array) -> None:
        if self.added is not None:
            out[:, self._noise.stop :] = as_array(rows @ self.added)
        if self.chosen is not None:
            rows = rows @ self.chosen
        flat = rows @ self.flat_root
        free = as_array(rows @ self.prior_root) - flat @ self._flat_products
        weights = self._solve(self.rows.times(self.prior_root @ free.T))
        out[:, : self._noise.start] = free - self._pull(weights).T
        out[:, self._noise] = weights.T + flat @ self.flat_axes.T

    def _whitened(self, rows: Array | sparse.csr_array) -> Array:
        out = np.empty((rows.shape[0], self.rank))
        for slab in slabs(len(out), self.rank):
            self._whiten_into(out[slab], rows[slab])
        return out

    def whiten(self, rows: Array, used: Array | None = None) -> Array:
        return self._whitened(self._with_every_input(rows, used))

    def _squares(self, rows: sparse.csr_array) -> Array:
        squares = np.empty(rows.shape[0])
        for slab in slabs(len(squares), self.rank):
            whitened = self._whitened(rows[slab])
            squares[slab] = np.einsum("ij,ij->i", whitened, whitened)
        return squares

    def diagonal(self) -> Array:
        return self._diagonal

    @cached_property
    def _diagonal(self) -> Array:
        """Most inputs keep most of their prior variance, which costs N² each and not N·M."""
        inputs = sparse.csr_array(sparse.identity(self.depth))
        own = inputs if self.chosen is None else self.chosen
        prior = sparse.csr_array(own @ self.prior_root)
        before = np.asarray(prior.power(2).sum(axis=1)).ravel()
        diagonal = before.copy()
        for slab in slabs(self.depth, len(self.flat_axes)):
            columns = self.rows.columns(sparse.csc_array(self.prior_root @ prior[slab].T))
            is_dense = isinstance(self.rows.held.features, np.ndarray)
            learnt = (columns.T if is_dense else sparse.csr_array(columns.T)) @ self.inverse_root
            diagonal[slab] -= np.einsum("ij,ij->i", learnt, learnt)
        if self.added is not None:
            diagonal += np.asarray(self.added.power(2).sum(axis=1)).ravel()
        again = (before > _MOST_CANCELLED * diagonal) | (own @ self.flat_root).any(axis=1)
        diagonal[again] = self._squares(inputs[np.flatnonzero(again)])
        return diagonal

    def matrix(self) -> Array:
        self._require_room(8 * self.depth * (self.depth + self.rank))
        return outer_gram(self._whitened(sparse.csr_array(sparse.identity(self.depth))))

    def whiten_block(self, block: Block, out: Array, fill: float) -> Outcome:
        rows, missing, outcome = sparse_rows(block)
        if not outcome.status:
            for slab in slabs(block.n, self.rank):
                out[slab] = self._whitened(rows[slab])
            out[missing] = fill
        return outcome

    def norms(self, block: Block, vector: Array, squares: Array, dots: Array) -> Outcome:
        outcome = kernels().norms(block, np.zeros((self.depth, 1)), None, vector, squares, dots)
        if not outcome.status:
            squares += self._squares(sparse_rows(block._replace(audited=False))[0])
        return outcome

    @cached_property
    def _residuals(self) -> HeldResiduals:
        return HeldResiduals.of(self.rows, self.inverse_root)

    def mend(
        self, block: Block, targets: Array, leverage: Array | None, residuals: Array | None
    ) -> None:
        if self.chosen is None:
            found, places = self._residuals.find(block, targets)
            if leverage is not None:
                leverage[found] = np.maximum(1 - self._residuals.remainders[places], 0)
            if residuals is not None:
                residuals[found] = self._residuals.residuals[places]

    def target(self, j: int) -> "DualCovariance":
        return replace(self, rows=self.rows._replace(held=self.rows.held.target(j)))

    def moved(self, move: sparse.csr_array) -> Self:
        chosen = move if self.chosen is None else move @ self.chosen
        return replace(self, chosen=chosen, added=None if self.added is None else move @ self.added)
