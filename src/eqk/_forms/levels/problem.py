"""Sums by level, made ready for either route."""

from functools import partial

import numpy as np

from eqk._evidence.learn import Precisions
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._forms.dense.problem import columns_or_zeros
from eqk._forms.dense.room import matrix_bytes, require_dense_room
from eqk._forms.dependence import LEAST_DEPARTURE, Dependence
from eqk._forms.elimination import INVOLVED, ReducedProblem, ReducedSystem
from eqk._forms.levels.blocks import Blocks, factor_blocks
from eqk._forms.levels.covariance import LevelCovariance
from eqk._forms.levels.level_gram import LevelGram
from eqk._forms.levels.level_rows import LevelRows, per_level
from eqk._forms.levels.sums import LevelSums
from eqk._forms.levels.system import LevelFactorisation, reduced_gram
from eqk._forms.levels.within import Within
from eqk._forms.null import N_PROBES, NullSpace, irregular
from eqk._forms.problem import Settings
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram


class LevelProblem(ReducedProblem):
    """The problem of a Gram matrix that keeps one category apart."""

    gram: LevelGram
    factorisation = LevelFactorisation

    def __init__(self, sums: Sums, settings: Settings) -> None:
        super().__init__(sums, settings)
        self._split, self._within = self.gram.split, Within(self.gram)
        self._frame, squares = self._split.frame(settings.alphas), self.gram.level_squares
        if self._frame is not None:
            turned = self._frame.T @ self._within.unit
            squares = np.einsum("ag,abg,abg->bg", self._within.pivots, turned, turned)
        self._set_rest(self._split.rest_parts, self.gram.rest, squares)

    @classmethod
    def require_room(cls, sums: LevelSums, settings: Settings, *, has_rival: bool) -> int:
        # The counts are those of measured peaks.
        split, n_targets = sums.gram.split, sums.gram.n_targets
        learns = any(None in settings.alphas[part.penalties] for part in split.parts)
        count = (21 if has_rival else 26) if learns else (9 if has_rival else 11)
        per_slot = (28 if learns else 16) * split.n_slots + 20 + 3 * n_targets
        of_levels = 8 * len(split.levels) * split.n_slots * per_slot
        of_rest = count * matrix_bytes(split.rest, n_targets)
        if of_rest > of_levels:
            require_dense_room(
                split.rest, split.column, n_targets=n_targets, count=count, beside=of_levels
            )
        else:
            sums.gram.require_room(of_levels + of_rest)
        return split.rest.width  # the work on levels comes in short steps

    def _level_places(self) -> Array:
        return self.coordinates.places()[self._split.level_inputs]

    def eliminate(
        self, penalty: Array, system: ReducedSystem
    ) -> tuple[tuple[Blocks, LevelRows], Gram]:
        is_free = system.places.levels >= 0
        blocks = factor_blocks(self._within, penalty, is_free, self._frame)
        if not blocks.pivots.all(where=is_free):
            raise InaccurateError
        gram = reduced_gram(self._within, blocks, precise=system.precise)
        return (blocks, self._within.rows), gram

    def dependence(self, n_probes: int = N_PROBES) -> Dependence:
        """The levels come first, so they keep whatever they share with the rest."""
        places, split = self._places, self._split
        is_flat = places.of_levels(self.coordinates.penalties.sum(axis=0) == 0)
        is_reference = np.zeros(is_flat.shape, dtype=bool)  # whose own intercept is the model's
        if split.has_intercepts and self.settings.intercept:
            is_reference[0] = places.levels[0] < 0
        no_penalty = np.zeros(is_flat.shape)
        own = factor_blocks(self._within, no_penalty, is_flat | is_reference)
        is_lost = is_flat & (own.pivots == 0)
        blocks = factor_blocks(self._within, no_penalty, is_flat & ~is_lost)
        found = self._rest_dependence(
            partial(reduced_gram, self._within, blocks, precise=True), n_probes
        )
        if not len(found.dropped) and not is_lost.any():
            return Dependence.empty(self.gram.depth)

        probes = np.zeros((self.gram.depth, 2 * n_probes))
        is_involved = np.zeros(is_flat.shape, dtype=bool)
        typical = np.sqrt(self.gram.level_squares.sum(axis=1) / (self.gram.weight or 1))[:, None]
        if len(found.dropped):
            of_rest = found.null.probes
            of_levels = -per_level(
                blocks.gain, self._within.rows.times(self._rest.shifted(of_rest))
            )
            probes[split.rest_inputs], probes[split.level_inputs] = of_rest, of_levels
            is_involved = np.abs(of_levels[..., :n_probes]).max(axis=2) * typical > INVOLVED
        shares = irregular(int(is_lost.sum()), n_probes, series=1)
        directions = _lost_directions(own, is_lost, typical, shares)
        moved = directions[is_reference].sum(axis=0)  # to the intercept, and out of every level
        probes[0, :n_probes] += moved
        directions[0] -= moved
        probes[split.level_inputs, :n_probes] += directions

        lost = places.levels[is_lost]
        dropped = places.rest[found.dropped]
        reported = places.rest[found.reported]
        if not all(part.is_absorbed for part in split.parts):
            reported = np.append(dropped if is_involved.any() else reported, lost)
            is_involved |= is_flat & ~is_lost & is_lost.any(axis=0)
        explaining = np.append(places.rest[found.explaining], places.levels[is_involved])
        null = NullSpace(*(part.copy() for part in np.hsplit(probes, 2)))
        return Dependence(np.sort(np.append(dropped, lost)), null, reported, explaining)

    def magnifications(self, system: System, penalty: Array, factor: Factorisation) -> Array:
        """Each level is solved alone, so their errors do not add up: the worst stands for all."""
        assert isinstance(factor, LevelFactorisation)
        rest, squares = self._places.rest, self._level_squares + self._places.of_levels(penalty)
        diagonal = system.diagonal[rest]
        if self._split.has_intercepts and len(rest) and self.coordinates.term[rest[0]] < 0:
            diagonal[0] = factor.gram.weight  # the levels take their part of it without rounding
        worst = (squares * factor.blocks.variances()).max(initial=1)
        return np.append((diagonal + penalty[rest]) * factor.rest.variances, worst)

    def design_loss(self, factor: Factorisation, *, as_rounded: bool) -> float:
        assert isinstance(factor, LevelFactorisation)
        variances = factor.blocks.turned(self._frame).variances()
        within = (self.gram.level_squares * variances).max(initial=0)
        of_rest = super().design_loss(factor, as_rounded=as_rounded)
        return max(of_rest, self.gram.rest.rounded_share * within)

    def refine(self, found: Precisions) -> None:
        """Sums by level give no residual in double-double, so the mean stays as QR leaves it."""

    def covariance(self, factor: Factorisation) -> LevelCovariance:
        assert isinstance(factor, LevelFactorisation)
        split, blocks = self._split, factor.blocks.turned(self._frame)
        return LevelCovariance(
            n_inputs=self.gram.depth,
            rest_inputs=split.rest_inputs,
            rest_root=columns_or_zeros(self._rest.expand(factor.rest.root())),
            slots=np.arange(split.n_slots),
            level_inputs=split.level_inputs,
            level_root=blocks.root,
            gain=blocks.gain,
            rows=self._within.rows.without_targets(),
            coupling=columns_or_zeros(factor.coupling),
        )


def _lost_directions(blocks: Blocks, is_lost: Array, typical: Array, of_lost: Array) -> Array:
    """Return irregular sums of the directions that each level's own rows leave undetermined."""
    shares = np.zeros((*is_lost.shape, of_lost.shape[1]))
    shares[is_lost] = of_lost
    shares /= LEAST_DEPARTURE * np.where(typical > 0, typical, 1)[..., None]
    return shares - per_level(blocks.root, per_level(blocks.triangle, shares))
