"""The pass behind robust errors. An estimate is Σ sₙ·tₙ, and row n's score is sₙ·eₙ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._inference.errors.effects import FixedEffect
from eqk._inference.errors.singletons import Peeling
from eqk._labels import Codebook, Keys
from eqk._matrix.grouping import GroupTotals
from eqk._matrix.row_pass import Pass, Recipe
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.moments.gram import Gram
from eqk._rows import Chunk
from eqk._support.errors import overflow
from eqk._support.machine import require_memory

DOMINANT = 0.05  # of an estimate's model variance; a unit with less cannot carry it alone
_UNITS_COPIED = 1 << 13  # at a time, so that the copy stays in cache


class Pulls(NamedTuple):
    """The rows of a chunk that count."""

    counted: Array | slice  # which they are
    weights: Array | float
    smoother: Array  # (rows, estimates): s
    residuals: Array  # (rows, targets): e; and then any random effects' parts of the fit
    tally: Tally | None

    def shares(self) -> Array:
        """Return s²/ω, each row's part of β times the variance of each estimate."""
        squares = np.square(self.smoother)
        return squares if isinstance(self.weights, float) else squares / self.weights[:, None]

    @property
    def n_sums(self) -> int:
        """The number of columns of `ClusterSums`."""
        return 1 + self.smoother.shape[1] * (1 + self.residuals.shape[1])

    def add_to(self, table: Array, codes: Array, counts: Array) -> None:
        """Add each row to the row of such a table that its code names."""
        weights = None if isinstance(self.weights, float) else self.weights
        kernels().add_scores(codes, self.smoother, self.residuals, weights, counts, table)

    def totals(self, clusters: Keys, counts: Array) -> GroupTotals:
        """Return each cluster's sums."""
        book = Codebook()
        codes = book.add(clusters)
        sums = np.zeros((len(book), self.n_sums))
        self.add_to(sums, codes, counts)
        return GroupTotals(book, sums)


@dataclass(frozen=True, eq=False)
class Scorer:
    """What travels to the rows."""

    recipe: Recipe
    model: RowModel
    columns: Array  # β·S·zᵀ for each estimate, and then each target's mean, and any parts of that
    variances: Array  # β times each estimate's variance under the model
    effects: Sequence[FixedEffect]

    @property
    def count(self) -> int:
        """The number of estimates."""
        return len(self.variances)

    def rest_on(self, shares: Array) -> Array:
        """Return which estimates have a share, beyond rounding, in any of some rows or clusters."""
        return np.asarray((shares > self.model.tolerance * self.variances).any(axis=0))

    def narrowed(self) -> "Scorer":
        """Return that of one estimate, for a pass that is only to count."""
        count, targets = self.count, self.model.n_targets
        columns = np.hstack([self.columns[:, :1], self.columns[:, count : count + targets]])
        return replace(self, columns=columns, variances=self.variances[:1])

    def pulls(self, chunk: Chunk, block: Block) -> Pulls:
        count, products = self.count, np.empty((self.columns.shape[1], chunk.n)).T
        outcome = kernels().project(block._replace(scale=None), self.columns, products, np.nan)
        tally = self.recipe.check(outcome, chunk)
        assert tally is not None
        smoother, residuals = products[:, :count], products[:, count:]
        self.model.subtract(chunk, block, residuals[:, : self.model.n_targets])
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

    def lone_rows(
        self, block: Block, pulls: Pulls, clusters: Sequence[Keys], peels: bool
    ) -> tuple[Array, Peeling]:
        """Return which rows are alone in a level, and if it `peels`, what finds the later ones."""
        codes = [effect.cells.codes(block, pulls.counted) for effect in self.effects]
        lone = np.zeros(len(pulls.smoother), dtype=bool)
        for effect, own in zip(self.effects, codes, strict=True):
            lone |= effect.are_alone(own, pulls.weights)
        return lone, Peeling(self.effects, lone, pulls.weights, codes, clusters if peels else None)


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
    peeling: Peeling

    def absorb(self, other: Self) -> Self:
        self.covariance += other.covariance
        self.is_blind |= other.is_blind
        self.peeling.absorb(other.peeling)
        return self


def require_covariance_room(scorer: Scorer) -> None:
    """Refuse too many estimates."""
    count, width = scorer.count, scorer.columns.shape[1]
    what = f"The robust covariance of {count:,} estimates"
    require_memory(32 * count**2 * (width - count), what, "Ask for fewer at a time.")


def over_rows(training: Pass, scorer: Scorer, power: float, peels: bool) -> RowScores:
    """Sum the scores, with each residual divided by (1 − h) to this power."""

    def task(chunk: Chunk, block: Block) -> tuple[RowScores, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        shares, residuals = pulls.shares(), pulls.residuals
        # Whether the row alone determines a direction.
        is_fixed, peeling = scorer.lone_rows(block, pulls, (), peels)
        if power:
            leverage = scorer.leverages(chunk)[pulls.counted]
            is_fixed |= leverage == 1
            residuals /= np.where(is_fixed, np.inf, 1 - leverage)[:, None] ** power
        elif len(heavy := np.flatnonzero((shares > DOMINANT * scorer.variances).any(axis=1))):
            rows = np.arange(chunk.n)[pulls.counted][heavy]
            is_fixed[heavy] |= scorer.leverages(chunk.part(rows, chunk.start)) == 1
        covariance = _sandwich(pulls.smoother, residuals)
        return RowScores(covariance, scorer.rest_on(shares[is_fixed]), peeling), pulls.tally

    count, width = scorer.count, scorer.columns.shape[1]
    flops = count**2 * (width - count) + (scorer.model.flops if power else 0)
    require_covariance_room(scorer)
    work = training.work(width, temporaries=3 * width, memory=16 * count**2 * (width - count))
    found = training.fold(task, RowScores.absorb, work._replace(per_row=work.per_row + flops))
    assert found is not None
    return found


def over_sparse_rows(training: Pass, scorer: Scorer, power: float) -> tuple[Array, Array]:
    """Return their `covariance` and `is_blind` by summing the rows' inputs, for one target.

    That is for more estimates than a row has inputs. The sums are in double-double, since they
    cancel where a prior alone holds a direction.
    """
    recipe, model, count = scorer.recipe, scorer.model, scorer.count

    def task(chunk: Chunk, block: Block) -> tuple[tuple[Gram, Array], Tally | None]:
        leverage, pulls = np.empty((2, chunk.n))
        tally = model.measure(chunk, block, leverage, pulls)
        is_blind = np.zeros(count, dtype=bool)
        if block.weights is not None:
            pulls *= block.weights
        pulls = np.where(leverage == 1, 0, pulls / np.where(leverage < 1, 1 - leverage, 1) ** power)
        if len(fixed := np.flatnonzero(leverage == 1)):
            part = chunk.part(fixed, chunk.start)
            is_blind |= scorer.rest_on(scorer.pulls(part, recipe.block(part)).shares())
        with np.errstate(over="ignore"):
            gram, outcome = Gram.of(block.plain()._replace(y=None, weights=pulls**2), precise=True)
        recipe.check(outcome, chunk)
        return (gram, is_blind), tally

    def merge(a: tuple[Gram, Array], b: tuple[Gram, Array]) -> tuple[Gram, Array]:
        return a[0].absorb(b[0]), a[1] | b[1]

    cost = Gram.cost(training.depth, model.design.nonzeros)
    cost["flops"] *= 3
    found = training.fold(task, merge, model.design.work(temporaries=3, **cost))
    assert found is not None
    (gram, is_blind), gains = found, scorer.columns[:, :count].copy()
    if not np.isfinite(gram.inputs).all():
        raise overflow()
    gains[0] += (gram.shift - recipe.shift)[:-1] @ gains  # for the Gram matrix's own shift
    rows = gram.triangle().inputs @ gains
    return (rows.T @ rows)[..., None], is_blind
