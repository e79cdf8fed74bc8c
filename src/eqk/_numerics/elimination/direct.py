"""A core that is factored densely. The inverse then follows, on the factor's pattern."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import narrow_csr, parts_of
from eqk._numerics.elimination.solver import FEW_ROWS, LOST_PIVOT, CoreSolver, Rounds
from eqk._numerics.lapack import pivoted_cholesky
from eqk._numerics.linalg import (
    SingularError,
    cholesky,
    invert_triangular,
    solve_triangular,
    triangular_gram,
)
from eqk._numerics.twins.conjugate import PANEL
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory

_STEP = 1e-4  # in the log of a penalty, for a central difference that keeps about eight digits
_LEAST_PROBED = 1000  # coordinates; with fewer, probes say little and more factors cost little
_PROBED_ENTRIES, _MOST_PANELS = 25_000, 32
_SCRATCH = 1 << 22  # entries of whitened rows that are held at a time


def require_core_room(size: int, count: int) -> None:
    """Refuse so many dense matrices of a core. Whoever wanted it says why, and what to do."""
    what = f"The factor's {count} dense matrices of order {size:,}"
    require_memory(8 * count * size**2, what, "")


class DirectSolver(CoreSolver):
    """The core is scaled by the sizes of what has cancelled in it, and factored."""

    def __init__(
        self, rounds: Rounds, penalty: Array, other: Callable[[Array], "DirectSolver"]
    ) -> None:
        """`other` gives the solver at another penalty."""
        super().__init__(rounds, penalty)
        self._other, nodes = other, rounds.pattern.order[self._core]
        squares = rounds.diagonal[nodes] + np.square(rounds.probes[self._core]).mean(axis=1)
        self._scale = np.where(squares > 0, squares, np.inf) ** -0.5
        if self._factor() is not None:
            _, order, rank = pivoted_cholesky(self._scaled(), LOST_PIVOT * len(nodes))
            self._scale[order[rank:]] = 0
            while (column := self._factor()) is not None:  # LAPACK keeps any first pivot
                self._scale[column] = 0
        is_free = self._scale > 0
        self.lost = np.append(rounds.lost, nodes[~is_free & (squares < np.inf)])
        pivots = self._r.diagonal()[is_free] / self._scale[is_free]
        self.log_determinant = rounds.log_determinant + 2 * float(np.log(pivots).sum())

    def _scaled(self) -> Array:
        links, scale = self.rounds.core.tocoo(), self._scale
        matrix = np.zeros(links.shape)
        matrix[links.row, links.col] = links.data * scale[links.row] * scale[links.col]
        pivots = np.where(scale > 0, self.rounds.pivots[self._core], 0)
        np.fill_diagonal(matrix, np.where(scale > 0, pivots * scale**2, 1))
        return matrix

    def _factor(self) -> int | None:
        """Return the first column whose pivot is lost, if there is one."""
        try:
            self._r = cholesky(self._scaled(), overwrite=True)
        except SingularError as error:
            return error.column
        self._magnified = np.square(self._whiten_core(self.rounds.probes[self._core])).mean(axis=1)
        return next(iter(np.flatnonzero(LOST_PIVOT * self._magnified >= 1).tolist()), None)

    def magnification(self) -> float:
        return float(self._magnified.max(initial=super().magnification()))

    def _whiten_core(self, x: Array) -> Array:
        return solve_triangular(self._r, self._scale[:, None] * x, transpose=True)

    def _colour_core(self, x: Array) -> Array:
        return self._scale[:, None] * solve_triangular(self._r, x)

    @cached_property
    def _core_root(self) -> Array:
        require_core_room(len(self._r), 2)
        root = invert_triangular(self._r)
        root *= self._scale[:, None]
        return root

    @cached_property
    def _selected(self) -> tuple[Array, Array]:
        """The inverse's entries on the pattern, and its diagonal, in the factor's order."""
        rounds, pattern = self.rounds, self.rounds.pattern
        found = np.empty(len(pattern.rows)), np.empty(len(pattern.order))
        core = triangular_gram(self._core_root)
        kernels().select_inverse(
            pattern.starts, pattern.rows, rounds.values, rounds.scales, core, *found
        )
        return found

    @cached_property
    def _places(self) -> Array:
        places = np.empty_like(order := self.rounds.pattern.order)
        places[order] = np.arange(len(order))
        return places

    def variances(self) -> Array:
        return self._selected[1][self._places]

    @property
    def is_probed(self) -> bool:
        """Whether `estimate` is worth having, to steer a search."""
        return len(self.penalty) >= _LEAST_PROBED

    @cached_property
    def estimate(self) -> tuple[Array, Array]:
        count = PANEL * min(_MOST_PANELS, 1 + _PROBED_ENTRIES // len(self.penalty))
        draws = self.colour(self._signs(count))
        return draws, draws / count

    def curvature(self, parts: Array, columns: Array, *, steers: bool) -> Array:
        """A trace is a derivative of the variances, and the selected inverse has only those."""
        if steers and self.is_probed:
            curvature = super().curvature(parts, columns, steers=steers)
            if "_selected" in vars(self):
                # As a term shrinks away, the probes' error would swamp what is left of its
                # curvature. They err alike in the trace that is known, which takes it out.
                errors = np.einsum("ij,ij->i", *self.estimate) - self.variances()
                curvature -= np.diag(parts @ errors)
            return curvature
        curvature = np.diag(parts @ self.variances())
        for j in np.flatnonzero(parts.any(axis=1)):
            solved = self.solve(parts[j, :, None] * columns)
            curvature[:, j] += parts @ np.einsum("ij,ij->i", solved, columns)
            for step in (_STEP, -_STEP):
                moved = parts @ self._other(self.penalty + np.expm1(step) * parts[j]).variances()
                moved[j] *= np.exp(step)
                curvature[:, j] -= moved / (2 * step)
        return curvature

    def for_rows(self, count: int | None) -> "DirectSolver":
        if count is None or count > FEW_ROWS:
            self.variances()  # once, rather than in every task
        return self

    def _in_order(self, rows: sparse.csr_array) -> sparse.csr_array:
        return narrow_csr(rows.data, self._places[rows.indices], rows.indptr, rows.shape[1])

    def forms(self, rows: sparse.csr_array) -> Array:
        if rows.shape[0] <= FEW_ROWS and "_selected" not in vars(self):
            return super().forms(rows)
        pattern, out = self.rounds.pattern, np.empty(rows.shape[0])
        inverse = pattern.starts, pattern.rows, *self._selected
        kernels().pattern_forms(*parts_of(self._in_order(rows)), *inverse, out)
        others = np.flatnonzero(np.isnan(out))  # which pair levels that no training row did
        step = max(1, _SCRATCH // max(1, len(self._r)))
        for some in np.split(others, range(step, len(others), step)) if len(others) else ():
            early, core = self.whiten_sparse(rows[some])
            out[some] = early.power(2).sum(axis=1) + np.einsum("ij,ij->i", core, core)
        return out

    @property
    def n_dense(self) -> int:
        return len(self._r)

    @property
    def row_flops(self) -> float:
        return 1000.0 * self.n_dense  # a row reaches some tens of the core's nodes

    def whiten_sparse(self, rows: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
        rounds, left = self.rounds, self._in_order(rows)
        done = [sparse.csr_array((rows.shape[0], 0))]
        for first, last in itertools.pairwise([0, *rounds.pattern.ends]):
            done.append(left[:, : last - first] @ sparse.diags_array(rounds.scales[first:last]))
            left = left[:, last - first :] - done[-1] @ rounds.columns(slice(first, last), last)
        return sparse.hstack(done, format="csr"), left @ self._core_root
