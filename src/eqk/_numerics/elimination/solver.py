"""What is asked of A = G + Λ, and the rounds that come before any core."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import narrow_csr, parts_of
from eqk._numerics.elimination.graph import Pattern
from eqk._numerics.twins.conjugate import PANEL

FEW_ROWS = 16  # whose quadratic forms cost less by solves than by anything that serves all rows
LOST_PIVOT = 1e-13  # of the squares that have cancelled in it; a smaller one is rounding error
_SCRATCH = 1 << 23  # entries of the vectors that are solved at a time


class Solver(ABC):
    """A⁻¹ = R·Rᵀ, for a square R. Vectors are the columns of a matrix."""

    is_iterative: ClassVar[bool] = False  # if so, the determinant and the traces are estimates
    penalty: Array

    @abstractmethod
    def whiten(self, columns: Array) -> Array:
        """Return Rᵀ·columns."""

    @abstractmethod
    def colour(self, columns: Array) -> Array:
        """Return R·columns."""

    def solve(self, columns: Array) -> Array:
        """Return A⁻¹·columns."""
        return self.colour(self.whiten(columns))

    @abstractmethod
    def variances(self) -> Array:
        """Return the diagonal of A⁻¹."""

    def forms(self, rows: sparse.csr_array) -> Array:
        """Return z·A⁻¹·zᵀ for each row z."""
        out, used = np.zeros(rows.shape[0]), np.flatnonzero(np.diff(rows.indptr))
        step = PANEL * max(1, _SCRATCH // (PANEL * max(1, rows.shape[1])))
        for first in range(0, len(used), step):
            columns = rows[used[first : first + step]].toarray().T
            out[used[first : first + step]] = np.einsum("ij,ij->j", columns, self.solve(columns))
        return out

    @property
    def n_dense(self) -> int:
        """How many columns of a sparse row's z·R are dense."""
        return len(self.penalty)

    @property
    def row_flops(self) -> float:
        """About what `whiten_sparse` costs a row."""
        return 4.0 * self.n_dense**2

    def whiten_sparse(self, rows: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
        """Return rows·R: the columns of which a row reaches few, and the dense ones."""
        return sparse.csr_array((rows.shape[0], 0)), self.whiten(rows.toarray().T).T

    def for_rows(self, count: int | None) -> "Solver":
        """Return a solver that is ready for the `forms` of so many rows. Its R may be another."""
        return self


class Rounds:
    """The eliminated columns of the factor, and the sparse core that they leave.

    Attributes
    ----------
    scales : the inverse of each such column's diagonal; 0 if its coordinate is fixed or lost
    pivots : the diagonal that the applied columns leave
    probes : L⁻¹·g, for random g with the variances of A's diagonal
    """

    def __init__(self, pattern: Pattern, links: sparse.csr_array, diagonal: Array) -> None:
        self.pattern, self.count, self.diagonal = pattern, pattern.n_eliminated, diagonal
        self.pivots = diagonal[pattern.order]
        self.values, self.scales = np.empty(len(pattern.rows)), np.empty(self.count)
        self.probes = np.random.default_rng(0).random((len(diagonal), PANEL))
        self.probes -= 0.5
        self.probes *= np.sqrt(12 * np.where(self.pivots < np.inf, self.pivots, 0))[:, None]
        order, starts, rows, _, n_applied = pattern
        outputs = self.pivots, self.values, self.scales, self.probes
        kernels().factor_rounds(
            *parts_of(links), order, starts, rows, n_applied, LOST_PIVOT, *outputs
        )

    @property
    def lost(self) -> Array:
        """The nodes that those before them explain."""
        nodes = self.pattern.order[: self.count][self.scales == 0]
        return nodes[self.diagonal[nodes] < np.inf]

    @property
    def log_determinant(self) -> float:
        return -2 * float(np.log(self.scales[self.scales > 0]).sum())

    def columns(self, span: slice, first_row: int) -> sparse.csr_array:
        """Return some of the columns as rows, which begin at a row of the factor."""
        starts, width = self.pattern.starts[span.start : span.stop + 1], len(self.pivots)
        own = slice(starts[0], starts[-1])
        rows = self.pattern.rows[own] - np.int32(first_row)
        return narrow_csr(self.values[own], rows, starts - starts[0], width - first_row)

    @property
    def core(self) -> sparse.csr_array:
        """The core's upper triangle, without its diagonal."""
        return self.columns(slice(self.count, len(self.pivots)), self.count)

    def _substitute(self, x: Array, backward: bool) -> None:
        pattern = self.pattern
        kernels().substitute(pattern.starts, pattern.rows, self.values, self.scales, x, backward)

    def forward(self, columns: Array) -> Array:
        """Return L⁻¹·columns, in the factor's order."""
        x = np.ascontiguousarray(columns.take(self.pattern.order, axis=0), np.float64)
        self._substitute(x, False)
        return x

    def backward(self, x: Array) -> Array:
        """Return L⁻ᵀ·x, in the nodes' order. x is spoilt."""
        self._substitute(x, True)
        out = np.empty(x.shape)
        out[self.pattern.order] = x
        return out


class CoreSolver(Solver):
    """Rounds, and then some way to solve the core C, with C⁻¹ = K·Kᵀ."""

    log_determinant: float  # among the coordinates that are not fixed

    def __init__(self, rounds: Rounds, penalty: Array) -> None:
        self.rounds, self.penalty, self._core = rounds, penalty, slice(rounds.count, None)

    @abstractmethod
    def _whiten_core(self, x: Array) -> Array: ...

    @abstractmethod
    def _colour_core(self, x: Array) -> Array: ...

    def _solve_core(self, x: Array) -> Array:
        return self._colour_core(self._whiten_core(x))

    def _solve_roughly(self, x: Array) -> Array:
        return self._solve_core(x)

    def _signs(self, count: int) -> Array:
        bits = np.random.default_rng(0).integers(2, size=(len(self.penalty), count), dtype=bool)
        return np.subtract(bits, ~bits, dtype=np.float64)

    @property
    @abstractmethod
    def estimate(self) -> tuple[Array, Array]:
        """Two narrow matrices a and b, for which a·bᵀ is A⁻¹ on average."""

    @property
    def penalised_estimate(self) -> tuple[Array, Array]:
        """The same, for those columns of A⁻¹ whose coordinates have a prior."""
        return self.estimate

    def curvature(self, parts: Array, columns: Array, *, steers: bool) -> Array:
        """Return tr(V·Dᵢ·V·Dⱼ) + Σ cᵀ·Dᵢ·V·Dⱼ·c over the columns, where V = A⁻¹.

        The diagonals Dᵢ are at most the penalty. The traces are estimates if they cannot be had
        exactly, and may be if the result only `steers` a search. It is symmetric but for that.
        """
        a, b = (np.hstack([own, columns]) for own in self.penalised_estimate)
        curvature = np.zeros((len(parts), len(parts)))
        for j in np.flatnonzero(parts.any(axis=1)):
            x = self.rounds.forward(parts[j, :, None] * a)
            x[self._core] = self._solve_roughly(x[self._core])
            curvature[:, j] = parts @ np.einsum("ij,ij->i", self.rounds.backward(x), b)
        return curvature

    def solve_first(self, columns: Array) -> Array:
        """Solve, and on the way find what can be found of the determinant and the traces."""
        return self.solve(columns)

    def magnification(self) -> float:
        """Return by about how much the worst pivot magnifies rounding."""
        probes = self.rounds.probes[: self.rounds.count]
        return float(np.einsum("ij,ij->i", probes, probes).max(initial=PANEL)) / PANEL

    def whiten(self, columns: Array) -> Array:
        x = self.rounds.forward(columns)
        x[self._core] = self._whiten_core(x[self._core])
        return x

    def colour(self, columns: Array) -> Array:
        x = np.array(columns, np.float64, order="C")
        x[self._core] = self._colour_core(x[self._core])
        return self.rounds.backward(x)

    def solve(self, columns: Array) -> Array:
        x = self.rounds.forward(columns)
        x[self._core] = self._solve_core(x[self._core])
        return self.rounds.backward(x)
