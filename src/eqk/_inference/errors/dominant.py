"""Estimates that lean on a cluster whose residuals cannot show its noise.

That is so where the fit reproduces the cluster's part s of the smoother row, so that sᵀH·s is all
of sᵀs. Only the few clusters that carry much of an estimate are looked at, by their Σ sₙ·zₙ.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqk._design.part import Part
from eqk._forms.solution import Solution
from eqk._inference.errors.scores import Pulls, Scorer
from eqk._influence.census import checked_groups
from eqk._labels import Codebook, Keys
from eqk._matrix.grouping import GroupTotals
from eqk._matrix.row_pass import Pass
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._posterior.estimates.priors import prior_variances
from eqk._rows import Chunk

_LEAST_SEEN = 0.01  # of a cluster's noise, that must reach its score for the score to say anything
# Rows that cannot be read again keep the sums of every cluster, up to so many.
_MOST_CLUSTERS = 1000
_MOST_ENTRIES = 1 << 22


class Suspects(NamedTuple):
    """Pairs of a cluster and an estimate that it carries much of."""

    book: Codebook  # of the clusters
    clusters: Array
    estimates: Array
    shares: Array  # Σ s²/ω


def _are_few(clusters: int, width: int) -> bool:
    return clusters <= _MOST_CLUSTERS and clusters * width <= _MOST_ENTRIES


def sums_to_keep(
    scorer: Scorer, chunk: Chunk, block: Block, pulls: Pulls, keys: Keys, book: Codebook
) -> GroupTotals | None:
    """Return Σ s·z of a chunk's clusters, for one estimate after another; None if too many."""
    if not _are_few(len(book), scorer.count * len(block.shift)):
        return None
    codes, operand = np.zeros(chunk.n, np.int32), np.zeros(chunk.n)
    codes[pulls.counted], block = book.find(keys), block.plain()._replace(weights=None)
    sums = np.zeros((scorer.count, max(1, len(book)), len(block.shift)))
    for own, smoother in zip(sums, pulls.smoother.T, strict=True):
        operand[pulls.counted] = smoother
        scorer.recipe.check(kernels().group_sums(block, codes, operand, own), chunk)
    return GroupTotals(Codebook.of_distinct(book.keys()), np.hstack(list(sums))[: len(book)])


def merge_kept(ours: GroupTotals | None, theirs: GroupTotals | None) -> GroupTotals | None:
    """Add such sums, in place, while they are few."""
    if ours is None or theirs is None:
        return None
    return ours if _are_few(*ours.absorb(theirs).sums.shape) else None


def look_up(kept: GroupTotals | None, suspects: Suspects, count: int) -> Array:
    """Return the sums of each pair, from those that were kept for that many estimates."""
    if kept is None:
        raise ValueError(
            "One cluster carries much of an estimate, and it takes a second pass to see if its "
            "residuals can show its noise. X can be read only once: pass a function that returns "
            "a fresh iterator."
        )
    places = kept.book.find(suspects.book.keys())[suspects.clusters]
    return kept.sums.reshape(len(kept.sums), count, -1)[places, suspects.estimates]


def read_again(training: Pass, scorer: Scorer, side: str, suspects: Suspects) -> Array:
    """Return the sums of each pair, from a pass of their own."""
    recipe, shape = scorer.recipe, (len(suspects.shares), training.depth + 1)
    gains = np.ascontiguousarray(scorer.columns[:, : scorer.count].T)

    def task(chunk: Chunk, block: Block) -> tuple[Array, Tally | None]:
        pulls, sums = first.pulls(chunk, block), np.zeros(shape)
        rows = np.arange(chunk.n)[pulls.counted]
        codes = suspects.book.find(checked_groups(chunk, recipe, side)[pulls.counted])
        for cluster in np.unique(codes[codes >= 0]).tolist():
            part = chunk.part(rows[codes == cluster], chunk.start)
            pairs = suspects.clusters == cluster
            own, columns = recipe.plain_block(part), gains[suspects.estimates[pairs]].T.copy()
            smoother, found = np.empty((part.n, columns.shape[1])), sums[pairs]
            recipe.check(kernels().project(own, columns, smoother, np.nan), part)
            if own.weights is not None:
                smoother *= own.weights[:, None]
            recipe.check(kernels().weighted_sums(own, smoother, found), part)
            sums[pairs] = found
        return sums, pulls.tally

    first, width = scorer.narrowed(), int(np.bincount(suspects.clusters).max()) + 2
    entries = shape[0] * shape[1]  # of each task's sums; with many levels it must be long
    work = training.work(
        2 * width, temporaries=width + 4, per_task=10 * entries, memory=16 * entries
    )
    sums = training.fold(task, operator.iadd, work)
    assert sums is not None
    return sums


def are_reproduced(solution: Solution, nested: Sequence[Part], shares: Array, sums: Array) -> Array:
    """Return whether the fit hides each pair's noise, of which the nested effects are a part."""
    inputs, noise = sums[:, solution.design.layout.inputs].copy(), shares.copy()
    for part in nested:
        noise += prior_variances(solution, part, inputs[:, part.span])
        inputs[:, part.span] = 0
    return solution.root.row_variances(inputs) > (1 - _LEAST_SEEN) * noise
