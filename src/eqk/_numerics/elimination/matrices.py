"""The matrix G, as entries or as rows, and the choice of a solver for it."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from eqk._numerics.block import Array
from eqk._numerics.csr import column_squares
from eqk._numerics.elimination.direct import DirectSolver, require_core_room
from eqk._numerics.elimination.gradients import Operator
from eqk._numerics.elimination.graph import Graph, Ordering, ordering_of
from eqk._numerics.elimination.iterative import IterativeSolver
from eqk._numerics.elimination.solver import Rounds, Solver
from eqk._numerics.elimination.woodbury import WoodburySolver
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory

LARGEST_QUICK_CORE = 5000  # nodes; its factor takes about as long as conjugate gradients do
_MOST_SHRUNK = 4  # times, that the costly rounds are likely to shrink what the cheap ones leave


class SparseMatrix(ABC):
    """A symmetric matrix that is positive semidefinite."""

    diagonal: Array

    @property
    @abstractmethod
    def summed(self) -> "SummedMatrix":
        """The same, as entries."""

    @property
    def is_quick_to_factor(self) -> bool:
        return False

    @abstractmethod
    def iterative(self, penalty: Array, tolerance: float) -> IterativeSolver:
        """Return the solver that needs no dense matrix."""

    def exact(self, penalty: Array) -> Solver:
        """Return the cheapest solver that factors, or refuse by size."""
        return self.summed.direct(penalty)


class SummedMatrix(SparseMatrix):
    """A diagonal, and the `links` off it, on both sides."""

    def __init__(self, diagonal: Array, links: sparse.csr_array) -> None:
        self.diagonal, self.links = diagonal, links

    @property
    def summed(self) -> "SummedMatrix":
        return self

    @cached_property
    def _ordering(self) -> Ordering:
        return ordering_of(self.links)

    @property
    def is_quick_to_factor(self) -> bool:
        if len(self._ordering.thinned.nodes) > _MOST_SHRUNK * LARGEST_QUICK_CORE:
            return False
        return len(self.diagonal) - self._ordering.whole.n_eliminated < LARGEST_QUICK_CORE

    def direct(self, penalty: Array) -> DirectSolver:
        """Return the solver whose core is dense."""
        pattern = self._ordering.whole
        require_core_room(len(self.diagonal) - pattern.n_eliminated, 3)
        rounds = Rounds(pattern, self.links, self.diagonal + penalty)
        return DirectSolver(rounds, penalty, self.direct)

    def iterative(self, penalty: Array, tolerance: float) -> IterativeSolver:
        rounds = Rounds(self._ordering.thin, self.links, self.diagonal + penalty)
        deferred = rounds.columns(slice(rounds.pattern.n_applied, rounds.count), rounds.count)
        pivots = rounds.pivots[rounds.count :]
        operator = Operator(pivots, pivots - column_squares(deferred), rounds.core, deferred, -1.0)
        return IterativeSolver(rounds, penalty, operator, tolerance, self.exact)


class RowMatrix(SparseMatrix):
    """rowsᵀ·rows, which is not formed, since long rows would make it nearly dense."""

    def __init__(self, rows: sparse.csr_array, diagonal: Array | None = None) -> None:
        self._rows = rows
        self.diagonal = column_squares(rows) if diagonal is None else diagonal

    @cached_property
    def summed(self) -> SummedMatrix:
        lengths, width = np.diff(self._rows.indptr).astype(float), len(self.diagonal)
        what = f"The products of {width:,} sparse columns"
        require_memory(40 * int(min(lengths @ lengths, width**2)), what, "")
        gram = sparse.csr_array(self._rows.T @ self._rows)
        return SummedMatrix(self.diagonal, without_diagonal(gram))

    def iterative(self, penalty: Array, tolerance: float) -> IterativeSolver:
        nothing = sparse.csr_array((len(penalty), len(penalty)))
        rounds = Rounds(Graph.of(nothing).pattern(), nothing, self.diagonal + penalty)
        operator = Operator(penalty, rounds.diagonal, nothing, self._rows, 1.0)
        return IterativeSolver(rounds, penalty, operator, tolerance, self.exact)

    def exact(self, penalty: Array) -> Solver:
        if self._rows.shape[0] < len(penalty) and penalty.all():
            return WoodburySolver(self._rows, penalty)
        return super().exact(penalty)


def without_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return a square matrix's links."""
    return sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
