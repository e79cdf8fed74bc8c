"""Sums with a sparse block, made ready for either route."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from eqk._design.part import Part
from eqk._design.products import only_copies
from eqk._evidence.deviance import Start
from eqk._evidence.learn import Precisions
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._forms import doubts
from eqk._forms.crossed import components
from eqk._forms.crossed.bordered import Bordered
from eqk._forms.crossed.covariance import CrossedCovariance
from eqk._forms.crossed.crossed_gram import CrossedGram, require_crossed_room
from eqk._forms.crossed.system import CrossedFactorisation, Solved
from eqk._forms.dense.problem import columns_or_zeros
from eqk._forms.dense.room import require_dense_room
from eqk._forms.dependence import LEAST_DEPARTURE, Dependence, Dropped
from eqk._forms.elimination import INVOLVED, ReducedProblem, ReducedSystem
from eqk._forms.null import N_PROBES, NullSpace, irregular
from eqk._forms.problem import Found, Settings
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.elimination.direct import DirectSolver
from eqk._numerics.elimination.gradients import ROUGH, NotConvergedError
from eqk._numerics.elimination.iterative import TOLERANCE, IterativeSolver
from eqk._numerics.elimination.solver import CoreSolver
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import EPSILON
from eqk._support.machine import refused_as

LEAST_APART = 64  # features of a sparse term; fewer cost less in the rest than by their links

_MOST_MAGNIFIED = 1e9  # by the block's worst pivot, on the fast route
_SOLVED_DEPARTURE = 1e-5  # from a dependence that was found by a solve, and so has fewer digits
_UNINVOLVED = 1e-3  # of what a row must depart by; a smaller part in a dependence is rounding
_NO_SQUARES = 1e-26  # of a direction's own, below which the rows do not determine it
_LEAST_LEFT = 1e-6  # of a column's squares; with less, an iteration's error would show
_COPIES = 8  # of the border, at the peak of a solve
_FACTORED = "The fit needs an exact factor of its large terms, as it does if they are dependent."
_ADVICE = "Use fewer levels or columns, or give them a prior: a positive or learnt alpha."


class CrossedProblem(ReducedProblem):
    """The problem of sums whose large terms make one sparse block."""

    factorisation = CrossedFactorisation

    def __init__(self, sums: Any, settings: Settings) -> None:
        super().__init__(sums, settings)
        parts = [part for part in self.design.parts if self._is_apart(part)]
        self._own = np.flatnonzero(np.isin(self.coordinates.term, [p.place for p in parts]))
        mapping = sparse.csr_array(self.coordinates.matrix()[:, self._own])
        self._sums: Bordered = sums.bordered(parts, mapping)
        rest = self.design.with_terms(part.factors for part in self._sums.rest_parts)
        require_dense_room(rest, n_targets=self.gram.n_targets, count=12)
        size = 8 * _COPIES * self.gram.depth * (rest.layout.depth + self.gram.n_targets)
        require_crossed_room(size, len(self._own), rest.layout.depth)
        self._set_rest(self._sums.rest_parts, self._sums.rest, self._sums.matrix.diagonal)
        self._iterates = not self._sums.matrix.is_quick_to_factor
        self._latest: CoreSolver | None = None
        self._is_doubtful = False  # whether only the stable route can confirm what was dropped

    def _is_apart(self, part: Part) -> bool:
        is_held = not isinstance(self.gram, CrossedGram) and only_copies(part.factors)
        return bool(part.categories or is_held) and part.size >= LEAST_APART

    @classmethod
    def require_room(cls, sums: Sums, settings: Settings, *, has_rival: bool) -> int:
        return sums.design.width  # the sizes follow from the priors, and are checked with them

    def _level_places(self) -> Array:
        return self._own

    # The block.

    def _solver(self, penalty: Array, tolerance: float = TOLERANCE) -> CoreSolver:
        matrix = self._sums.matrix
        if self._iterates:
            return matrix.iterative(penalty, tolerance)
        if self._latest is None or not np.array_equal(self._latest.penalty, penalty):
            self._latest = None
            with refused_as(_FACTORED, _ADVICE):
                self._latest = matrix.summed.direct(penalty)
        return self._latest

    def _solved(self, solver: CoreSolver, *, precise: bool, refines: bool) -> tuple[Solved, Gram]:
        sums, penalty = self._sums, np.where(solver.penalty < np.inf, solver.penalty, 0)
        fits = solver.solve_first(sums.border)
        fits += fits[:, :1] * sums.means
        if refines:
            fits += solver.solve(sums.residuals(fits) - penalty[:, None] * fits)
        return Solved(solver, fits), sums.reduced(fits, penalty, precise=precise)

    def eliminate(self, penalty: Array, system: ReducedSystem) -> tuple[Solved, Gram]:
        tolerance = ROUGH if system.is_rough else TOLERANCE
        solver = self._solver(np.where(system.places.levels < 0, np.inf, penalty), tolerance)
        refines = system.precise and not self._iterates
        solved, gram = self._solved(solver, precise=system.precise, refines=refines)
        may_refine = system.precise and not (refines or system.is_rough)
        if may_refine and _is_nearly_explained(gram, self._sums.rest.diagonal):
            return self._solved(solver, precise=True, refines=True)
        return solved, gram

    def attempt(self, start: Start | None, *, has_rival: bool) -> Found | None:
        try:
            return super().attempt(start, has_rival=has_rival)
        except NotConvergedError as error:
            again = type(self)(self.sums, self.settings)
            again._iterates = False  # noqa: SLF001
            try:
                return again.attempt(start, has_rival=has_rival)
            except MemoryError:
                raise error from None
        except InaccurateError:
            raise ValueError(
                "Rounding leaves the large terms' effects open. Centre any column that has a slope "
                "for each level, or give those terms a larger alpha. Under a family, the cause may "
                "be levels that nearly separate the targets: write re(g) for those."
            ) from None

    def _learn(self, system: System, start: Start | None) -> Precisions:
        """An iterative search is rough, and only its result is solved in full."""
        assert isinstance(system, ReducedSystem)
        alphas, beta, _ = self.settings
        system.is_searched = None in alphas or (beta is None and any(alphas))
        if not (self._iterates and system.is_searched and self._is_penalised.any()):
            return super()._learn(system, start)
        best = super()._learn(replace(system, is_rough=True), start)
        return best._replace(factor=system.factor(best.penalty))

    # Dependence.

    @property
    def _is_penalised(self) -> Array:
        return self._places.of_levels(self.coordinates.penalties.sum(axis=0)) > 0

    def _plainly_open(self, flat: list[Part], n_probes: int) -> tuple[Array, Array]:
        """Return a mask of the block's coordinates to fix by the graph alone, and the probes."""
        mapping, squares = self._sums.mapping, self.gram.diagonal[: self.gram.depth]
        is_open = ~self._is_penalised & (self._level_squares == 0)
        shares = irregular(int(is_open.sum()), n_probes, series=1) / LEAST_DEPARTURE
        combinations, is_free = mapping[:, is_open] @ shares, np.diff(mapping.indptr) > 0
        if not isinstance(gram := self.gram, CrossedGram):
            return is_open, combinations
        for other in flat[1:]:
            parts, intercept = (flat[0], other), self.settings.intercept
            found = components.between(gram.upper, parts, squares, is_free, intercept, n_probes)
            is_open[mapping.indices[mapping.indptr[found.inputs]]] = True
            combinations += found.combinations
        return is_open, combinations

    @property
    def _typical(self) -> Array:
        """About the size of each of the block's features, in the rows that have it."""
        squares = self._level_squares
        return np.sqrt(squares / self.gram.sums[0] * len(squares))[:, None]

    def _as_probes(self, u: Array) -> Array:
        """Return solved directions for the inputs, without what the solve's rounding left."""
        return self._sums.mapping @ np.where(np.abs(u) * self._typical < _UNINVOLVED, 0, u)

    def _directions(self, solver: CoreSolver, lost: Array, n_probes: int) -> Array:
        """Return irregular sums of the directions in which some coordinates were lost."""
        squares, u = self._level_squares, np.zeros((len(self._own), n_probes))
        u[lost] = irregular(len(lost), n_probes, series=2) / _SOLVED_DEPARTURE / self._typical[lost]
        for _ in range(3):  # each gains what the first had
            u += solver.solve(self._sums.residuals(u, of_border=False))
        if self._is_doubtful and self.gram.is_precise:
            left = -np.einsum("ij,ij->j", u, self._sums.residuals(u, of_border=False))
            if (left > _NO_SQUARES * (squares @ np.square(u))).any():
                raise InaccurateError
        return self._as_probes(u)

    def _block_dependence(self, n_probes: int) -> tuple[Array, Array]:
        """Return a mask of the flat coordinates that the block's others explain, and the probes."""
        is_flat, terms = ~self._is_penalised, self.coordinates.term[self._own]
        flat = [part for part in self._sums.parts if (is_flat & (terms == part.place)).any()]
        plain = sorted((p for p in flat if len(p.factors) == 1 and p.categories), key=_larger_first)
        is_open, combinations = self._plainly_open(plain, n_probes)
        if flat == [] or (len(flat) == len(plain) <= 2 and isinstance(self.gram, CrossedGram)):
            return is_open, combinations
        solver = self._solver(np.where(is_flat & ~is_open, 0, np.inf))
        if isinstance(solver, IterativeSolver) and solver.is_singular():
            self._iterates = False
            solver = self._solver(solver.penalty)
        if isinstance(solver, DirectSolver) and len(lost := solver.lost):
            is_open[lost], self._is_doubtful = True, len(plain) < len(flat)
            solver = self._solver(np.where(is_flat & ~is_open, 0, np.inf))
            combinations += self._directions(solver, lost, n_probes)
        return is_open, combinations

    def _dependence(self, found: Dependence, is_open: Array, null: NullSpace) -> Dependence:
        """Add the block's open coordinates to those of the rest. The null space is that of both."""
        rest, own = self._places.rest, self._own
        dropped, lost = rest[found.dropped], own[is_open]
        if not len(dropped) + len(lost):
            return found._replace(null=NullSpace.empty(self.gram.depth))
        reported, explaining = rest[found.reported], rest[found.explaining]
        is_shown = np.array([not part.is_absorbed for part in self.design.parts])
        if (is_shown := is_shown[self.coordinates.term[own]]).any() or len(reported):
            sizes = np.abs(self._sums.mapping.T @ null.combinations).max(axis=1)
            typical = np.sqrt(self._level_squares * len(own) / self.gram.weight)
            is_involved = (sizes * typical > INVOLVED) & ~is_open
            explaining = np.append(explaining, own[is_involved])
            if (is_shown & (is_involved | is_open)).any():
                reported = np.append(dropped, lost)
        return Dependence(np.sort(np.append(dropped, lost)), null, reported, explaining)

    def _drop_empty(self) -> Dropped | None:
        """Take out all that the block leaves open."""
        is_open, combinations = self._block_dependence(N_PROBES)
        none = np.empty(0, dtype=np.intp)
        nothing = Dependence(none, NullSpace.empty(0), none, none)
        null = NullSpace(combinations, np.zeros(combinations.shape))
        found = self._dependence(nothing, is_open, null)
        dropped = doubts.described(self.design, self.coordinates, found)
        self.drop(found.dropped)
        return dropped if len(found.dropped) else None

    def dependence(self, n_probes: int = N_PROBES) -> Dependence:
        """The block comes first, so it keeps whatever it shares with the rest."""
        is_open, combinations = self._block_dependence(n_probes)
        is_fixed, solved = is_open | self._is_penalised, []

        def reduced() -> Gram:
            if is_fixed.all():
                return self._sums.rest
            solver = self._solver(np.where(is_fixed, np.inf, 0))
            own, gram = self._solved(solver, precise=True, refines=True)
            solved.append(own.fits[:, : gram.depth])
            return gram

        found = self._rest_dependence(reduced, n_probes)
        null = NullSpace(combinations, np.zeros(combinations.shape))
        for probes, of_rest in zip(null, found.null, strict=True) if len(found.dropped) else ():
            probes[self._sums.rest_inputs] += of_rest
            for fits in solved:
                probes -= self._as_probes(fits @ self._rest.shifted(of_rest))
        return self._dependence(found, is_open, null)

    # Results.

    def magnifications(self, system: System, penalty: Array, factor: Factorisation) -> Array:
        """The block's own rounding is told in `error`, since no route lessens it."""
        assert isinstance(factor, CrossedFactorisation)
        is_risky = self._is_doubtful or factor.solver.magnification() > _MOST_MAGNIFIED
        if is_risky and isinstance(system, ReducedSystem) and not system.precise:
            raise InaccurateError
        diagonal = self._rest.reduce_errors(*np.split(factor.gram.diagonal, [factor.gram.depth]))[0]
        return np.append((diagonal + penalty[self._places.rest]) * factor.rest.variances, 1)

    def _found(self, system: System, best: Precisions, error: float) -> Found:
        assert isinstance(best.factor, CrossedFactorisation)
        worst = best.factor.solver.magnification()
        if self._iterates:  # a factor that is made later may magnify rounding by the rows' count
            worst = max(worst, TOLERANCE / EPSILON, self.gram.count)
        found = super()._found(system, best, max(error, EPSILON * worst))
        return found._replace(condition=max(found.condition, math.sqrt(worst)))

    def refine(self, found: Precisions) -> None:
        """The block's fits are refined as they are made."""

    def covariance(self, factor: Factorisation) -> CrossedCovariance:
        assert isinstance(factor, CrossedFactorisation)
        shared = self._sums.mapping @ factor.shared
        shared[self._sums.rest_inputs] = self._rest.expand(factor.rest.root())
        return CrossedCovariance(columns_or_zeros(shared), self._sums.mapping, factor.solver)


def _is_nearly_explained(reduced: Gram, squares: Array) -> bool:
    """Return whether little is left of some mix of the rest's columns, or of a target."""
    of_inputs, of_targets = np.split(np.where(squares > 0, squares, 1), [reduced.depth])
    scaled = reduced.inputs / np.sqrt(of_inputs) / np.sqrt(of_inputs)[:, None]
    least = min(np.linalg.eigvalsh(scaled)[0], (reduced.triangle().rests / of_targets).min())
    return bool(least < _LEAST_LEFT)


def _larger_first(part: Part) -> tuple[int, str]:
    return -part.size, str(part.columns[0])
