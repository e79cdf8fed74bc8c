"""A core that is solved by conjugate gradients. Traces are estimated from fixed probes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.elimination.gradients import NotConvergedError, Operator
from eqk._numerics.elimination.solver import FEW_ROWS, CoreSolver, Rounds, Solver
from eqk._numerics.twins.conjugate import PANEL
from eqk._support.cached import cached_property

TOLERANCE = 1e-10
_PROBE_TOLERANCE = 1e-2  # a quadratic form errs by its square, which is far less than a probe does
_PROBED_ENTRIES = 100_000  # a smaller matrix has more probes, since each says less
_FEWEST_PROBES, _MOST_PROBES = 2, 64
_MOST_WORK = 3e11  # entries that the solves for many rows may read: some minutes' worth
_FLOPS_AN_ENTRY = 200  # of a factor, in the time that a solve takes to read one entry
_LEAST_LOOSE = 1e-4  # of a random vector, that a solve fails to find again


class _Probed(NamedTuple):
    """What the core's solves for scaled random signs have shown."""

    solved: Array
    log_determinant: float
    trace: float  # of the scaled core's inverse
    n_steps: int  # of a full solve, about


class IterativeSolver(CoreSolver):
    """K is the inverse of the core's scale, times the inverse square root of the scaled core."""

    is_iterative = True

    def __init__(
        self,
        rounds: Rounds,
        penalty: Array,
        operator: Operator,
        tolerance: float,
        direct: Callable[[Array], Solver],
    ) -> None:
        """`direct` gives a solver that factors, at a penalty, or refuses by size."""
        super().__init__(rounds, penalty)
        self._operator, self._tolerance, self._direct = operator, tolerance, direct
        self._scale = np.sqrt(operator.weights)[:, None]
        self._unscale = np.divide(1, self._scale, 0 * self._scale, where=self._scale > 0)

    def _solve_core(self, x: Array) -> Array:
        return self._operator.solve(x, self._tolerance)[0]

    def _whiten_core(self, x: Array) -> Array:
        return self._operator.inverse_root(x, self._tolerance)

    def _colour_core(self, x: Array) -> Array:
        return self._scale * self._operator.inverse_root(self._unscale * x, self._tolerance)

    def _solve_roughly(self, x: Array) -> Array:
        return self._operator.solve(x, _PROBE_TOLERANCE)[0]

    def is_singular(self) -> bool:
        """Return whether some direction is left open, which no solve would show by itself."""
        given = self._scale * np.random.default_rng(0).normal(size=(len(self._scale), PANEL))
        try:
            missed = self._unscale * (given - self._solve_core(self._operator.times(given)))
        except NotConvergedError:
            return True
        is_free = self.penalty[self.rounds.pattern.order[self._core]] < np.inf
        is_lost = len(self.rounds.lost) or (is_free & (self._scale[:, 0] == 0)).any()
        return bool(is_lost or np.abs(missed).max(initial=0) > _LEAST_LOOSE)

    def _with_probes(self, x: Array) -> tuple[Array, _Probed]:
        """Solve the core, and fill the rest of the last panel with probes."""
        width = x.shape[1]
        count = min(_MOST_PROBES, _FEWEST_PROBES + _PROBED_ENTRIES // max(1, len(self.penalty)))
        count += -(width + count) % PANEL
        right = np.hstack([x, self._unscale * self._signs(count)[self._core]])
        tolerances = np.repeat([self._tolerance, _PROBE_TOLERANCE], [width, count])
        solved, steps = self._operator.solve(right, tolerances)
        probed = (own for own in steps[width:] if len(own.squares))
        logs = [own.applied(np.log)[0] * own.squares[0] for own in probed]
        scaled = -2 * np.log(self._scale[self._scale > 0]).sum()
        slowness = np.log(TOLERANCE) / np.log(_PROBE_TOLERANCE)
        n_steps = int(slowness * len(steps[-1].squares))
        x, solved = np.hsplit(solved, [width])
        trace = float(np.einsum("ij,ij->", solved, right[:, width:])) / count
        return x, _Probed(solved, scaled + sum(logs) / count, trace, n_steps)

    def solve_first(self, columns: Array) -> Array:
        x = self.rounds.forward(columns)
        x[self._core], self._probed = self._with_probes(x[self._core])
        return self.rounds.backward(x)

    @cached_property
    def _probed(self) -> _Probed:
        return self._with_probes(np.empty((len(self._scale), 0)))[1]

    @property
    def log_determinant(self) -> float:  # type: ignore[override]
        return self.rounds.log_determinant + float(self._probed.log_determinant)

    def magnification(self) -> float:
        return max(super().magnification(), self._probed.trace)

    @cached_property
    def estimate(self) -> tuple[Array, Array]:
        solved = self._probed.solved
        a, b = self._signs(solved.shape[1]), self._signs(solved.shape[1])
        a[self._core], b[self._core] = solved, self._scale * b[self._core]
        return self.rounds.backward(a), self.rounds.backward(b) / solved.shape[1]

    @cached_property
    def penalised_estimate(self) -> tuple[Array, Array]:
        """Flat coordinates get no probes, which would swamp a term that they nearly explain."""
        roots = np.sqrt(np.where(self.penalty < np.inf, self.penalty, 0))[:, None]
        if self.penalty.all() or not roots.any():
            return self.estimate
        signs = self._signs(PANEL * math.ceil(self._probed.solved.shape[1] / PANEL))
        x = self.rounds.forward(roots * signs)
        x[self._core] = self._solve_core(x[self._core])
        scales = np.divide(1 / signs.shape[1], roots, 0 * roots, where=roots > 0)
        return self.rounds.backward(x), scales * signs

    def variances(self) -> Array:
        """Return estimates, which are good only for sums over coordinates that have a prior."""
        return np.einsum("ij,ij->i", *self.penalised_estimate)

    @cached_property
    def _factored(self) -> Solver:
        return self._direct(self.penalty)

    def for_rows(self, count: int | None) -> Solver:
        if count is not None and count <= FEW_ROWS:
            return self
        work = math.inf
        if count is not None:
            work = count / PANEL * self._probed.n_steps * self._operator.n_entries
        if work < min(_MOST_WORK, len(self._scale) ** 3 / _FLOPS_AN_ENTRY):
            return self
        try:
            return self._factored.for_rows(count)
        except MemoryError:
            if work > _MOST_WORK:
                raise
            return self
