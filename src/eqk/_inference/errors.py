"""The covariance of some estimates, by each kind of standard error."""

import operator
from collections.abc import Sequence

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally
from eqk._data import Chunk
from eqk._data.codebook import Codebook
from eqk._data.labels import check_groups
from eqk._inference.fixed_effects import fixed_effects
from eqk._inference.scores import (
    DOMINANT,
    ClusterSums,
    Scorer,
    over_clusters,
    over_rows,
    products_by_target,
)
from eqk._influence.census import Census, checked_groups
from eqk._influence.deletion import deletions
from eqk._influence.training import RowModel
from eqk._matrix.factor import Factor
from eqk._matrix.grouping import GroupTotals
from eqk._posterior.estimates.estimands import Estimands
from eqk._posterior.estimates.uncertainty import Uncertainty
from eqk._posterior.model import Model
from eqk._solve.solution import LEAST_SPARE
from eqk._solve.stopping import FEWEST_SPARE

_POWERS = {"HC1": 0, "HC2": 0.5, "HC3": 1}  # of 1 − h, by which a residual is divided
_LEAST_SEEN = 0.01  # of a cluster's noise, that must reach its score for the score to say anything
_VANISHED = 1e-9  # of what its noise would give; a smaller score is zero by construction


def _spare(n: float, dof: float, kind: str) -> float:
    # The residuals of an interpolant are nearly 0, but not those of its rows when left out.
    if n - dof < (LEAST_SPARE if kind == "HC3" else FEWEST_SPARE):
        raise ValueError(
            f"{kind} errors need more rows than the fit has degrees of freedom. Give beta and use "
            'errors="model", or leave out clusters of rows with errors="CR3".'
        )
    return n - dof


def scorer_of(model: Model, factor: Factor, estimands: Estimands, kind: str) -> Scorer:
    """Prepare the pass for some estimates."""
    solution = model.solution
    columns = np.ascontiguousarray(np.concatenate([estimands.gains, solution.mean], axis=1))
    row_model = RowModel.of(solution, few_rows=kind in ("HC1", "CR1"))
    variances, effects = estimands.kernel.diagonal(), fixed_effects(solution)
    return Scorer(factor.recipe, row_model, columns, variances, effects)


def by_rows(model: Model, factor: Factor, scorer: Scorer, kind: str) -> Uncertainty:
    """HC1, HC2 or HC3."""
    n = model.sums.gram.effective
    df = _spare(n, model.solution.dof, kind)
    found = over_rows(factor, scorer, _POWERS[kind])
    assert found is not None
    scale = (n - found.n_lone) / df if kind == "HC1" else 1
    return Uncertainty(kind, scale * found.covariance, df, found.is_blind)


def _fewest(counts: Sequence[int]) -> int:
    if min(counts) < 2:
        raise ValueError(
            f"Clustered errors need at least two groups that count, not {min(counts)}."
        )
    return min(counts)


def by_clusters(model: Model, factor: Factor, scorer: Scorer, sides: Sequence[str]) -> Uncertainty:
    """CR1, in one way or two."""
    solution, ways = model.solution, len(sides)
    _spare(model.sums.gram.effective, solution.dof, "CR1")
    found = over_clusters(factor, scorer, sides)
    assert found is not None
    for side, totals in zip(sides, found.totals, strict=False):
        check_groups(factor.rows, totals.book, side)
    sums = [ClusterSums.of(totals.sums, len(scorer.variances)) for totals in found.totals]
    parts = [products_by_target(own.scores) for own in sums]
    covariance = parts[0] if ways == 1 else parts[0] + parts[1] - parts[2]

    counts = tuple(int(np.count_nonzero(own.counts)) for own in sums[:ways])
    n = model.sums.gram.effective - found.n_lone
    dof = solution.dof - found.n_lone
    fewest = _fewest(counts)
    for place, effect in enumerate(scorer.effects):
        if found.is_nested(place, ways):
            dof -= effect.dof - found.lone_levels[place]
    scale = fewest / (fewest - 1) * (n - 1) / (n - dof)
    is_blind = np.zeros(len(scorer.variances), dtype=bool)
    for side, totals, own in zip(sides, found.totals, sums, strict=False):
        is_blind |= _rest_on_one_cluster(model, factor, scorer, side, totals, own)
    return Uncertainty("CR1", scale * covariance, fewest - 1, is_blind, counts)


def _rest_on_one_cluster(
    model: Model, factor: Factor, scorer: Scorer, side: str, totals: GroupTotals, sums: ClusterSums
) -> Array:
    """Return which estimates lean on a cluster whose residuals cannot show its noise.

    That is so where the fit reproduces the cluster's part s of the smoother row, so that sᵀH·s is
    all of sᵀs. Only the few clusters that carry much of an estimate are looked at, in another pass.
    """
    clusters, estimates = np.nonzero(sums.shares > DOMINANT * scorer.variances)
    shares, is_blind = sums.shares[clusters, estimates], np.zeros(len(scorer.variances), dtype=bool)
    if len(clusters) and factor.rows.source.replayable:
        suspects, places = np.unique(clusters, return_inverse=True)
        book = Codebook.of(totals.book.keys()[suspects])
        inputs = _input_sums(factor, scorer, side, book, places, estimates)
        reproduced = np.einsum("ij,ij->i", model.solution.covariance.times(inputs), inputs)
        is_blind[estimates[reproduced > (1 - _LEAST_SEEN) * shares]] = True
    elif len(clusters):  # rows that cannot be read again show only a score that vanishes
        expected = np.sqrt(shares[:, None] / model.solution.betas)
        has_vanished = np.abs(sums.scores[clusters, estimates]) < _VANISHED * expected
        is_blind[estimates[has_vanished.all(axis=1)]] = True
    return is_blind


def _input_sums(
    factor: Factor, scorer: Scorer, side: str, book: Codebook, places: Array, estimates: Array
) -> Array:
    """Return Σ sₙ·zₙ over one cluster of the book, for each pair of a cluster and an estimate."""
    recipe, layout = scorer.recipe, scorer.recipe.design.layout

    def task(chunk: Chunk, block: Block) -> tuple[Array, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        codes = book.find(checked_groups(chunk, recipe, side))[pulls.counted]
        operand, sums = np.zeros((chunk.n, len(places))), np.zeros((len(places), layout.order))
        operand[pulls.counted] = pulls.smoother[:, estimates] * (codes[:, None] == places)
        recipe.check(kernels().weighted_sums(block.plain(), operand, sums), chunk)
        return sums, pulls.tally

    width = scorer.columns.shape[1] + len(places)
    entries = len(places) * layout.order  # of each task's sums; with many levels it must be long
    work = factor.work(width, temporaries=3 * width, per_task=10 * entries, memory=8 * entries)
    sums = factor.fold(task, operator.iadd, work)
    assert sums is not None
    return sums[:, layout.inputs]


def by_jackknife(model: Model, factor: Factor, scorer: Scorer, inputs: Array) -> Uncertainty:
    """CR3: the sum of the squares of what leaving out each cluster does."""
    scores = over_clusters(factor, scorer, ["groups"])
    assert scores is not None
    count = int(np.count_nonzero(ClusterSums.of(scores.totals[0].sums, len(inputs)).counts))
    covariance = np.zeros((len(inputs), len(inputs), model.solution.n_targets))
    is_blind = np.zeros(len(inputs), dtype=bool)
    for found in deletions(scorer.model, factor, Census.of(factor), inputs):
        covariance += products_by_target(found.moves)
        is_blind |= (np.square(found.loose) > scorer.model.tolerance * scorer.variances).any(axis=0)
    return Uncertainty("CR3", covariance, _fewest([count]) - 1, is_blind, (count,))
