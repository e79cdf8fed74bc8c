"""The exact solver for sparse rows Y that are fewer than their columns, all under a prior.

With Z = Y·Λ^(−½) and I + Z·Zᵀ = rᵀr, the inverse of I + ZᵀZ has the root I − Zᵀ·r⁻¹·(rᵀ + I)⁻¹·Z.
"""

from functools import partial

import numpy as np
from scipy import sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import parts_of
from eqk._numerics.elimination.direct import require_core_room
from eqk._numerics.elimination.solver import Solver
from eqk._numerics.linalg import cholesky, invert_triangular, solve_triangular
from eqk._numerics.threads import run_all
from eqk._support.cached import cached_property

_STRIPE = 256  # rows at a time


class WoodburySolver(Solver):
    """It holds two matrices of the rows' size."""

    def __init__(self, rows: sparse.csr_array, penalty: Array) -> None:
        require_core_room(n := rows.shape[0], 2)
        self.penalty, self._scale = penalty, sparse.diags_array(penalty**-0.5, format="csr")
        self._rows = rows @ self._scale
        self._columns, kernel = sparse.csr_array(self._rows.T), np.empty((n, n))

        def stripe(own: slice) -> None:
            kernel[own] = self._products(self._rows[own]).T

        run_all(partial(stripe, slice(first, first + _STRIPE)) for first in range(0, n, _STRIPE))
        kernel.flat[:: n + 1] += 1
        self._raised = cholesky(kernel, overwrite=True)
        self._inverse = invert_triangular(self._raised)
        self._raised.flat[:: n + 1] += 1

    def _products(self, scaled: sparse.csr_array) -> Array:
        """Return Z·scaledᵀ."""
        out = np.empty((self._rows.shape[0], scaled.shape[0]))
        kernels().sparse_product(*parts_of(scaled), *parts_of(self._columns), out)
        return out

    @property
    def row_flops(self) -> float:
        return 20.0 * self._inverse.size  # for the rows and then their groups, a few at a time

    def whiten(self, columns: Array) -> Array:
        x = self._scale @ columns
        return x - self._columns @ solve_triangular(
            self._raised, self._inverse.T @ (self._rows @ x)
        )

    def colour(self, columns: Array) -> Array:
        inner = solve_triangular(self._raised, self._rows @ columns, transpose=True)
        return self._scale @ (columns - self._columns @ (self._inverse @ inner))

    def _by_stripe(self, rows: sparse.csr_array, *, are_dense: bool) -> Array:
        """Return ‖row·r⁻¹‖², for rows over Z's own rows, or for Z times each of some others."""

        def stripe(own: sparse.csr_array) -> Array:
            whitened = (self._products(own).T if are_dense else own) @ self._inverse
            return np.einsum("ij,ij->i", whitened, whitened)

        firsts = range(0, rows.shape[0], _STRIPE)
        calls = (partial(stripe, rows[first : first + _STRIPE]) for first in firsts)
        return np.concatenate([np.empty(0), *run_all(calls)])

    @cached_property
    def _variances(self) -> Array:
        return (1 - self._by_stripe(self._columns, are_dense=False)) / self.penalty

    def variances(self) -> Array:
        return self._variances

    def forms(self, rows: sparse.csr_array) -> Array:
        scaled = rows @ self._scale
        return scaled.power(2).sum(axis=1) - self._by_stripe(scaled, are_dense=True)
