"""Solving the sparse block at a penalty, by a factor or by iteration."""

from typing import NamedTuple

import numpy as np

from eqk._forms.crossed.bordered import Bordered
from eqk._numerics.block import Array
from eqk._numerics.elimination.gradients import ROUGH
from eqk._numerics.elimination.iterative import TOLERANCE
from eqk._numerics.elimination.solver import CoreSolver
from eqk._numerics.moments.gram import Gram
from eqk._support.machine import refused_as

_LEAST_LEFT = 1e-6  # of a column's squares; with less, an iteration's error would show
_FACTORED = "The fit needs an exact factor of its large terms, as it does if they are dependent."
_ADVICE = "Use fewer levels or columns, or give them a prior: a positive or learnt alpha."


class Solved(NamedTuple):
    """The block at one penalty."""

    solver: CoreSolver
    fits: Array  # (D + Λ)⁻¹·B: its own fit to each of the rest's columns, and to each target


class Solving:
    """It `iterates` unless a factor is quick, or has been found to be needed."""

    def __init__(self, sums: Bordered) -> None:
        self.sums, self.iterates = sums, not sums.matrix.is_quick_to_factor
        self._latest: CoreSolver | None = None

    def solver(self, penalty: Array, tolerance: float = TOLERANCE) -> CoreSolver:
        """Return that of D + Λ."""
        if self.iterates:
            return self.sums.matrix.iterative(penalty, tolerance)
        if self._latest is None or not np.array_equal(self._latest.penalty, penalty):
            self._latest = None  # which frees its memory first
            with refused_as(_FACTORED, _ADVICE):
                self._latest = self.sums.matrix.summed.direct(penalty)
        return self._latest

    def solved(self, solver: CoreSolver, *, precise: bool, refines: bool) -> tuple[Solved, Gram]:
        """Return the block's fits, and the rest's Gram matrix without them."""
        sums, penalty = self.sums, np.where(solver.penalty < np.inf, solver.penalty, 0)
        fits = solver.solve_first(sums.border)
        fits += fits[:, :1] * sums.means
        if refines:
            fits += solver.solve(sums.residuals(fits) - penalty[:, None] * fits)
        return Solved(solver, fits), sums.reduced(fits, penalty, precise=precise)

    def eliminate(self, penalty: Array, *, precise: bool, is_rough: bool) -> tuple[Solved, Gram]:
        """Do the same at a penalty. An iteration is refined only if it must be."""
        solver = self.solver(penalty, ROUGH if is_rough else TOLERANCE)
        refines = precise and not self.iterates
        solved, gram = self.solved(solver, precise=precise, refines=refines)
        may_refine = precise and not (refines or is_rough)
        if may_refine and _is_nearly_explained(gram, self.sums.rest.diagonal):
            return self.solved(solver, precise=True, refines=True)
        return solved, gram


def _is_nearly_explained(reduced: Gram, squares: Array) -> bool:
    """Return whether little is left of some mix of the rest's columns, or of a target."""
    of_inputs, of_targets = np.split(np.where(squares > 0, squares, 1), [reduced.depth])
    scaled = reduced.inputs / np.sqrt(of_inputs) / np.sqrt(of_inputs)[:, None]
    least = min(np.linalg.eigvalsh(scaled)[0], (reduced.triangle().rests / of_targets).min())
    return bool(least < _LEAST_LEFT)
