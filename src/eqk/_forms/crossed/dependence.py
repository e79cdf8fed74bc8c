"""The flat coordinates of the sparse block that its others explain."""

import numpy as np

from eqk._design.part import Part
from eqk._evidence.systems import InaccurateError
from eqk._forms.crossed import components
from eqk._forms.crossed.crossed_gram import CrossedGram
from eqk._forms.crossed.solving import Solving
from eqk._forms.dependence import LEAST_DEPARTURE
from eqk._forms.null import NullSpace, irregular
from eqk._numerics.block import Array
from eqk._numerics.elimination.direct import DirectSolver
from eqk._numerics.elimination.iterative import IterativeSolver
from eqk._numerics.elimination.solver import CoreSolver

_SOLVED_DEPARTURE = 1e-5  # from a dependence that was found by a solve, and so has fewer digits
_UNINVOLVED = 1e-3  # of what a row must depart by; a smaller part in a dependence is rounding
_NO_SQUARES = 1e-26  # of a direction's own, below which the rows do not determine it


class BlockDependence:
    """The graph shows all of it for two categories. For more, or for slopes, a factor must.

    Attributes
    ----------
    is_open : a mask of the coordinates to fix at 0
    null : the directions that they stand for
    is_doubtful : whether only the stable route can confirm them
    """

    def __init__(
        self, solving: Solving, terms: Array, is_flat: Array, intercept: bool, n_probes: int
    ) -> None:
        """`terms` has the place of each coordinate's term."""
        self._solving, self._sums, self._is_flat = solving, solving.sums, is_flat
        sums, self._squares = self._sums, solving.sums.matrix.diagonal
        self.is_open, self.is_doubtful = is_flat & (self._squares == 0), False
        shares = irregular(int(self.is_open.sum()), n_probes, series=1) / LEAST_DEPARTURE
        self._combinations = sums.mapping[:, self.is_open] @ shares
        self.null = NullSpace(self._combinations, np.zeros(self._combinations.shape))

        flat = [part for part in sums.parts if (is_flat & (terms == part.place)).any()]
        plain = [part for part in flat if len(part.factors) == 1 and part.categories]
        is_settled = not flat
        if isinstance(sums.gram, CrossedGram):
            self._by_graph(sums.gram, sorted(plain, key=_larger_first), intercept)
            is_settled = len(flat) == len(plain) <= 2
        if not is_settled:
            self._by_factor(has_slopes=len(plain) < len(flat))

    @property
    def typical(self) -> Array:
        """About the size of each of the block's features, in the rows that have it."""
        return np.sqrt(self._squares / (self._sums.gram.weight or 1) * len(self._squares))

    def solver(self) -> CoreSolver:
        """Return that of the flat coordinates which are not open."""
        return self._solving.solver(np.where(self._is_flat & ~self.is_open, 0, np.inf))

    def as_probes(self, u: Array) -> Array:
        """Return solved directions for the inputs, without what the solve's rounding left."""
        return self._sums.mapping @ np.where(np.abs(u) * self.typical[:, None] < _UNINVOLVED, 0, u)

    def _by_graph(self, gram: CrossedGram, categories: list[Part], intercept: bool) -> None:
        mapping, n_probes = self._sums.mapping, self._combinations.shape[1]
        squares, is_free = gram.diagonal[: gram.depth], np.diff(mapping.indptr) > 0
        for other in categories[1:]:
            parts = categories[0], other
            found = components.between(gram.upper, parts, squares, is_free, intercept, n_probes)
            self.is_open[mapping.indices[mapping.indptr[found.inputs]]] = True
            self._combinations += found.combinations

    def _by_factor(self, *, has_slopes: bool) -> None:
        solver, sums = self.solver(), self._sums
        if isinstance(solver, IterativeSolver) and solver.is_singular():
            self._solving.iterates = False
            solver = self.solver()
        if not (isinstance(solver, DirectSolver) and len(lost := solver.lost)):
            return
        self.is_open[lost], self.is_doubtful = True, has_slopes
        solver, u = self.solver(), np.zeros((len(self._squares), self._combinations.shape[1]))
        u[lost] = irregular(*u[lost].shape, series=2) / _SOLVED_DEPARTURE / self.typical[lost, None]
        for _ in range(3):  # each gains the digits that the first had
            u += solver.solve(sums.residuals(u, of_border=False))
        if has_slopes and sums.gram.is_precise:
            left = -np.einsum("ij,ij->j", u, sums.residuals(u, of_border=False))
            if (left > _NO_SQUARES * (self._squares @ np.square(u))).any():
                raise InaccurateError
        self._combinations += self.as_probes(u)


def _larger_first(part: Part) -> tuple[int, str]:
    return -part.size, str(part.columns[0])
