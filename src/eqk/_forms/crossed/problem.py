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
from eqk._forms.crossed.bordered import Bordered
from eqk._forms.crossed.covariance import CrossedCovariance
from eqk._forms.crossed.crossed_gram import BORDERS_HELD, CrossedGram, require_crossed_room
from eqk._forms.crossed.dependence import BlockDependence
from eqk._forms.crossed.solving import Solved, Solving
from eqk._forms.crossed.system import CrossedFactorisation
from eqk._forms.dense.problem import columns_or_zeros
from eqk._forms.dense.room import require_dense_room
from eqk._forms.dependence import Dependence, Dropped
from eqk._forms.elimination import INVOLVED, ReducedProblem, ReducedSystem
from eqk._forms.null import N_PROBES
from eqk._forms.problem import Found, Settings
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.elimination.gradients import NotConvergedError
from eqk._numerics.elimination.iterative import TOLERANCE
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import EPSILON

LEAST_APART = 64  # features of a sparse term; fewer cost less in the rest than by their links

_MOST_MAGNIFIED = 1e9  # by the block's worst pivot, on the fast route
# Priors, in logs of the data's own precision. Under a weaker one, two terms that can make the same
# constant lose their digits, or an iteration takes ever longer.
_WEAKEST, _WEAKEST_ITERATED = -18.0, -12.0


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
        size = 8 * BORDERS_HELD * self.gram.depth * (rest.layout.depth + self.gram.n_targets)
        require_crossed_room(size, len(self._own), rest.layout.depth)
        self._set_rest(self._sums.rest_parts, self._sums.rest, self._sums.matrix.diagonal)
        self.solving = Solving(self._sums)
        self._is_doubtful = False  # whether only the stable route can confirm what was dropped

    def _is_apart(self, part: Part) -> bool:
        is_held = not isinstance(self.gram, CrossedGram) and only_copies(part.factors)
        return bool(part.categories or is_held) and part.size >= LEAST_APART

    @classmethod
    def require_room(cls, sums: Sums, settings: Settings, *, has_rival: bool) -> int:
        return sums.design.width  # the sizes follow from the priors, and are checked with them

    def _level_places(self) -> Array:
        return self._own

    def eliminate(self, penalty: Array, system: ReducedSystem) -> tuple[Solved, Gram]:
        penalty = np.where(system.places.levels < 0, np.inf, penalty)
        return self.solving.eliminate(penalty, precise=system.precise, is_rough=system.is_rough)

    def attempt(self, start: Start | None, *, has_rival: bool) -> Found | None:
        try:
            return super().attempt(start, has_rival=has_rival)
        except NotConvergedError as error:
            again = type(self)(self.sums, self.settings)
            again.solving.iterates = False
            try:
                return again.attempt(start, has_rival=has_rival)
            except MemoryError:
                raise error from None
        except InaccurateError:
            raise ValueError(
                "Rounding leaves the large terms' effects open. Centre any column that has a slope "
                "for each level, or give those terms a larger alpha. If the targets have no noise, "
                "give beta. If levels nearly separate them, under a family, write re(g) for those."
            ) from None

    def _learn(self, system: System, start: Start | None) -> Precisions:
        """An iterative search is rough, and only its result is solved in full."""
        assert isinstance(system, ReducedSystem)
        alphas, beta, _ = self.settings
        system.is_searched = None in alphas or (beta is None and any(alphas))
        system.weakest = _WEAKEST_ITERATED if self.solving.iterates else _WEAKEST
        if not (self.solving.iterates and system.is_searched and self._is_penalised.any()):
            return super()._learn(system, start)
        best = super()._learn(replace(system, is_rough=True), start)
        return best._replace(factor=system.factor(best.penalty))

    # Dependence.

    @property
    def _is_penalised(self) -> Array:
        return self._places.of_levels(self.coordinates.penalties.sum(axis=0)) > 0

    def _block_dependence(self, n_probes: int) -> BlockDependence:
        terms, intercept = self.coordinates.term[self._own], self.settings.intercept
        return BlockDependence(self.solving, terms, ~self._is_penalised, intercept, n_probes)

    def _with_rest(self, block: BlockDependence, found: Dependence) -> Dependence:
        """Add the block's open coordinates to the rest's. Its null space is that of both."""
        rest, own = self._places.rest, self._own
        dropped, lost = rest[found.dropped], own[block.is_open]
        if not len(dropped) + len(lost):
            return Dependence.empty(self.gram.depth)
        reported, explaining = rest[found.reported], rest[found.explaining]
        is_shown = np.array([not part.is_absorbed for part in self.design.parts])
        if (is_shown := is_shown[self.coordinates.term[own]]).any() or len(reported):
            sizes = np.abs(self._sums.mapping.T @ block.null.combinations).max(axis=1)
            is_involved = (sizes * block.typical > INVOLVED) & ~block.is_open
            explaining = np.append(explaining, own[is_involved])
            if (is_shown & (is_involved | block.is_open)).any():
                reported = np.append(dropped, lost)
        return Dependence(np.sort(np.append(dropped, lost)), block.null, reported, explaining)

    def _drop_empty(self) -> Dropped | None:
        """Take out all that the block leaves open."""
        block = self._block_dependence(N_PROBES)
        self._is_doubtful = block.is_doubtful
        found = self._with_rest(block, Dependence.empty(0))
        dropped = doubts.described(self.design, self.coordinates, found)
        self.drop(found.dropped)
        return dropped if len(found.dropped) else None

    def dependence(self, n_probes: int = N_PROBES) -> Dependence:
        """The block comes first, so it keeps whatever it shares with the rest."""
        block, gram = self._block_dependence(n_probes), self._sums.rest
        fits = np.zeros((len(self._own), gram.depth))
        if len(self._rest.flat()) and not (block.is_open | self._is_penalised).all():
            solved, gram = self.solving.solved(block.solver(), precise=True, refines=True)
            fits = solved.fits[:, : gram.depth]
        found = self._rest_dependence(lambda: gram, n_probes)
        if len(found.dropped):
            for probes, of_rest in zip(block.null, found.null, strict=True):
                probes[self._sums.rest_inputs] += of_rest
                probes -= block.as_probes(fits @ self._rest.shifted(of_rest))
        return self._with_rest(block, found)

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
        # A coordinate that mixes features, as a slope about its mean does, has lost digits already.
        mixed = self._sums.mapping.power(2).T @ self.gram.diagonal[: self.gram.depth]
        left = self._sums.matrix.diagonal + best.factor.solver.penalty
        worst = max(best.factor.solver.magnification(), (mixed / left).max(initial=1))
        if self.solving.iterates:  # a later factor may magnify rounding by the rows' count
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
