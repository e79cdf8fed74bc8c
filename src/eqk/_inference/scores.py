"""The pass behind robust errors. An estimate is Σ sₙ·tₙ, and row n's score is sₙ·eₙ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally
from eqk._data import Chunk
from eqk._data.codebook import Codebook, Keys
from eqk._inference.fixed_effects import FixedEffect, Nesting
from eqk._influence.census import Census, checked_groups
from eqk._influence.training import RowModel
from eqk._machine import fits, require_memory
from eqk._matrix.factor import Factor, Recipe
from eqk._matrix.grouping import GroupTotals, require_group_room

DOMINANT = 0.05  # of an estimate's model variance; a unit with less cannot carry it alone
_UNITS_COPIED = 1 << 13  # at a time, so that the copy stays in cache
_TABLES_HELD = 3  # of the sums by cluster, while they move to a larger one
_PAIRING = np.uint64(0x9E3779B97F4A7C15)  # odd, so that two clusterings' hashes mix without loss


class Pulls(NamedTuple):
    """The rows of a chunk that count."""

    counted: Array | slice  # which they are
    weights: Array | float
    smoother: Array  # (rows, estimates): s
    residuals: Array  # (rows, targets): e
    tally: Tally | None

    def shares(self) -> Array:
        """Return s²/ω, each row's part of β times the variance of each estimate."""
        squares = np.square(self.smoother)
        return squares if isinstance(self.weights, float) else squares / self.weights[:, None]

    def totals(self, clusters: Keys, counts: Array) -> GroupTotals:
        """Return each cluster's sums, in the columns of `ClusterSums`."""
        book = Codebook()
        codes = book.add(clusters)
        sums = np.zeros((len(book), 1 + self.smoother.shape[1] * (1 + self.residuals.shape[1])))
        weights = None if isinstance(self.weights, float) else self.weights
        kernels().add_scores(codes, self.smoother, self.residuals, weights, counts, sums)
        return GroupTotals(book, sums)


@dataclass(frozen=True, eq=False)
class Scorer:
    """What travels to the rows."""

    recipe: Recipe
    model: RowModel
    columns: Array  # β·S·zᵀ for each estimate, and then each target's mean
    variances: Array  # β times each estimate's variance under the model
    effects: Sequence[FixedEffect]

    def pulls(self, chunk: Chunk, block: Block) -> Pulls:
        count, products = len(self.variances), np.empty((self.columns.shape[1], chunk.n)).T
        outcome = kernels().project(block._replace(scale=None), self.columns, products, np.nan)
        tally, targets = self.recipe.check(outcome, chunk), chunk.side("y")
        assert tally is not None and targets is not None
        smoother, residuals = products[:, :count], products[:, count:]
        np.subtract(targets.reshape(chunk.n, -1) - self.model.target_shift, residuals, residuals)
        counted: Array | slice = slice(None)
        if tally.counted < chunk.n:
            counted = ~np.isnan(smoother[:, 0])
            if block.weights is not None:
                counted &= block.weights > 0
            smoother, residuals = smoother[counted], residuals[counted]
        if block.weights is None:
            return Pulls(counted, 1.0, smoother, residuals, tally)
        weights = block.weights[counted].astype(np.float64)
        return Pulls(counted, weights, smoother * weights[:, None], residuals, tally)

    def leverages(self, chunk: Chunk) -> Array:
        leverage, residual = np.empty((2, chunk.n))
        self.model.measure(chunk, self.recipe.plain_block(chunk), leverage, residual)
        return leverage

    def lone_rows(self, block: Block, pulls: Pulls) -> tuple[Array, Array]:
        """Return which rows are alone in a level, and how many are for each fixed effect.

        A row that is alone in several counts for the one whose coefficient the fit keeps first.
        """
        lone, counts = np.zeros(len(pulls.smoother), dtype=bool), np.zeros(len(self.effects), int)
        ranks = [(len(effect.shape), -len(effect.weights)) for effect in self.effects]
        for place in sorted(range(len(ranks)), key=ranks.__getitem__):
            effect = self.effects[place]
            own = effect.are_alone(effect.codes(block, pulls.counted), pulls.weights)
            counts[place] = np.count_nonzero(own & ~lone)
            lone |= own
        return lone, counts


def products_by_target(scores: Array) -> Array:
    """Return Σ u·uᵀ, (estimates, estimates, targets), from scores (units, estimates, targets)."""
    count, n_targets = scores.shape[1:]
    total = np.zeros((n_targets, count, count))
    for start in range(0, len(scores), _UNITS_COPIED):
        by_target = np.ascontiguousarray(scores[start : start + _UNITS_COPIED].transpose(2, 1, 0))
        total += by_target @ by_target.swapaxes(1, 2)
    return total.transpose(1, 2, 0)


def _sandwich(smoother: Array, residuals: Array) -> Array:
    """Return Σ s·sᵀ·e² for each target, in a loop over the shorter axis."""
    if smoother.shape[1] < residuals.shape[1]:
        squares = np.square(residuals)
        return np.stack([(smoother * own[:, None]).T @ squares for own in smoother.T])
    scores = (smoother * own[:, None] for own in residuals.T)
    return np.stack([u.T @ u for u in scores], axis=2)


@dataclass(eq=False)
class RowScores:
    """The sums for errors that treat each row as a unit."""

    covariance: Array  # Σ s·sᵀ·e²
    is_blind: Array  # whether each estimate rests on a row of leverage 1, whose residual is 0
    n_lone: int

    def absorb(self, other: Self) -> Self:
        self.covariance += other.covariance
        self.is_blind |= other.is_blind
        self.n_lone += other.n_lone
        return self


def _require_covariance_room(scorer: Scorer) -> None:
    count, width = len(scorer.variances), scorer.columns.shape[1]
    what = f"The robust covariance of {count:,} estimates"
    require_memory(32 * count**2 * (width - count), what, "Ask for fewer at a time.")


def over_rows(factor: Factor, scorer: Scorer, power: float) -> RowScores | None:
    """Sum the scores, with each residual divided by (1 − h) to this power."""

    def task(chunk: Chunk, block: Block) -> tuple[RowScores, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        shares, residuals = pulls.shares(), pulls.residuals
        lone, _ = scorer.lone_rows(block, pulls)
        is_fixed = lone.copy()  # whether the row alone determines a direction
        if power:
            leverage = scorer.leverages(chunk)[pulls.counted]
            is_fixed |= leverage == 1
            residuals /= np.where(is_fixed, np.inf, 1 - leverage)[:, None] ** power
        elif len(heavy := np.flatnonzero((shares > DOMINANT * scorer.variances).any(axis=1))):
            rows = np.arange(chunk.n)[pulls.counted][heavy]
            is_fixed[heavy] |= scorer.leverages(chunk.part(rows, chunk.start)) == 1
        is_blind: Any = (shares[is_fixed] > scorer.model.tolerance * scorer.variances).any(axis=0)
        covariance = _sandwich(pulls.smoother, residuals)
        return RowScores(covariance, is_blind, int(np.count_nonzero(lone))), pulls.tally

    count, width = len(scorer.variances), scorer.columns.shape[1]
    flops = count**2 * (width - count) + (scorer.model.flops if power else 0)
    _require_covariance_room(scorer)
    work = factor.work(width, temporaries=3 * width, memory=16 * count**2 * (width - count))
    return factor.fold(task, RowScores.absorb, work._replace(per_row=work.per_row + flops))


class ClusterSums(NamedTuple):
    """The columns of a clustering's totals, for each cluster."""

    counts: Array  # of its rows that are not alone in a level
    shares: Array  # (clusters, estimates): Σ s²/ω
    scores: Array  # (clusters, estimates, targets): Σ s·e

    @classmethod
    def of(cls, table: Array, count: int) -> Self:
        scores = table[:, 1 + count :].reshape(len(table), count, -1)
        return cls(table[:, 0], table[:, 1 : 1 + count], scores)


@dataclass(eq=False)
class ClusterScores:
    """The sums for clustered errors."""

    totals: list[GroupTotals]  # of each clustering; of two, then also of their intersection
    nestings: dict[tuple[int, int], Nesting]  # by fixed effect and clustering, unless they are one
    n_lone: int
    lone_levels: Array  # by fixed effect

    def absorb(self, other: Self, expected: Sequence[int]) -> Self:
        self.totals = list(map(GroupTotals.absorb, self.totals, other.totals, expected))
        self.nestings = {key: own.absorb(other.nestings[key]) for key, own in self.nestings.items()}
        self.n_lone += other.n_lone
        self.lone_levels += other.lone_levels
        return self

    def is_nested(self, effect: int, ways: int) -> bool:
        """Return whether a fixed effect is nested in any of the clusterings."""
        found = (self.nestings.get((effect, way)) for way in range(ways))
        return any(nesting is None or nesting.holds for nesting in found)


def over_clusters(factor: Factor, scorer: Scorer, sides: Sequence[str]) -> ClusterScores | None:
    """Sum the scores by the clusters of each of these sides."""
    count, width = len(scorer.variances), scorer.columns.shape[1]
    named = [factor.rows.sides.get(side) for side in sides]
    to_watch = [
        (place, way)
        for place, effect in enumerate(scorer.effects)
        for way, name in enumerate(named)
        if not (isinstance(name, str) and name == effect.column)
    ]
    n_columns = 1 + count + count * (width - count)
    _require_covariance_room(scorer)

    def task(chunk: Chunk, block: Block) -> tuple[ClusterScores, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        lone, lone_levels = scorer.lone_rows(block, pulls)
        keys = [checked_groups(chunk, scorer.recipe, side)[pulls.counted] for side in sides]
        if len(keys) > 1:
            pairs = keys[0].hashes() * _PAIRING + keys[1].hashes()
            keys.append(Keys.of_integers(pairs.view(np.int64)))
        nestings = {}
        for place, way in to_watch:
            effect = scorer.effects[place]
            codes = effect.codes(block, pulls.counted)
            nestings[place, way] = Nesting(len(effect.weights), codes, keys[way])
        totals = [pulls.totals(own, 1.0 - lone) for own in keys]
        n_lone = int(np.count_nonzero(lone))
        return ClusterScores(totals, nestings, n_lone, lone_levels), pulls.tally

    work = factor.work(width, temporaries=width + n_columns)
    sizes = {levels.column: len(levels) for levels in scorer.recipe.design.categories}
    expected = [sizes.get(name, 0) if isinstance(name, str) else 0 for name in (*named, None)]
    if factor.rows.in_memory and not fits(_TABLES_HELD * 8 * factor.rows.count() * n_columns):
        # To count them is quick beside the pass, and the table then need not grow by copying.
        expected[0] = len(Census.of(factor).sizes)
        require_group_room(expected[0], n_columns)
    return factor.fold(task, partial(ClusterScores.absorb, expected=expected), work)
